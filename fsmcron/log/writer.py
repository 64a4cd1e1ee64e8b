"""Append to the log. The caller holds the writer's lock."""

import errno
import fcntl
import os
import sys
from contextlib import suppress

from fsmcron.home import private
from fsmcron.log.reader import Log
from fsmcron.log.segments import SEGMENT_BYTES, read_from, segment_name


class Writer:
    """Appends after the last record that `log` has read, and keeps its position up to date."""

    def __init__(self, log: Log, *, durable: bool = True) -> None:
        self._log, self._durable = log, durable
        self._fd: int | None = None

    def prepare(self) -> None:
        """Start a new file if this one is full. Call it before deciding, while all is folded."""
        log = self._log
        if not log.segments or log.segments[-1].size >= SEGMENT_BYTES:
            self._open()  # so that no torn tail is sealed into the full file
            self.close()
            log.begin_segment(segment_name(log.state.seq + 1))

    def append(self, data: memoryview, first_at: float) -> None:
        """Write and sync whole lines. After an OSError, the log must be opened afresh."""
        fd, segment = self._open(), self._log.segments[-1]
        assert fd is not None
        if not os.fstat(fd).st_nlink:
            raise FileNotFoundError(errno.ENOENT, f"{segment.name} has been deleted or replaced")
        try:
            written = 0
            while written < len(data):
                written += os.write(fd, data[written:])
            if self._durable:
                sync(fd)
        except OSError:
            # A second sync can report success for data that the first one lost, so take it back.
            with suppress(OSError):
                os.ftruncate(fd, segment.size)
            raise
        if first_at < segment.first_at:
            segment.first_at = first_at
        self._log.extend_segment(data)

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    def _open(self) -> int | None:
        if self._fd is None and self._log.segments:
            folder, segment = self._log.home.events, self._log.segments[-1]
            path = f"{folder}/{segment.name}"
            self._fd = private(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
            if torn := read_from(path, segment.size):
                write_durably(f"{path}.torn-at-{segment.size}", torn)
                os.ftruncate(self._fd, segment.size)
            if self._durable:
                sync_folder(folder)
        return self._fd


def sync(fd: int) -> None:
    if sys.platform == "darwin":
        fcntl.fcntl(fd, fcntl.F_FULLFSYNC)  # plain fsync stops short of the drive
    else:
        os.fdatasync(fd)


def sync_folder(path: str) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def write_durably(path: str, data: bytes) -> None:
    """Add to a private file, which will then survive a power cut."""
    with open(path, "ab", opener=private) as file:
        file.write(data)
        file.flush()
        sync(file.fileno())
    sync_folder(os.path.dirname(path))


def try_lock(path: str) -> int | None:
    """A descriptor that holds the lock until it is closed, or None if another process has it."""
    fd = private(path, os.O_RDWR | os.O_CREAT)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(fd)
        return None
    return fd
