"""Writes that survive a power cut, locks on files, and room to write."""

import errno
import fcntl
import os
from contextlib import suppress

from fsmcron.base.home import Home, private
from fsmcron.base.platform import CANNOT_SYNC
from fsmcron.base.platform import sync as sync

# Enough for a run's folder and journal.
FREE_BYTES, FREE_FILES = 64 * 1024, 16


def check_disk(home: Home) -> None:
    """A launch onto a full disk would fail, and five such would trip the flow's breaker."""
    disk = os.statvfs(home.events)
    if disk.f_bavail * disk.f_frsize < FREE_BYTES or (disk.f_files and disk.f_favail < FREE_FILES):
        raise OSError(errno.ENOSPC, "the disk is full")


def sync_folder(path: str) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    except OSError as error:
        if error.errno not in CANNOT_SYNC:
            raise
    finally:
        os.close(fd)


def write_durably(path: str, data: bytes) -> None:
    """Add to a private file, which will then survive a power cut."""
    with open(path, "ab", opener=private) as file:
        file.write(data)
        file.flush()
        sync(file.fileno())
    sync_folder(os.path.dirname(path))


def write_cache(path: str, data: bytes) -> None:
    """Failing to is no error, and neither is a torn file: its reader can do without it."""
    draft = f"{path}.{os.getpid()}"
    try:
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        with open(draft, "wb", opener=private) as file:
            file.write(data)
        os.replace(draft, path)
    except OSError:
        with suppress(OSError):
            os.unlink(draft)


def try_lock(path: str) -> int | None:
    """A descriptor that holds the lock until it is closed, or None if another process has it."""
    fd = private(path, os.O_RDWR | os.O_CREAT)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(fd)
        return None
    return fd
