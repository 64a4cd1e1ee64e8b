"""Append to the log. The caller holds the writer's lock."""

import os
from contextlib import suppress

from fsmcron.base.disk import sync, sync_folder, write_durably
from fsmcron.base.home import Displaced, is_at, private
from fsmcron.log.reader import Log
from fsmcron.log.record import FORMAT
from fsmcron.log.segments import SEGMENT_BYTES, read_from, segment_name


class Writer:
    """Appends after the last record that `log` has read, and keeps its position up to date."""

    def __init__(self, log: Log, *, durable: bool = True) -> None:
        self._log, self._durable = log, durable
        self._fd: int | None = None

    def prepare(self) -> None:
        """Start a new file if this one is full, compressed, or an older format's.

        Call it before deciding, while all is folded.
        """
        log = self._log
        last = log.segments[-1] if log.segments else None
        if not last or last.size >= SEGMENT_BYTES or last.format != FORMAT or last.is_compressed:
            if last and not last.is_compressed:
                self._open()  # so that no torn tail is sealed into the full file
            self.close()
            log.begin_segment(segment_name(log.state.seq + 1))

    def append(self, data: bytearray, first_at: float) -> None:
        """Write and sync whole lines. After an OSError, the log must be opened afresh."""
        fd, segment = self._open(), self._log.segments[-1]
        assert fd is not None
        if self._durable:
            self.check()
        try:
            written = 0
            while written < len(data):
                written += os.write(fd, memoryview(data)[written:])
            if self._durable:
                sync(fd)
        except OSError:
            # A second sync can report success for data that the first one lost, so take it back.
            with suppress(OSError):
                os.ftruncate(fd, segment.size)
            self.close()
            raise
        if first_at < segment.first_at:
            segment.first_at = first_at
        self._log.extend_segment(data)

    def check(self) -> None:
        """Raises Displaced unless the log at the home's path is the one that is being written."""
        if self._fd is None:
            self._log.check_not_cut()
            return
        segment, status = self._log.segments[-1], os.fstat(self._fd)
        path = f"{self._log.home.events}/{segment.name}"
        if status.st_size != segment.size or not is_at(path, status):
            raise Displaced(path)

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    def _open(self) -> int | None:
        if self._fd is None and self._log.segments:
            folder, segment = self._log.home.events, self._log.segments[-1]
            path = f"{folder}/{segment.name}"
            self._log.check_not_cut()
            fd = private(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
            try:
                if torn := read_from(path, segment.size):
                    if b"\n" in torn:  # whole records, which somebody else has put there
                        raise Displaced(path)
                    write_durably(f"{path}.torn-at-{segment.size}", torn)
                    os.ftruncate(fd, segment.size)
                if self._durable:
                    sync_folder(folder)
            except BaseException:
                os.close(fd)
                raise
            self._fd = fd
        return self._fd
