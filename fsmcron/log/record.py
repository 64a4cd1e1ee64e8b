"""One line of the log: its checksum, its versions, and what this release can make of it."""

from binascii import hexlify
from operator import itemgetter
from struct import pack
from typing import Annotated, Any
from zlib import crc32

import msgspec
from msgspec.structs import replace

from fsmcron import __version__
from fsmcron.base.errors import UserError
from fsmcron.core import events as e
from fsmcron.core import inputs
from fsmcron.core.state import State
from fsmcron.flow import stored
from fsmcron.log import upgrades

# Raise this with any change to what a record can hold, and teach `upgrades` the last format.
FORMAT = 2
# Raise this with any change that makes the same input and state give other facts, and add a golden
# log. Rewording a sentence is no such change.
RULES = 2

# A line starts `{"crc":"1a2b3c4d",`, and the checksum covers the rest of it.
PREFIX = b'{"crc":"%08x",'
BODY = len(PREFIX % 0)
_OPENING, _CLOSING = PREFIX.split(b"%08x")
_prefix_of, _body_of = itemgetter(slice(BODY)), itemgetter(slice(BODY, -1))
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
# The inputs and events that hold a definition or the settings, each with its field.
_DEFINITIONS: dict[type, str] = {
    **dict.fromkeys((inputs.Define, inputs.CreateJob, e.Defined), "spec"),
    **dict.fromkeys((inputs.Configure, e.Configured), "config"),
    **dict.fromkeys((inputs.Start, e.Started), "defaults"),
}
# The inputs whose records may hold a changed default. A clock set back can define a job again.
_MIND_DEFAULTS = (
    {*_DEFINITIONS, inputs.SetClock} if stored.HAS_FLOW_DEFAULT_CHANGED else {inputs.Configure}
)


class Record(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """An input and all that was decided from it, which therefore land together or not at all.

    `v` is the format's version and `rules` the core's. `at` is the wall clock, in epoch seconds,
    and `awake` a clock that stops in sleep. An `offline` record was made with no daemon firing.
    A record that stands for a lost one has no `input`.
    """

    v: int
    seq: int
    at: Annotated[float, msgspec.Meta(ge=-1e10, le=2.5e11)]  # a date that can be written
    awake: float
    rules: int
    input: inputs.Input | None
    events: Annotated[list[e.Event], msgspec.Meta(min_length=1)]
    offline: bool = False
    crc: str = ""


class LogError(UserError):
    """The log cannot be trusted, or understood, from some place on."""


class LaterRelease(LogError):
    """The line is whole, and this release cannot read it. It must be left as it is."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"a later release wrote this line: {what}. It is not damaged, and fsmcron"
            f" {__version__} leaves it alone; upgrade fsmcron"
        )


class _Versions(msgspec.Struct):
    v: int
    rules: Any = None


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Record).decode


def encode_line(record: Record) -> bytes:
    if record.crc or type(record.input) in _MIND_DEFAULTS:
        events = [_as_stored(event) for event in record.events]
        record = replace(record, input=_as_stored(record.input), events=events, crc="")
    body = _encode(record)[1:]
    return PREFIX % crc32(body) + body + b"\n"


def is_intact(line: bytes) -> bool:
    return line.startswith(PREFIX % crc32(line[BODY:]))


def are_intact(lines: list[bytes]) -> bool:
    """As `is_intact` for each, at a third of the cost. These have their newlines."""
    checksums = pack(f">{len(lines)}I", *map(crc32, map(_body_of, lines)))
    prefixes = _OPENING + hexlify(checksums, " ", 4).replace(b" ", _CLOSING + _OPENING) + _CLOSING
    return prefixes == b"".join(map(_prefix_of, lines))


def decode_line(line: bytes, state: State | None = None, is_checked: bool = False) -> Record:
    """A line of any format. Raises LogError; the caller knows the place.

    A record that is to be folded needs the `state` before it, in case it must be upgraded.
    """
    if not (is_checked or is_intact(line := line.removesuffix(b"\n"))):
        raise _damage_in(line)
    try:
        record = _decode(line)
    except _UNREADABLE:
        return _decode_in_steps(line, state)
    if (
        record.rules <= RULES
        and (record.v == FORMAT or upgrades.is_unchanged(record.v, record.events, state))
        and type(record.input) not in _MIND_DEFAULTS
    ):
        return record
    return _decode_in_steps(line, state)


def _decode_in_steps(line: bytes, state: State | None) -> Record:
    try:
        versions = msgspec.json.decode(line, type=_Versions)
        if versions.v > FORMAT:
            raise LaterRelease(f"it is in format {versions.v}, newer than format {FORMAT}")
        if isinstance(versions.rules, int) and versions.rules > RULES:
            raise LaterRelease(f"it follows rules {versions.rules}, newer than rules {RULES}")
        values = msgspec.json.decode(line)
        if versions.v != FORMAT:
            upgrades.upgrade(values, state)
        record = msgspec.convert(values, Record)
    except (*_UNREADABLE, LookupError, TypeError, AttributeError) as error:
        raise LaterRelease(f"it holds something unknown ({error})") from None
    if type(record.input) in _MIND_DEFAULTS:
        record.input = _as_meant(record.input, values["input"])
        record.events = list(map(_as_meant, record.events, values["events"]))
    return record


def _as_stored(item: Any) -> Any:
    if name := _DEFINITIONS.get(type(item)):
        return replace(item, **{name: stored.stored(getattr(item, name))})
    return item


def _as_meant(item: Any, written: Any) -> Any:
    if name := _DEFINITIONS.get(type(item)):
        return replace(item, **{name: stored.restored(getattr(item, name), written.get(name))})
    return item


def _damage_in(line: bytes) -> LogError:
    try:
        version = msgspec.json.decode(line, type=_Versions).v
    except _UNREADABLE:
        return LogError("the line is damaged: it is not a record")
    if version > FORMAT:
        return LogError(f"the line is damaged, or is in format {version}, newer than {FORMAT}")
    return LogError("the line is damaged: its checksum does not match")
