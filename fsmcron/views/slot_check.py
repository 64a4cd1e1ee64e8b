"""Recompute each flow's slots from the logged definitions and zones, and tick them off.

This shares the timetable with the core and none of its bookkeeping: it never looks at the state,
and takes no plan on trust. So it holds for a log written under any version of the rules.
"""

from collections.abc import Callable
from math import inf
from typing import Any

from msgspec import Struct

from fsmcron.core import events as e
from fsmcron.core.inputs import Tick
from fsmcron.core.state import FlowState, State
from fsmcron.log.record import Record
from fsmcron.schedule.spec import Schedule
from fsmcron.schedule.timetable import EARLIEST_SECONDS, LATEST_SECONDS, Timetable, timetable
from fsmcron.schedule.zone import UTC, Zone
from fsmcron.views.proof_fault import ProofFault

# Recurring slots are whole seconds.
JUST = 0.5
# How many gaps in a flow's runs are remembered, so that memory does not grow with the log.
GAPS_KEPT = 64


class _Open(Struct, gc=False):
    due: float
    may_launch: bool = True
    kind: str = "run"  # of its latest step


class _FlowSlots(Struct, gc=False):
    """One flow. Every slot up to `through` is accounted for.

    Time up to `reached` has been lived through, and can give slots again only inside `gaps`.
    """

    schedule: Schedule | None = None
    table: Timetable | None = None
    expires: float | None = None
    through: float = 0.0
    reached: float = 0.0
    gaps: list[tuple[float, float]] = []
    spent: tuple[tuple[float, float], ...] = ()
    once_done: set[float] = set()
    open: dict[str, _Open] = {}
    undelivered: dict[str, float] = {}


