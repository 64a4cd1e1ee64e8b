"""A saved fold, so that a reader need fold only the tail. Any doubt about it discards it."""

import os
from contextlib import suppress
from zlib import crc32

import msgspec
from msgspec.structs import replace

from fsmcron.base.disk import write_cache
from fsmcron.base.home import Home
from fsmcron.core.state import State
from fsmcron.flow.plan import NO_PLAN, Plan
from fsmcron.log.record import FORMAT, RULES, LogError
from fsmcron.log.segments import Segment, read_from, read_segment, stamp_of

# All that decides which state a log folds to, and how that is saved. A release that leaves these
# as they are keeps the snapshot, and no other can be taken in by it.
FOLD_MODULES = (
    *(f"core/{name}" for name in ("fold", "fold_flow", "fold_items", "fold_work")),
    *(f"core/{name}" for name in ("events", "state", "values")),
    *(f"flow/{name}" for name in ("config", "plan", "spec", "stored")),
    *(f"log/{name}" for name in ("segments", "upgrades")),
    *(f"schedule/{name}" for name in ("spec", "zone")),
)
_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_SEED = crc32(b"".join(read_from(f"{_PACKAGE}/{name}.py") for name in FOLD_MODULES))


class Snapshot(msgspec.Struct):
    """`format` and `rules` are its maker's, since an older release must meet the newer records.

    On disk, each of the `plans` is kept once, with the slots that share it, and not in them.
    """

    segments: list[Segment]
    state: State
    format: int = FORMAT
    rules: int = RULES
    plans: list[tuple[Plan, list[str]]] = []


def load(home: Home) -> Snapshot | None:
    """The snapshot, if it is whole and was made from exactly the bytes that the log starts with."""
    with suppress(OSError, LogError, msgspec.DecodeError):
        data = memoryview(read_from(f"{home.cache}/snapshot"))
        if data[:4] != _checksum(data[4:]):
            return None
        found = msgspec.msgpack.decode(data[4:], type=Snapshot)
        if found.format > FORMAT or found.rules > RULES:
            return None
        _give_plans_back(found)
        doubted = _with_other_stamps(home, found.segments)
        if all(_is_unchanged(home, segment) for segment in doubted):
            if any(segment.stamp for segment in doubted):
                save(home, found)
            return found
    return None


def save(home: Home, snapshot: Snapshot) -> None:
    data = msgspec.msgpack.encode(_with_plans_apart(snapshot))
    write_cache(f"{home.cache}/snapshot", _checksum(data) + data)


def _with_plans_apart(snapshot: Snapshot) -> Snapshot:
    """Or each of many waiting runs would be read back with its own copy of the prompt."""
    state, flows = snapshot.state, {}
    plans: dict[tuple[int, str, int], tuple[Plan, list[str]]] = {}
    for flow in (state.flows[name] for name in state.open_flows):
        for slot in flow.slots:
            key = id(slot.plan.spec), slot.plan.version, id(slot.plan.steps)
            plans.setdefault(key, (slot.plan, []))[1].append(slot.id)
        flows[flow.id] = replace(flow, slots=[replace(it, plan=NO_PLAN) for it in flow.slots])
    state = replace(state, flows=state.flows | flows)
    return replace(snapshot, state=state, plans=[*plans.values()])


def _give_plans_back(snapshot: Snapshot) -> None:
    state = snapshot.state
    slots = {slot.id: slot for name in state.open_flows for slot in state.flows[name].slots}
    for plan, ids in snapshot.plans:
        for each in ids:
            slots[each].plan = plan


def _checksum(data: bytes | memoryview) -> bytes:
    return crc32(data, _SEED).to_bytes(4)


def _with_other_stamps(home: Home, segments: list[Segment]) -> list[Segment]:
    """A year has thousands of files, and every command asks this of each."""
    doubted, folder = [], os.open(home.events, os.O_RDONLY)
    try:
        for segment in segments:
            try:
                if segment.stamp == stamp_of(segment.file, folder):
                    continue
            except FileNotFoundError:
                pass
            if segment.size:  # or it may have been begun, and not yet made
                doubted.append(segment)
    finally:
        os.close(folder)
    return doubted


def _is_unchanged(home: Home, segment: Segment) -> bool:
    """Compression, a `chmod` or a copy changes only a file's stamp, which is then taken anew."""
    data = read_segment(home.events, segment, end=None if segment.stamp else segment.size)
    if segment.stamp:
        segment.stamp = stamp_of(f"{home.events}/{segment.file}")
    return (len(data), crc32(data)) == (segment.size, segment.crc)
