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
EMPTY_FILE = stat.S_IFREG | 0o444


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
def empty_files(paths: Iterable[str]) -> Iterator[None]:
    """As a CLI's own sandbox would make at each of these that is missing."""
    with ExitStack() as stack:
        for path in paths:
            with suppress(OSError):
                while not _hold_file(path, stack):
                    pass
        yield


def _hold_file(path: str, stack: ExitStack) -> bool:
    """False if its last holder has removed it meanwhile."""
    with suppress(FileExistsError):
        fd = os.open(path, os.O_CREAT | os.O_EXCL, stat.S_IMODE(EMPTY_FILE))
        os.fchmod(fd, stat.S_IMODE(EMPTY_FILE))  # whatever the umask
        os.close(fd)
    try:
        if _is_empty_file(os.lstat(path)):
            fd = stack.enter_context(_shared(path, _remove_empty_file))
            return os.fstat(fd).st_nlink > 0
    except FileNotFoundError:
        return False
    return True


def _remove_empty_file(path: str) -> None:
    if _is_empty_file(os.lstat(path)):
        os.unlink(path)


def _is_empty_file(found: os.stat_result) -> bool:
    return found.st_mode == EMPTY_FILE and not found.st_size


@contextmanager
def without_leftovers(directory: str, paths: Iterable[str]) -> Iterator[None]:
    """A CLI's own sandbox mounts on empty, read-only files, and leaves them if it is killed.

    It always leaves an empty, private folder for its edits, and the folder around that.
    """

    def remove(_: str) -> None:
        for path in sorted(paths, reverse=True):
            with suppress(OSError):
                found = os.lstat(path)
                if _is_empty_file(found):
                    with _shared(path, _remove_empty_file):
                        pass
                elif found.st_mode == stat.S_IFDIR | 0o700:
                    os.rmdir(path)
                    if os.path.dirname(path) != directory:
                        os.rmdir(os.path.dirname(path))

    with _shared(directory, remove):
        pass
    with _shared(directory, remove):
        yield


@contextmanager
def _shared(path: str, when_last: Callable[[str], None]) -> Iterator[int]:
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        fcntl.flock(fd, fcntl.LOCK_SH)
        yield fd
    finally:
        with suppress(OSError):
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(fd).st_nlink:  # or what is there now is another's
                when_last(path)
        os.close(fd)
