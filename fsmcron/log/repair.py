"""Rewrite a damaged log: every whole record in its place, and a `gap` for each that is lost.

Files are replaced one at a time and the last one last, so an interrupted repair can be run again.
No line whose checksum is right is ever dropped: if one cannot be kept, nothing is changed.
"""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from glob import glob

import msgspec

from fsmcron.base.disk import sync_folder, write_durably
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.core.decide import Core
from fsmcron.core.events import FlowEvent, Gap
from fsmcron.core.inputs import Repair
from fsmcron.core.state import State
from fsmcron.keeper import journal
from fsmcron.log import compression
from fsmcron.log.reader import Log
from fsmcron.log.record import (
    FORMAT,
    RULES,
    LaterRelease,
    LogError,
    Record,
    decode_line,
    encode_line,
    is_intact,
)
from fsmcron.log.segments import (
    COMPRESSED,
    DamagedFile,
    decompress,
    list_segments,
    read_from,
    segment_name,
)
from fsmcron.schedule.tzdb import load_zone

# A record starts like this wherever it is, even if the newline before it has been destroyed.
RECORD_START = re.compile(rb'(?=\{"crc":")|\n')


class Outcome(msgspec.Struct):
    """`original` is the folder that keeps the damaged log, or None if there was no damage."""

    original: str | None = None
    saved: int = 0
    lost: list[int] = []


def repair(home: Home, now: float) -> Outcome:
    """The caller holds the writer's lock."""
    with suppress(LogError):
        (log := Log(home)).catch_up()
        if not log.state.in_gap:
            return Outcome(saved=log.state.seq)
    salvage = _Salvage(home)
    found = list_segments(home.events)
    names = sorted({segment_name(1), *found})
    starts = [int(name.partition(".")[0]) for name in names]
    spans = dict(zip(names, map(range, starts, [*starts[1:], sys.maxsize]), strict=True))
    for name in found:
        salvage.note_misplaced(name, spans[name])
    changed = {}
    for name in names:
        path, is_last = f"{home.events}/{name}", name == names[-1]
        data, is_sound = _contents(path)
        whole = salvage.rewrite(name, data, spans[name], is_last=is_last)
        if is_last and salvage.log.state.in_gap:
            whole += salvage.settle(now, max(map(os.path.getmtime, _copies(path))))
        if whole != data or not is_sound:
            changed[path] = whole
    salvage.outcome.original = _keep_original(home, now)
    for path, whole in changed.items():
        with suppress(FileNotFoundError):
            os.unlink(f"{path}.draft")
        write_durably(f"{path}.draft", whole)
        os.replace(f"{path}.draft", path)
        if os.path.exists(path + COMPRESSED):
            sync_folder(home.events)
            os.unlink(path + COMPRESSED)
    sync_folder(home.events)
    return salvage.outcome


