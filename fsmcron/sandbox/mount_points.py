"""Only a path that exists can be made read-only on Linux, so a missing one is made for a while.

Runs that share one each hold a lock on it, and the last to leave removes it.
"""

import fcntl
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

# By this mode an empty folder is known to be ours, even after a SIGKILL.
MARK = stat.S_IFDIR | stat.S_ISVTX | 0o755


@contextmanager
def placeholders(paths: Iterable[str]) -> Iterator[None]:
    """An empty folder at each of these that is missing. Git does not see one."""
    with ExitStack() as stack:
        for path in paths:
            with suppress(OSError):
                if not os.path.lexists(path):
                    os.makedirs(path)
                    os.chmod(path, stat.S_IMODE(MARK))
                if os.lstat(path).st_mode == MARK:
                    stack.enter_context(_shared(path, os.rmdir))
        yield


@contextmanager
def without_leftovers(directory: str, paths: Iterable[str]) -> Iterator[None]:
    """A CLI's own sandbox mounts on empty, read-only files, and leaves them if it is killed.

    It always leaves an empty, private folder for its edits, and the folder around that.
    """

    def remove(_: str) -> None:
        for path in sorted(paths, reverse=True):
            with suppress(OSError):
                found = os.lstat(path)
                if found.st_mode == stat.S_IFREG | 0o444 and not found.st_size:
                    os.unlink(path)
                elif found.st_mode == stat.S_IFDIR | 0o700:
                    os.rmdir(path)
                    if os.path.dirname(path) != directory:
                        os.rmdir(os.path.dirname(path))

    with _shared(directory, remove):
        pass
    with _shared(directory, remove):
        yield


@contextmanager
def _shared(folder: str, when_last: Callable[[str], None]) -> Iterator[None]:
    fd = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(fd, fcntl.LOCK_SH)
        yield
    finally:
        with suppress(OSError):
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            when_last(folder)
        os.close(fd)
