"""What changed between a flow's last good run and one that failed."""

from collections.abc import Iterator
from typing import Any

import msgspec

from fsmcron.core.events import Defined, Ended, Started
from fsmcron.core.state import FlowState
from fsmcron.log.reader import Log
from fsmcron.views.history import Row, row_of

VALUE_CHARS = 80


def last_good_run(log: Log, flow: FlowState, row: Row) -> Row | None:
    if not 0 < flow.first_success < row.seq:
        return None
    for record in log.backward(row.flow, containing=b'"outcome":"succeeded"', upto=row.seq):
        for event in record.events:
            if type(event) is not Ended or event.flow != row.flow:
                continue
            if event.verdict.outcome == "succeeded":
                return row_of(event, record.seq, record.at)
    return None


def changes(log: Log, flow: FlowState, good: Row, bad: Row) -> list[str]:
    """A sentence for each difference that the log knows of."""
    found = list(_edits(log, flow, good, bad)) if good.version != bad.version else []
    if good.report and bad.report:
        for title, was, now in (
            ("the agent's version", good.report.cli_version, bad.report.cli_version),
            ("the model", good.report.model, bad.report.model),
        ):
            if was and now and was != now:
                found.append(f"{title}: {was} -> {now}")
    return found + list(_path_changes(log, _launch_of(log, good), _launch_of(log, bad)))


def definition_of(log: Log, flow: FlowState, row: Row) -> tuple[float, Defined] | None:
    """The one that the run had, with its time. None if a repair has lost it."""
    needle = f'"type":"defined","flow":"{row.flow}"'.encode()
    upto = max((seq for seq in flow.defined_in if seq <= row.seq), default=row.seq)
    for record in log.backward(row.flow, containing=needle, upto=upto):
        for event in record.events:
            if type(event) is Defined and (event.flow, event.version) == (row.flow, row.version):
                return record.at, event
    return None


def _edits(log: Log, flow: FlowState, good: Row, bad: Row) -> Iterator[str]:
    before, after = definition_of(log, flow, good), definition_of(log, flow, bad)
    versions = f"{good.version} -> {bad.version}"
    if not (before and after):
        yield f"the definition was edited, and the log has lost how: {versions}"
        return
    (_, old), (at, new) = before, after
    yield f"the definition was edited at {log.state.zone.iso(at)}: {versions}"
    if old.spec == new.spec:
        yield "only a value that the log leaves out, such as one in context.env, can differ"
    yield from _differences(old.spec, new.spec, "")


def _differences(old: Any, new: Any, place: str) -> Iterator[str]:
    if isinstance(old, msgspec.Struct) and type(old) is type(new):
        for name in old.__struct_fields__:
            inner = f"{place}.{name}".lstrip(".")
            yield from _differences(getattr(old, name), getattr(new, name), inner)
    elif old != new:
        yield f"{place}: {_short(old)} -> {_short(new)}"


def _short(value: object) -> str:
    text = msgspec.json.encode(value).decode()
    return text if len(text) <= VALUE_CHARS else f"{text[:VALUE_CHARS]}..."


def _launch_of(log: Log, row: Row) -> int:
    """The number of the record that started its last step. If that is lost, its end stands in."""
    needle = f'"type":"step_started","flow":"{row.flow}","slot":"{row.slot}"'.encode()
    records = log.backward(row.flow, containing=needle, upto=row.seq)
    return next((record.seq for record in records), row.seq)


def _path_changes(log: Log, good_seq: int, bad_seq: int) -> Iterator[str]:
    """A run has the PATH of the daemon that launched it."""
    if (new := _path_at(log, bad_seq, good_seq)) is None:
        return
    if (old := _path_at(log, good_seq, 0)) is None or old == new:
        return
    was, now = old.split(":"), new.split(":")
    lost, gained = [d for d in was if d not in now], [d for d in now if d not in was]
    parts = [
        f"{verb} {', '.join(dirs)}" for verb, dirs in (("lost", lost), ("gained", gained)) if dirs
    ]
    yield f"the daemon's PATH {' and '.join(parts) or 'is in another order'}"


def _path_at(log: Log, upto: int, after: int) -> str | None:
    for record in log.backward(containing=b'"type":"started"', upto=upto, after=after):
        for event in record.events:
            if type(event) is Started:
                return event.path
    return None
