"""The JSON Lines that agents write: how to read them, and how to quote from them."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

Record = dict[str, Any]
# What a record of a shape that we do not know can raise. A newer CLI must do no harm.
MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError, msgspec.ValidationError)
CALL_CHARS = 200
QUOTE_CHARS = 280
MAIN_ARGUMENTS = (
    "command",
    "cmd",
    "file_path",
    "notebook_path",
    "url",
    "pattern",
    "query",
    "description",
)


def record_in(line: bytes) -> Record | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


class RecordFile:
    """A file of JSON Lines that an agent is writing. Each `read` gives its new, whole records."""

    def __init__(self, path: str, *, from_end: bool) -> None:
        self.path = path
        self._position = os.path.getsize(path) if from_end and os.path.exists(path) else 0

    def read(self) -> Iterator[Record]:
        with suppress(OSError), open(self.path, "rb") as file:
            file.seek(self._position)
            while (line := file.readline()).endswith(b"\n"):
                self._position += len(line)
                if record := record_in(line):
                    yield record


def describe_call(tool: str, arguments: object) -> str:
    """A tool call on one line, by the argument that says most about it."""
    given = arguments if isinstance(arguments, dict) else {}
    words = next((given[name] for name in MAIN_ARGUMENTS if isinstance(given.get(name), str)), None)
    if words is None:
        words = json.dumps(arguments, ensure_ascii=False) if arguments else ""
    words = " ".join(words[: CALL_CHARS + 1].splitlines())
    return f"{tool}({words[:CALL_CHARS]}{'…' if len(words) > CALL_CHARS else ''})"


def one_line(said: str) -> str:
    """The start of what a CLI or a hook said, short enough that the log keeps all of a detail."""
    words = " ".join(said.split())
    return words if len(words) <= QUOTE_CHARS else f"{words[:QUOTE_CHARS]}…"
