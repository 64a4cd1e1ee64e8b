"""Keep what a child prints: capped, with its start and its end, and without its credentials."""

import json
import os
import re
from collections.abc import Sequence

from fsmcron.base.limits import EXCERPT_CHARS
from fsmcron.base.text import ESCAPES, encodable

MASK = "[secret]"
TAIL_BYTES = 64 * 1024
CUT = b"\n[fsmcron: output was cut here, to stay within retention.run_mb]\n"


class Output:
    """One stream of a child. With no `path`, only its tail is remembered."""

    def __init__(
        self, path: str | None, limit: int | None = None, credentials: Sequence[str] = ()
    ) -> None:
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600) if path else None
        self._size = os.fstat(self._fd).st_size if self._fd is not None else 0
        self.start, self._limit = self._size, limit
        self._credentials = [os.fsencode(each) for each in credentials]
        self._undecided = b""
        self._tail = b""
        self.loss: str | None = None  # why the file does not have all of it

    def write(self, data: bytes) -> None:
        self._tail = (
            data[-TAIL_BYTES:] if len(data) >= TAIL_BYTES else (self._tail + data)[-TAIL_BYTES:]
        )
        self._store(self._masked(data) if self._credentials else data)

    def close(self) -> None:
        self._store(self._undecided)
        if self._fd is not None:
            os.close(self._fd)

    def tail(self) -> str:
        """The last of it, as the text that a terminal would have shown."""
        text = self._tail.decode(errors="replace").replace("\r\n", "\n")
        return re.sub(ESCAPES, "", text) if "\x1b" in text else text

    def _masked(self, data: bytes) -> bytes:
        """Hold back an ending that may be the first half of a credential."""
        data = self._undecided + data
        for credential in self._credentials:
            data = data.replace(credential, MASK.encode())
        sizes = (n for c in self._credentials for n in range(1, len(c)) if data.endswith(c[:n]))
        decided = len(data) - max(sizes, default=0)
        self._undecided = data[decided:]
        return data[:decided]

    def _store(self, data: bytes) -> None:
        if self._fd is None or not data:
            return
        try:
            while data:
                written = os.pwrite(self._fd, data, self._size)
                self._size, data = self._size + written, data[written:]
            if self._limit and self._size > self._limit:
                self.loss = f"it is over the {self._limit >> 20} MB that retention.run_mb allows"
                kept = self._limit // 4
                end = CUT + os.pread(self._fd, kept, self._size - kept)
                self._size = kept + os.pwrite(self._fd, end, kept)
                os.ftruncate(self._fd, self._size)
        except OSError as error:  # a full disk costs the output, not the run
            self.loss = error.strerror


def mask(text: str, secrets: Sequence[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, MASK)
    return encodable(text)


def excerpt(text: str, secrets: Sequence[str]) -> str:
    """The end of `text`, short enough for the log."""
    text = mask(text, secrets).strip()
    return text if len(text) <= EXCERPT_CHARS else "…" + text[-EXCERPT_CHARS:]


def copied_secrets(path: str) -> list[str]:
    """Those in the files that were copied into a worktree, if there were any."""
    try:
        with open(path, "rb") as file:
            return list(json.load(file))
    except FileNotFoundError:
        return []
