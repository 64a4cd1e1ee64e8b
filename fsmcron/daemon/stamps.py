"""Notice changes that no watch reports, such as a link retargeted or a directory removed."""

import os
import stat
from collections import deque
from collections.abc import Iterable

# So that an idle daemon's work does not grow with its flows. More than this take turns.
PATHS_A_LOOK = 200


class Stamps:
    def __init__(self, paths: Iterable[str]) -> None:
        self._stamps = deque((path, _stamp(path)) for path in paths)

    def have_changed(self) -> bool:
        for _ in range(min(len(self._stamps), PATHS_A_LOOK)):
            path, stamp = self._stamps[0]
            if stamp != _stamp(path):
                return True
            self._stamps.rotate(-1)
        return False


def _stamp(path: str) -> tuple[int, int] | None:
    """Of a directory, only which one it is: what is in it changes all the time."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, 0 if stat.S_ISDIR(status.st_mode) else status.st_ctime_ns
