"""Read a run's output as it grows."""

import os

from fsmcron.base.home import Home
from fsmcron.base.regular import NotRegular, regular

CHUNK_BYTES = 1024 * 1024


class OutputTail:
    """Each `read` gives more of one file in a run's folder, or nothing if there is no more yet."""

    def __init__(self, home: Home, run: str, name: str) -> None:
        self._path = f"{home.run_folder(run)}/{name}"
        self._position = self._size = 0

    def read(self) -> bytes:
        try:
            with open(self._path, "rb", buffering=0, opener=regular) as file:
                size = os.fstat(file.fileno()).st_size
                if size < self._size:  # it was cut to its start and its end
                    self._position = min(
                        self._position, max(size - (self._size - self._position), size // 2)
                    )
                self._size = size
                data = os.pread(file.fileno(), CHUNK_BYTES, self._position)
        except (FileNotFoundError, NotRegular):
            return b""
        self._position += len(data)
        return data
