"""One line of the log, and its checksum."""

from typing import Annotated
from zlib import crc32

import msgspec

from fsmcron.base.errors import UserError
from fsmcron.core.events import Event

FORMAT = 1
# A line starts `{"crc":"1a2b3c4d",`, and the checksum covers the rest of it.
PREFIX = b'{"crc":"%08x",'
BODY = len(PREFIX % 0)


class Record(msgspec.Struct, omit_defaults=True, gc=False):
    """An input and all that was decided from it, which therefore land together or not at all.

    `v` is the format's version and `rules` the core's. `at` is the wall clock, in epoch seconds,
    and `awake` a clock that stops in sleep. An `offline` record was made with no daemon firing.
    """

    v: int
    seq: int
    at: Annotated[float, msgspec.Meta(ge=-1e10, le=2.5e11)]  # a date that can be written
    awake: float
    rules: int
    # Left as bytes, because only an audit needs it.
    input: msgspec.Raw
    events: list[Event]
    offline: bool = False


class LogError(UserError):
    """The log cannot be trusted, or understood, from some place on."""


class NewerFormat(LogError):
    """A later release wrote it. It is not damaged, and must not be repaired."""


class _Header(msgspec.Struct):
    v: int


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Record).decode


def encode_line(record: Record) -> bytes:
    body = _encode(record)[1:]
    return PREFIX % crc32(body) + body + b"\n"


def is_intact(line: bytes) -> bool:
    return line.startswith(PREFIX % crc32(line[BODY:]))


def decode_line(line: bytes) -> Record:
    """A line, without its newline. Raises LogError with the cause; the caller knows the place."""
    try:
        record = _decode(line)
        if record.v == FORMAT and is_intact(line):
            return record
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        pass
    raise _fault_in(line)


def _fault_in(line: bytes) -> LogError:
    try:
        version = msgspec.json.decode(line, type=_Header).v
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return LogError("the line is damaged: it is not a record")
    newer = f"format {version}, newer than this fsmcron's format {FORMAT}"
    if version > FORMAT and is_intact(line):
        return NewerFormat(f"the log is in {newer}; upgrade fsmcron")
    if version > FORMAT:
        return LogError(f"the line is damaged, or is in {newer}")
    if is_intact(line):
        return LogError("the line is damaged: it is not a record that this version writes")
    return LogError("the line is damaged: its checksum does not match")