class _Salvage:
    """Folds the records as it saves them, to learn what the lost ones leave in doubt."""

    def __init__(self, home: Home) -> None:
        self.log, self.outcome = Log(home), Outcome()
        self._doubted: set[str] = set()
        self._misplaced: dict[int, bytes] = {}
        self._runs = {"r0"}
        self._horizon: float | None = None

    def note_misplaced(self, name: str, span: range) -> None:
        """Remember the file's records that belong in another, as when two files were joined."""
        data, _ = _contents(f"{self.log.home.events}/{name}")
        _add_records(self._misplaced, (r for r in _whole_records(name, data) if r[0] not in span))

    def rewrite(self, name: str, data: bytes, span: range, *, is_last: bool) -> bytes:
        """One file's content. Exact repeats are dropped, and lines that moved are put back."""
        state, lines = self.log.state, []
        found = {seq: line for seq, line in self._misplaced.items() if seq in span}
        _add_records(found, (r for r in _whole_records(name, data) if r[0] in span))
        last = max(found, default=state.seq) if is_last else span[-1]
        if is_last:
            after_last = data.rpartition(found[last])[2] if found else data
            # A last line with no newline is a torn write, which nobody was told had happened.
            tail = after_last.split(b"\n")[:-1]
            last += sum(len(line) > 20 and not is_intact(line.rstrip()) for line in tail)
        for seq in range(state.seq + 1, last + 1):
            if seq in found:
                lines.append(found[seq] + b"\n")
                self.outcome.saved += 1
            else:
                gap = Record(FORMAT, seq, state.at, 0, RULES, None, [Gap()], True)
                lines.append(encode_line(gap))
                self.outcome.lost.append(seq)
            self._fold(decode_line(lines[-1][:-1], state))
        return b"".join(lines)

    def settle(self, now: float, last_written: float) -> bytes:
        state, home = self.log.state, self.log.home
        steps = {home.name_on_disk(process.id): slot.id for _, slot, process in state.live_slots()}
        journals = os.listdir(home.live)
        for name in journals:
            if name not in steps and journal.is_alive(home.journal(name)):
                raise UserError(f"the step {name} is still running; repair once it has ended")
        filed = (path.partition("/")[0] for path in glob("*/step-1.jsonl", root_dir=home.runs))
        runs = [*self._runs, *filed, *(name.partition(".")[0] for name in journals)]
        request = Repair(
            doubted=tuple(sorted(self._doubted - {steps.get(name) for name in journals})),
            horizon=self._horizon or max(min(last_written, now), state.at),
            slots_opened=max(int(run[1:], 36) for run in runs if re.fullmatch("r[0-9a-z]+", run)),
            zones=tuple(map(load_zone, sorted(_zones_in_use(state) - state.zones.keys()))),
        )
        at = max(now, state.at)
        events = Core(state).decide(request, at, offline=True)
        return encode_line(Record(FORMAT, state.seq, at, 0, RULES, request, events, True))

    def _fold(self, record: Record) -> None:
        state = self.log.state
        if isinstance(record.events[0], Gap):
            self._doubted |= {slot.id for id in state.open_flows for slot in state.flows[id].slots}
            self._horizon = None
        else:
            self._horizon = self._horizon or record.at
        self.log.fold(record)
        if not state.in_gap:
            self._doubted.clear()
        slots = [
            getattr(event, "slot", "r0") for event in record.events if isinstance(event, FlowEvent)
        ]
        self._runs = {max([*self._runs, *slots], key=lambda run: (len(run), run))}


def _copies(path: str) -> list[str]:
    return [each for each in (path + COMPRESSED, path) if os.path.exists(each)]


def _contents(path: str) -> tuple[bytes, bool]:
    """What all the copies of a file hold, and whether a reader would be given just that."""
    parts, is_sound = [], True
    for copy in _copies(path):
        data = read_from(copy)
        try:
            parts.append(decompress(data) if copy != path else data)
        except DamagedFile:
            # Only whole lines are compressed, so one that stops short is lost, and no torn write.
            parts.append(compression.salvage(data) + b"\n")
            is_sound = False
    return b"\n".join(parts), is_sound and len(parts) < 2


def _whole_records(name: str, data: bytes) -> Iterator[tuple[int, bytes]]:
    for piece in RECORD_START.split(data):
        # Whatever follows the closing brace, such as a carriage return, is not the record's.
        for line in filter(is_intact, {piece, piece[:-1], piece[: piece.rfind(b"}") + 1]}):
            try:
                yield decode_line(line).seq, line
            except LaterRelease as error:
                number = data.count(b"\n", 0, data.index(line)) + 1
                raise LogError(f"events/{name}, line {number}: {error}") from None


def _add_records(found: dict[int, bytes], more: Iterable[tuple[int, bytes]]) -> None:
    for seq, line in more:
        if seq < 1 or found.setdefault(seq, line) != line:
            raise LogError(
                f"two different records have the number {seq}, as when two logs have been mixed."
                " Both are whole, so repair has changed nothing. Move the wrong one's lines out"
                " of events/, and run it again"
            )


def _zones_in_use(state: State) -> set[str]:
    schedules = (flow.spec.schedule for flow in state.flows.values() if flow.spec)
    return {schedule.timezone for schedule in schedules if schedule and schedule.timezone}


def _keep_original(home: Home, now: float) -> str:
    kept = f"{home.events}.damaged-{now:.3f}"
    os.mkdir(kept, 0o700)
    for name in os.listdir(home.events):
        write_durably(f"{kept}/{name}", read_from(f"{home.events}/{name}"))
    sync_folder(home.path)
    return kept
