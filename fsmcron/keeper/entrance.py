"""Enter a step's directory and look for its program, either of which may be on a dead mount.

No signal that can be caught interrupts such a call, so it is made in a thread that can be left.
"""

import _thread
import os


class Entrance:
    """`path` is what is being waited for."""

    def __init__(self, directory: str, program: str, search_path: str) -> None:
        self.path = directory
        self._error: Exception | None = None
        self._busy = _thread.allocate_lock()
        self._busy.acquire()
        try:
            _thread.start_new_thread(self._enter, (program, search_path))
        except RuntimeError:  # at the limit on processes, which starting the child will report
            self._enter(program, search_path)

    def wait(self, seconds: float) -> bool:
        """True once this process is in the directory. Raises what kept it out."""
        is_over = self._busy.acquire(True, seconds)
        if self._error:
            raise self._error
        return is_over

    def _enter(self, program: str, search_path: str) -> None:
        try:
            os.chdir(self.path)
            for folder in [""] if "/" in program else search_path.split(":"):
                self.path = f"{folder}/{program}" if folder else program
                if os.access(self.path, os.X_OK):
                    break
        except Exception as error:
            self._error = error
        self._busy.release()
