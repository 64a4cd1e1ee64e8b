"""The two locks that make a daemon the only one on its home. Both are held until it ends."""

import os
import time
from contextlib import suppress

from fsmcron.base.disk import try_lock
from fsmcron.base.errors import UserError
from fsmcron.base.home import Displaced, Home, is_at
from fsmcron.control.protocol import daemon_pid

PID_WIDTH = 20


class Locks:
    def __init__(self, home: Home) -> None:
        # `status` holds the daemon's lock for a moment to test it, and `pause` the writer's.
        own = _wait_for_lock(home.daemon_lock, 0.5)
        if own is None:
            raise UserError(f"a daemon is already running on {home.path} (pid {daemon_pid(home)})")
        with suppress(OSError):  # on a full disk it must still come up, and say so
            os.pwrite(own, f"{os.getpid():<{PID_WIDTH}}\n".encode(), 0)
        if (writers := _wait_for_lock(home.writer_lock, 60)) is None:
            raise UserError(f"another process is holding {home.writer_lock}")
        self._held = {home.daemon_lock: os.fstat(own), home.writer_lock: os.fstat(writers)}

    def check(self) -> None:
        """A lock on a file that has left its path keeps nobody out. Raises Displaced."""
        for path, status in self._held.items():
            if not is_at(path, status):
                raise Displaced(path)


def _wait_for_lock(path: str, seconds: float) -> int | None:
    deadline = time.monotonic() + seconds
    while (lock := try_lock(path)) is None and time.monotonic() < deadline:
        time.sleep(0.01)
    return lock
