"""The daemon's own log, for people and log tooling. The event log is the record; this is a view."""

import atexit
import os
import stat
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, MutableMapping
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

import msgspec

from fsmcron.base.home import is_at, private
from fsmcron.base.regular import regular
from fsmcron.base.threads import in_background

ROTATE_BYTES = 10 * 1024 * 1024
FILES_KEPT = 3
BACKLOG_LINES = 10_000
FLUSH_SECONDS = 2.0
LOOK_SECONDS = 0.005  # so that a burst of lines needs one look at the file's path

# structlog imports rich if it is installed: 4 MB and 40 ms, for tracebacks that are never drawn.
sys.modules.setdefault("rich", None)  # type: ignore[arg-type]
import structlog  # noqa: E402

if sys.modules["rich"] is None:
    del sys.modules["rich"]


class _Relay:
    """Writes to a pipe or a terminal from a thread, since its reader may stop reading."""

    def __init__(self) -> None:
        self._lines: deque[bytes] = deque()
        self._news = threading.Condition()
        self._writer: threading.Thread | None = None
        self._dropped = 0
        atexit.register(self._flush)

    def write(self, line: bytes) -> None:
        with self._news:
            if len(self._lines) >= BACKLOG_LINES:
                self._dropped += 1
                return
            self._lines.append(line)
            self._news.notify_all()
            self._writer = self._writer or in_background(self._serve)

    def _serve(self) -> None:
        while True:
            with self._news:
                self._news.wait_for(lambda: self._lines)
                rest = self._lines[0]
            with suppress(OSError):
                while rest:
                    rest = rest[os.write(2, rest) :]
            with self._news:
                self._lines.popleft()
                if self._dropped and len(self._lines) < BACKLOG_LINES // 2:
                    keys = {"event": "lines_dropped", "count": self._dropped}
                    self._lines.append(_json(None, "warning", keys) + b"\n")
                    self._dropped = 0
                self._news.notify_all()

    def _flush(self) -> None:
        with self._news:
            self._news.wait_for(lambda: not self._lines, FLUSH_SECONDS)


class _Sink:
    """Standard error. A log that cannot be written must not stop the daemon."""

    def __init__(self, rotated: str | None) -> None:
        self._rotated = rotated
        self._relay, self._looked_at = None, 0.0
        with suppress(OSError):
            self._relay = None if stat.S_ISREG(os.fstat(2).st_mode) else _Relay()

    def msg(self, line: str | bytes) -> None:
        data = (line if isinstance(line, bytes) else line.encode(errors="replace")) + b"\n"
        with suppress(OSError):
            if self._relay:
                self._relay.write(data)
                return
            self._follow_path()
            os.write(2, data)
            if self._rotated and os.lseek(2, 0, os.SEEK_CUR) > ROTATE_BYTES:
                self._rotate(self._rotated)

    info = warning = error = msg

    def _follow_path(self) -> None:
        """Another program, such as logrotate, may have moved or deleted the file."""
        if (now := time.monotonic()) - self._looked_at < LOOK_SECONDS:
            return
        self._looked_at = now
        with suppress(OSError):  # the home itself has gone, and the old file is all there is
            if self._rotated and not is_at(self._rotated, os.fstat(2)):
                send_stderr_to(self._rotated, regular)

    def _rotate(self, path: str) -> None:
        names = [path, *(f"{path}.{n}" for n in range(1, FILES_KEPT + 1))]
        for newer, older in reversed(list(pairwise(names))):
            with suppress(FileNotFoundError):
                os.replace(newer, older)
        send_stderr_to(path)


def send_stderr_to(path: str, opener: Callable[[str, int], int] = private) -> None:
    fd = opener(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.dup2(fd, 2)
    os.close(fd)


def open_logger(rotated: str | None = None) -> Any:
    """JSON lines on standard error, or text on a terminal. With `rotated`, to that file instead."""
    if rotated:
        send_stderr_to(rotated)
    render = _text if os.isatty(2) else _json
    processors = [structlog.processors.format_exc_info, render]
    return structlog.wrap_logger(
        _Sink(rotated), processors, structlog.make_filtering_bound_logger("info")
    ).bind()


_encode = msgspec.json.Encoder(enc_hook=repr).encode


def _json(_: object, level: str, keys: MutableMapping[str, Any]) -> bytes:
    return _encode({"time": datetime.now(UTC), "level": level, "event": keys.pop("event"), **keys})


def _text(logger: object, level: str, keys: MutableMapping[str, Any]) -> str:
    # With repr, an escape sequence in a run's output cannot act on the terminal.
    renderer = structlog.dev.ConsoleRenderer(repr_native_str=True, sort_keys=False)
    shown = {name: value for name, value in keys.items() if value is not None}
    return renderer(
        logger, level, {"timestamp": f"{datetime.now():%H:%M:%S}", "level": level, **shown}
    )
