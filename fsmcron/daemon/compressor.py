"""Compress each file of the log once it is closed, in a thread, since that takes a while."""

import os
import time
from threading import Thread
from typing import Any

from fsmcron.base.threads import in_background
from fsmcron.log.notable import notable_lines
from fsmcron.log.reader import Log
from fsmcron.log.record import LogError
from fsmcron.log.segments import Segment

RETRY_SECONDS, CLOSE_SECONDS = 3600.0, 5.0


class Compressor:
    """It works on the loop's own `Segment`s, so that the next snapshot has their new stamps."""

    def __init__(self, logger: Any) -> None:
        self._logger = logger
        self._thread: Thread | None = None
        self._seen: tuple[Log, int] | None = None
        self._retry_at: float | None = None
        self._is_closed = False

    def poll(self, log: Log) -> None:
        if self._thread and self._thread.is_alive():
            return
        is_due = self._retry_at is not None and self._retry_at <= time.monotonic()
        if is_due or self._seen != (log, len(log.segments)):
            self._retry_at = None
            plain = set(os.listdir(log.home.events))  # a crash can leave a file in both forms
            if segments := [it for it in log.segments[:-1] if it.name in plain]:
                self._thread = in_background(lambda: self._compress(log, segments))
            self._seen = log, len(log.segments)

    def close(self) -> None:
        """The next daemon must not find this one still at it."""
        self._is_closed = True
        if self._thread:
            self._thread.join(CLOSE_SECONDS)

    def _compress(self, log: Log, segments: list[Segment]) -> None:
        from fsmcron.log.compression import compress

        for segment in segments:
            if self._is_closed:
                return
            try:
                compress(log.home.events, segment)
                notable_lines(log.home, segment)
            except (OSError, LogError) as error:
                self._logger.warning("log_not_compressed", reason=str(error))
                self._retry_at = time.monotonic() + RETRY_SECONDS
