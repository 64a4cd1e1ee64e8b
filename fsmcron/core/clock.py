"""Laptop time: downtime, sleep, clock steps and changes of zone."""

from fsmcron.core import calendar, slots
from fsmcron.core.calendar import Windows
from fsmcron.core.decision import Decision
from fsmcron.core.events import (
    ClockStepped,
    Defined,
    Dozed,
    Paused,
    Slept,
    Started,
    Voided,
    ZoneChanged,
    ZoneLearned,
)
from fsmcron.core.fold_flow import HALF_SECOND, just_after
from fsmcron.core.inputs import Doze, SeeZone, SetClock, Start, Wake
from fsmcron.core.state import FlowState, Unsettled
from fsmcron.schedule.timetable import timetable

SETTLE_SECONDS = 30.0


def on_start(d: Decision, start: Start) -> None:
    state = d.state
    before = state.served_at, state.serving
    d.emit(Started(start.pid, start.version, start.path, *before, start.defaults))
    d.wake_held()
    for flow in state.flows.values():
        if flow.items:  # with no daemon, they were given no slots
            d.wake(flow)


def on_wake(d: Decision, wake: Wake) -> None:
    d.emit(Slept(d.now - wake.seconds, d.now + SETTLE_SECONDS))


def on_doze(d: Decision, doze: Doze) -> None:
    d.emit(Dozed(d.now + SETTLE_SECONDS))


def on_set_clock(d: Decision, step: SetClock) -> None:
    d.emit(ClockStepped(step.seconds))
    if step.seconds < 0:
        for flow in d.state.flows.values():
            _set_back(d, flow)


def on_see_zone(d: Decision, seen: SeeZone) -> None:
    state, zone = d.state, seen.zone
    is_new = state.zones.get(zone.name) != zone
    has_moved = seen.machine and state.zone_name != zone.name
    if not is_new and not has_moved:
        return
    walls: dict[str, float | None] = {}
    for flow in state.flows.values():
        schedule = flow.spec.schedule if flow.spec and not flow.removed else None
        if not schedule:
            continue
        follows_machine = has_moved and not schedule.timezone
        if follows_machine or (is_new and (schedule.timezone or state.zone_name) == zone.name):
            calendar.collect(d, flow, hurry=True)
            walls[flow.id] = calendar.last_fixed_wall(d, flow)
    if is_new:
        d.emit(ZoneLearned(zone))
    if has_moved:
        d.emit(ZoneChanged(zone.name))
    for id, wall in walls.items():
        flow = state.flows[id]
        table = calendar.table_of(d, flow)
        # A local `at` time is another instant in the new zone, and still only one slot.
        if table and (table.once is None or flow.due is not None):
            calendar.rebase(d, flow, wall=wall)


def _set_back(d: Decision, flow: FlowState) -> None:
    """Give back the time after now, except where slots were settled in it."""
    for slot in tuple(flow.slots):
        if slot.trigger == "schedule" and slot.due > d.now and not slot.attempts:
            detail = "the clock was set back to before it was due"
            slots.miss(d, flow, slot, "clock_set_back", detail)
    pause = flow.last_pause
    if pause and pause.ran_out and not flow.pause and (pause.until or 0) > d.now:
        d.emit(Paused(flow.id, pause.reason, pause.by, pause.until))
        d.wake(flow)
    unsettled = [span for span in flow.unsettled if span.last > d.now]
    if not unsettled and flow.mark <= d.now:
        return
    spent = _spent_windows(d, flow, unsettled)
    for span in unsettled:
        if span.count:
            d.emit(Voided(flow.id, span.first, _slots_before_now(d, span)))
    if flow.removed == "expired" and flow.spec:
        d.emit(Defined(flow.id, flow.spec, flow.version, job=flow.job, logins=flow.logins))
    calendar.rebase(d, flow, spent)


def _spent_windows(d: Decision, flow: FlowState, unsettled: list[Unsettled]) -> Windows:
    # A slot at this very instant is not after now: if it was missed, it is not spent.
    windows, first = list(flow.spent), just_after(d.now)
    for span in sorted(unsettled, key=lambda span: span.first):
        windows.append((first, min(span.first - HALF_SECOND, flow.mark)))
        first = max(first, just_after(span.last))
    windows.append((first, flow.mark))
    return tuple(sorted({(first, last) for first, last in windows if first <= last}))


def _slots_before_now(d: Decision, span: Unsettled) -> int:
    if span.first > d.now or not span.schedule or not span.zone:
        return 0
    table = timetable(span.schedule, d.state.zones.get(span.zone, d.state.zone))
    return min(1 + table.between(span.first, d.now)[0], span.count)