class SlotCheck:
    """Give it every record in order. `count` is the scheduled slots that it has ticked off."""

    def __init__(self) -> None:
        self.count = 0
        self._flows: dict[str, _FlowSlots] = {}
        self._zones: dict[str, Zone] = {}
        self._machine = "UTC"
        self._at = self._ticked = 0.0

    def read(self, record: Record) -> None:
        """Raises ProofFault."""
        if record.at < self._at and not isinstance(record.events[0], e.ClockStepped):
            raise ProofFault("it is earlier than the record before it, and no clock step is logged")
        fired_schedules = type(record.input) is Tick and not record.offline
        self._ticked = record.at if fired_schedules else min(self._ticked, record.at)
        self._at = record.at
        for event in record.events:
            if check := _CHECKS.get(type(event)):
                check(self, event)

    def finish(self) -> None:
        """A flow must not have fallen silent while the daemon went on firing others."""
        for flow, slots in self._flows.items():
            if slots.table and slots.table.once is None:
                self._check_none_left(flow, slots, self._ticked - LATEST_SECONDS)

    def begin_again(self, state: State | None) -> None:
        """Across a gap nothing can be recomputed. After it, the repaired state is the start."""
        self._flows = {}
        if state:
            self._zones, self._machine, self._at = dict(state.zones), state.zone_name, state.at
            self._flows = {id: _repaired_slots(state, flow) for id, flow in state.flows.items()}

    def _slots_of(self, flow: str) -> _FlowSlots:
        return self._flows.get(flow) or self._flows.setdefault(flow, _FlowSlots())

    def _zone_learned(self, event: e.ZoneLearned) -> None:
        self._zones[event.zone.name] = event.zone

    def _zone_changed(self, event: e.ZoneChanged) -> None:
        self._machine = event.name

    def _defined(self, event: e.Defined) -> None:
        slots = self._slots_of(event.flow)
        slots.schedule = event.spec.schedule
        slots.expires = event.job.expires if event.job else None

    def _removed(self, event: e.Removed) -> None:
        slots = self._slots_of(event.flow)
        self._check_none_left(event.flow, slots, self._at)
        slots.schedule = slots.table = None

    def _archived(self, event: e.Archived) -> None:
        if self._slots_of(event.flow).open:
            raise ProofFault(f"{event.flow}: it is archived with a slot still open")
        del self._flows[event.flow]

    def _rebased(self, event: e.Rebased) -> None:
        slots, now = self._slots_of(event.flow), self._at
        self._check_none_left(event.flow, slots, now)
        for _, last in event.spent:
            if last > slots.reached:
                raise ProofFault(f"{event.flow}: it writes off slots up to {self._when(last)}")
        slots.spent, slots.through, slots.table = event.spent, now, None
        if schedule := slots.schedule:
            zone = self._zones.get(schedule.timezone or self._machine, UTC)
            slots.table = timetable(schedule, zone)
            if event.wall:
                slots.through = max(now, zone.first_instant(int(event.wall)))
        if now > slots.reached:
            _add_gap(slots, slots.reached // 1 + JUST, now)
            slots.reached = now

    def _planned(self, event: e.Planned) -> None:
        slots = self._slots_of(event.flow)
        if slots.table and slots.table.once is None and event.due != _next_slot(slots):
            expected = self._when(_next_slot(slots))
            raise ProofFault(
                f"{event.flow}: the next slot is {expected}, not {self._when(event.due)}"
            )

    def _missed(self, event: e.Missed) -> None:
        slots = self._slots_of(event.flow)
        table = self._tick_off(event.flow, slots, event.due)
        count, last = table.between(event.due - JUST, event.last)
        if (count, last) != (event.count, event.last) or last > self._at:
            span = f"from {self._when(event.due)} to {self._when(event.last)}"
            raise ProofFault(f"{event.flow}: {count} slots came {span}, not {event.count}")
        self.count += count - 1
        slots.through, slots.reached = last, max(slots.reached, last)
        _add_gap(slots, event.due, last)

    def _voided(self, event: e.Voided) -> None:
        self._slots_of(event.flow).once_done.discard(event.due)

    def _opened(self, event: e.Opened) -> None:
        slots = self._slots_of(event.flow)
        if event.slot in slots.open:
            raise ProofFault(f"{event.flow}: the slot {event.slot} is opened twice")
        slots.open[event.slot] = _Open(event.due)
        if event.trigger == "schedule":
            self._tick_off(event.flow, slots, event.due)

    def _step_started(self, event: e.StepStarted) -> None:
        slot = self._slot(event.flow, event.slot)
        slot.kind = event.kind
        if event.kind == "run":
            if not slot.may_launch:
                raise ProofFault(f"{event.flow}: the slot {self._when(slot.due)} is launched twice")
            slot.may_launch = False

    def _step_ended(self, event: e.StepEnded) -> None:
        if event.verdict and event.verdict.outcome != "succeeded":
            self._slot(event.flow, event.slot).may_launch = True  # a recorded retry
        elif event.never_started and (slot := self._slot(event.flow, event.slot)).kind == "run":
            slot.may_launch = True

    def _round_began(self, event: e.RoundBegan) -> None:
        self._slot(event.flow, event.slot).may_launch = True

    def _delivery_retried(self, event: e.DeliveryRetried) -> None:
        slots = self._slots_of(event.flow)
        if event.slot not in slots.undelivered:
            raise ProofFault(f"{event.flow}: the slot {event.slot} is opened twice")
        slots.open[event.slot] = _Open(slots.undelivered.pop(event.slot), may_launch=False)

    def _ended(self, event: e.Ended) -> None:
        slots = self._slots_of(event.flow)
        if self._slot(event.flow, event.slot).due != event.due:
            raise ProofFault(f"{event.flow}: the slot {event.slot} was due at another time")
        del slots.open[event.slot]
        if event.is_undelivered:
            slots.undelivered[event.slot] = event.due
        if event.trigger == "schedule" and event.verdict.outcome == "missed" and not event.attempts:
            _add_gap(slots, event.due, event.due)

    def _slot(self, flow: str, id: str) -> _Open:
        if slot := self._slots_of(flow).open.get(id):
            return slot
        raise ProofFault(f"{flow}: the slot {id} is not open; it never came, or is counted twice")

    def _tick_off(self, flow: str, slots: _FlowSlots, due: float) -> Timetable:
        table = slots.table
        if not table:
            raise ProofFault(f"{flow} had no schedule, and so no slot at {self._when(due)}")
        expected = _next_slot(slots)
        if due != expected:
            if expected is not None and expected < due:
                raise ProofFault(f"{flow}: the slot {self._when(expected)} is not accounted for")
            raise ProofFault(f"{flow}: {self._when(due)} is not a slot, or is accounted for twice")
        if due > self._at + (EARLIEST_SECONDS if table.once else 0):
            raise ProofFault(f"{flow}: the slot {self._when(due)} had not come yet")
        if table.once is not None:
            slots.once_done.add(due)
        elif due > slots.reached:
            slots.through = slots.reached = due
        elif _take_from_gaps(slots, due):
            slots.through = due
        else:
            raise ProofFault(f"{flow}: the slot {self._when(due)} was settled, and comes again")
        self.count += 1
        return table

    def _check_none_left(self, flow: str, slots: _FlowSlots, by: float) -> None:
        """Each slot that was due `by` then must have been ticked off."""
        if not slots.table or (due := _next_slot(slots)) is None:
            return
        if slots.table.once is not None and slots.once_done:
            return  # in another zone, a local time that has fired is still the same slot
        if due <= by:
            raise ProofFault(f"{flow}: the slot {self._when(due)} is not accounted for")

    def _when(self, instant: float | None) -> str:
        return "none" if instant is None else self._zones.get(self._machine, UTC).iso(instant)


def _repaired_slots(state: State, flow: FlowState) -> _FlowSlots:
    schedule = flow.spec.schedule if flow.spec and flow.exists else None
    reached = max([flow.mark, *(last for _, last in flow.spent)])
    return _FlowSlots(
        schedule,
        timetable(schedule, state.zone_of(schedule)) if schedule and flow.due else None,
        flow.job.expires if flow.job else None,
        through=(flow.due or 0) - JUST,
        reached=reached,
        gaps=[(0, reached)],
        spent=flow.spent,
        once_done=set(flow.once_done),
        open={slot.id: _Open(slot.due) for slot in flow.slots},
        undelivered={slot.id: slot.due for slot in flow.undelivered},
    )


def _next_slot(slots: _FlowSlots) -> float | None:
    table = slots.table
    assert table is not None
    if table.once is not None:
        return None if table.once in slots.once_done else table.after(-inf)
    due = table.after(slots.through)
    for first, last in slots.spent:
        if due is not None and first <= due <= last:
            due = table.after(last)
    if due is not None and slots.expires:  # a job fires one last time once it has expired
        return due if due <= (table.after(slots.expires - JUST) or inf) else None
    return due


def _add_gap(slots: _FlowSlots, first: float, last: float) -> None:
    """The oldest are merged into one: that can forgive a repeat, and condemns no honest log."""
    gaps = slots.gaps
    gaps.append((first, last))
    if len(gaps) > 2 * GAPS_KEPT:
        gaps.sort()
        gaps[:GAPS_KEPT] = [(gaps[0][0], max(end for _, end in gaps[:GAPS_KEPT]))]


def _take_from_gaps(slots: _FlowSlots, due: float) -> bool:
    around = [(first, last) for first, last in slots.gaps if first <= due <= last]
    for first, last in around:
        slots.gaps.remove((first, last))
        pieces = ((first, due - JUST), (due + JUST, last))
        slots.gaps += [(start, end) for start, end in pieces if start <= end]
    return bool(around)


_CHECKS: dict[type, Callable[[SlotCheck, Any], None]] = {
    e.ZoneLearned: SlotCheck._zone_learned,
    e.ZoneChanged: SlotCheck._zone_changed,
    e.Defined: SlotCheck._defined,
    e.Removed: SlotCheck._removed,
    e.Archived: SlotCheck._archived,
    e.Rebased: SlotCheck._rebased,
    e.Planned: SlotCheck._planned,
    e.Missed: SlotCheck._missed,
    e.Voided: SlotCheck._voided,
    e.Opened: SlotCheck._opened,
    e.StepStarted: SlotCheck._step_started,
    e.StepEnded: SlotCheck._step_ended,
    e.RoundBegan: SlotCheck._round_began,
    e.DeliveryRetried: SlotCheck._delivery_retried,
    e.Ended: SlotCheck._ended,
}
