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

# Recurring slots are whole seconds.
JUST = 0.5
# How many gaps in a flow's runs are remembered, so that memory does not grow with the log.
GAPS_KEPT = 64


class SlotFault(Exception):
    """A slot is missing, doubled or invented."""


class _Open(Struct, gc=False):
    due: float
    may_launch: bool = True
    kind: str = "run"  # of its latest step


class _Account(Struct, gc=False):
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
        self._flows: dict[str, _Account] = {}
        self._zones: dict[str, Zone] = {}
        self._machine = "UTC"
        self._at = self._ticked = 0.0

    def read(self, record: Record) -> None:
        """Raises SlotFault."""
        if record.at < self._at and not isinstance(record.events[0], e.ClockStepped):
            raise SlotFault("it is earlier than the record before it, and no clock step is logged")
        fired_schedules = type(record.input) is Tick and not record.offline
        self._ticked = record.at if fired_schedules else min(self._ticked, record.at)
        self._at = record.at
        for event in record.events:
            if check := _CHECKS.get(type(event)):
                check(self, event)

    def finish(self) -> None:
        """A flow must not have fallen silent while the daemon went on firing others."""
        for flow, account in self._flows.items():
            if account.table and account.table.once is None:
                self._check_none_left(flow, account, self._ticked - LATEST_SECONDS)

    def begin_again(self, state: State | None) -> None:
        """Across a gap nothing can be recomputed. After it, the repaired state is the start."""
        self._flows = {}
        if state:
            self._zones, self._machine, self._at = dict(state.zones), state.zone_name, state.at
            self._flows = {id: _repaired_account(state, flow) for id, flow in state.flows.items()}

    def _account(self, flow: str) -> _Account:
        return self._flows.get(flow) or self._flows.setdefault(flow, _Account())

    def _zone_learned(self, event: e.ZoneLearned) -> None:
        self._zones[event.zone.name] = event.zone

    def _zone_changed(self, event: e.ZoneChanged) -> None:
        self._machine = event.name

    def _defined(self, event: e.Defined) -> None:
        account = self._account(event.flow)
        account.schedule = event.spec.schedule
        account.expires = event.job.expires if event.job else None

    def _removed(self, event: e.Removed) -> None:
        account = self._account(event.flow)
        self._check_none_left(event.flow, account, self._at)
        account.schedule = account.table = None

    def _archived(self, event: e.Archived) -> None:
        if self._account(event.flow).open:
            raise SlotFault(f"{event.flow}: it is archived with a slot still open")
        del self._flows[event.flow]

    def _rebased(self, event: e.Rebased) -> None:
        account, now = self._account(event.flow), self._at
        self._check_none_left(event.flow, account, now)
        for _, last in event.spent:
            if last > account.reached:
                raise SlotFault(f"{event.flow}: it writes off slots up to {self._when(last)}")
        account.spent, account.through, account.table = event.spent, now, None
        if schedule := account.schedule:
            zone = self._zones.get(schedule.timezone or self._machine, UTC)
            account.table = timetable(schedule, zone)
            if event.wall:
                account.through = max(now, zone.first_instant(int(event.wall)))
        if now > account.reached:
            _add_gap(account, account.reached // 1 + JUST, now)
            account.reached = now

    def _planned(self, event: e.Planned) -> None:
        account = self._account(event.flow)
        if account.table and account.table.once is None and event.due != _next_slot(account):
            expected = self._when(_next_slot(account))
            raise SlotFault(
                f"{event.flow}: the next slot is {expected}, not {self._when(event.due)}"
            )

    def _missed(self, event: e.Missed) -> None:
        account = self._account(event.flow)
        table = self._tick_off(event.flow, account, event.due)
        count, last = table.between(event.due - JUST, event.last)
        if (count, last) != (event.count, event.last) or last > self._at:
            span = f"from {self._when(event.due)} to {self._when(event.last)}"
            raise SlotFault(f"{event.flow}: {count} slots came {span}, not {event.count}")
        self.count += count - 1
        account.through, account.reached = last, max(account.reached, last)
        _add_gap(account, event.due, last)

    def _voided(self, event: e.Voided) -> None:
        self._account(event.flow).once_done.discard(event.due)

    def _opened(self, event: e.Opened) -> None:
        account = self._account(event.flow)
        if event.slot in account.open:
            raise SlotFault(f"{event.flow}: the slot {event.slot} is opened twice")
        account.open[event.slot] = _Open(event.due)
        if event.trigger == "schedule":
            self._tick_off(event.flow, account, event.due)

    def _step_started(self, event: e.StepStarted) -> None:
        slot = self._slot(event.flow, event.slot)
        slot.kind = event.kind
        if event.kind == "run":
            if not slot.may_launch:
                raise SlotFault(f"{event.flow}: the slot {self._when(slot.due)} is launched twice")
            slot.may_launch = False

    def _step_ended(self, event: e.StepEnded) -> None:
        if event.verdict and event.verdict.outcome != "succeeded":
            self._slot(event.flow, event.slot).may_launch = True  # a recorded retry
        elif event.never_started and (slot := self._slot(event.flow, event.slot)).kind == "run":
            slot.may_launch = True

    def _round_began(self, event: e.RoundBegan) -> None:
        self._slot(event.flow, event.slot).may_launch = True

    def _delivery_retried(self, event: e.DeliveryRetried) -> None:
        account = self._account(event.flow)
        if event.slot not in account.undelivered:
            raise SlotFault(f"{event.flow}: the slot {event.slot} is opened twice")
        account.open[event.slot] = _Open(account.undelivered.pop(event.slot), may_launch=False)

    def _ended(self, event: e.Ended) -> None:
        account = self._account(event.flow)
        if self._slot(event.flow, event.slot).due != event.due:
            raise SlotFault(f"{event.flow}: the slot {event.slot} was due at another time")
        del account.open[event.slot]
        if event.is_undelivered:
            account.undelivered[event.slot] = event.due
        if event.trigger == "schedule" and event.verdict.outcome == "missed" and not event.attempts:
            _add_gap(account, event.due, event.due)

    def _slot(self, flow: str, id: str) -> _Open:
        if slot := self._account(flow).open.get(id):
            return slot
        raise SlotFault(f"{flow}: the slot {id} is not open; it never came, or is counted twice")

    def _tick_off(self, flow: str, account: _Account, due: float) -> Timetable:
        table = account.table
        if not table:
            raise SlotFault(f"{flow} had no schedule, and so no slot at {self._when(due)}")
        expected = _next_slot(account)
        if due != expected:
            if expected is not None and expected < due:
                raise SlotFault(f"{flow}: the slot {self._when(expected)} is not accounted for")
            raise SlotFault(f"{flow}: {self._when(due)} is not a slot, or is accounted for twice")
        if due > self._at + (EARLIEST_SECONDS if table.once else 0):
            raise SlotFault(f"{flow}: the slot {self._when(due)} had not come yet")
        if table.once is not None:
            account.once_done.add(due)
        elif due > account.reached:
            account.through = account.reached = due
        elif _take_from_gaps(account, due):
            account.through = due
        else:
            raise SlotFault(f"{flow}: the slot {self._when(due)} was settled, and comes again")
        self.count += 1
        return table

    def _check_none_left(self, flow: str, account: _Account, by: float) -> None:
        """Each slot that was due `by` then must have been ticked off."""
        if not account.table or (due := _next_slot(account)) is None:
            return
        if account.table.once is not None and account.once_done:
            return  # in another zone, a local time that has fired is still the same slot
        if due <= by:
            raise SlotFault(f"{flow}: the slot {self._when(due)} is not accounted for")

    def _when(self, instant: float | None) -> str:
        return "none" if instant is None else self._zones.get(self._machine, UTC).iso(instant)


def _repaired_account(state: State, flow: FlowState) -> _Account:
    schedule = flow.spec.schedule if flow.spec and flow.exists else None
    reached = max([flow.mark, *(last for _, last in flow.spent)])
    return _Account(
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


def _next_slot(account: _Account) -> float | None:
    table = account.table
    assert table is not None
    if table.once is not None:
        return None if table.once in account.once_done else table.after(-inf)
    due = table.after(account.through)
    for first, last in account.spent:
        if due is not None and first <= due <= last:
            due = table.after(last)
    if due is not None and account.expires:  # a job fires one last time once it has expired
        return due if due <= (table.after(account.expires - JUST) or inf) else None
    return due


def _add_gap(account: _Account, first: float, last: float) -> None:
    """The oldest are merged into one: that can forgive a repeat, and condemns no honest log."""
    gaps = account.gaps
    gaps.append((first, last))
    if len(gaps) > 2 * GAPS_KEPT:
        gaps.sort()
        gaps[:GAPS_KEPT] = [(gaps[0][0], max(end for _, end in gaps[:GAPS_KEPT]))]


def _take_from_gaps(account: _Account, due: float) -> bool:
    around = [(first, last) for first, last in account.gaps if first <= due <= last]
    for first, last in around:
        account.gaps.remove((first, last))
        pieces = ((first, due - JUST), (due + JUST, last))
        account.gaps += [(start, end) for start, end in pieces if start <= end]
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
