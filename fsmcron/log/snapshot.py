"""A saved fold, so that a reader need fold only the tail. Any doubt about it discards it."""

import os
from contextlib import suppress
from zlib import crc32

import msgspec

from fsmcron import __version__
from fsmcron.base.home import Home, private
from fsmcron.core.state import FlowState, Process, Slot, State
from fsmcron.flow.plan import Step
from fsmcron.flow.stored import CHANGED_DEFAULTS
from fsmcron.log.record import FORMAT
from fsmcron.log.segments import Segment, list_segments, read_from, stamp_of

# It leaves defaults out, so it is only good for code with the same ones.
_KINDS = (State, FlowState, Slot, Process, Step, Segment)
_LAYOUT = [__version__, FORMAT, CHANGED_DEFAULTS, *(kind.__struct_fields__ for kind in _KINDS)]
_SEED = crc32(repr(_LAYOUT).encode())


class Snapshot(msgspec.Struct):
    segments: list[Segment]
    state: State


def load(home: Home) -> Snapshot | None:
    """The snapshot, if it is whole and was made from exactly the bytes that the log starts with."""
    try:
        data = memoryview(read_from(f"{home.cache}/snapshot"))
        if data[:4] != _checksum(data[4:]):
            return None
        found = msgspec.msgpack.decode(data[4:], type=Snapshot)
        names = [segment.name for segment in found.segments]
        if names != list_segments(home.events)[: len(names)]:
            return None
        stamps = [segment.stamp for segment in found.segments]
        if not all(_is_unchanged(home, each) for each in found.segments):
            return None
        if stamps != [segment.stamp for segment in found.segments]:
            save(home, found)
        return found
    except (OSError, msgspec.DecodeError):
        return None


def save(home: Home, snapshot: Snapshot) -> None:
    """Failing to is no error, and neither is a torn file: the log has it all."""
    data = msgspec.msgpack.encode(snapshot)
    draft = f"{home.cache}/snapshot.{os.getpid()}"
    try:
        os.makedirs(home.cache, 0o700, exist_ok=True)
        with open(draft, "wb", opener=private) as file:
            file.write(_checksum(data) + data)
        os.replace(draft, f"{home.cache}/snapshot")
    except OSError:
        with suppress(OSError):
            os.unlink(draft)


def _checksum(data: bytes | memoryview) -> bytes:
    return crc32(data, _SEED).to_bytes(4)


def _is_unchanged(home: Home, segment: Segment) -> bool:
    """A hard link, a `chmod` or a copy changes only a file's stamp, which is then taken anew."""
    path = f"{home.events}/{segment.name}"
    if not segment.stamp:
        return segment.crc == crc32(read_from(path, size=segment.size))
    if (stamp := stamp_of(path)) != segment.stamp:
        if stamp[0] != segment.size or segment.crc != crc32(read_from(path)):
            return False
        segment.stamp = stamp
    return True
