"""Turn a flow's schedule into slots, so that each instant is opened or missed exactly once."""

from collections.abc import Callable
from math import inf

from fsmcron.core import slots
from fsmcron.core.decision import Decision
from fsmcron.core.events import Missed, Planned, Rebased
from fsmcron.core.fold_flow import HALF_SECOND
from fsmcron.core.state import FlowState
from fsmcron.schedule.notation import format_duration
from fsmcron.schedule.spec import Schedule
from fsmcron.schedule.timetable import Timetable, timetable

SKIP_GRACE_SECONDS = 60
Windows = tuple[tuple[float, float], ...]

ABSENT = {
    "asleep": "the machine was asleep from {} to {}",
    "down": "the daemon was not running; it was last heard from at {} and started at {}",
    "clock_step": "the clock was stepped forward from {} to {}",
}


def table_of(d: Decision, flow: FlowState) -> Timetable | None:
    schedule = flow.spec.schedule if flow.spec else None
    return timetable(schedule, d.state.zone_of(schedule)) if schedule else None


def rebase(
    d: Decision, flow: FlowState, spent: Windows | None = None, wall: float | None = None
) -> None:
    """Count the flow's slots from now, under the definition and the zone now in force."""
    table = table_of(d, flow)
    d.emit(Rebased(flow.id, flow.spent if spent is None else spent, wall))
    if table is None:
        due = None
    elif table.once is not None:
        due = None if table.once in flow.once_done else table.after(-inf)
    else:
        floor = table.zone.first_instant(int(wall)) if wall else d.now
        due = next_slot(flow, table, max(d.now, floor))
    plan(d, flow, table, due)
    d.wake(flow)


def last_fixed_wall(d: Decision, flow: FlowState) -> float | None:
    """The latest local time that a fixed-time flow has had, which it must not have again."""
    table = table_of(d, flow)
    if not table or not table.fixed_time:
        return None
    if flow.last_due is None:
        return flow.last_wall
    return max(flow.last_wall or 0, flow.last_due + table.zone.offset(flow.last_due))


def collect(d: Decision, flow: FlowState, *, hurry: bool = False) -> None:
    """Account for the slots that have come. Of several, only the latest can run.

    With `hurry`, the schedule is about to change, and a slot that jitter is delaying comes now.
    """

    def has_come(due: float) -> bool:
        return (hurry and due <= d.now) or table.fires(flow.id, due, flow.defined_at) <= d.now

    if flow.due is None or not flow.spec or not flow.spec.schedule:
        return
    schedule = flow.spec.schedule
    table = timetable(schedule, d.state.zone_of(schedule))
    due: float | None = flow.due
    while due is not None and has_come(due):
        following = next_slot(flow, table, due)
        if following is None or not has_come(following):
            _open(d, flow, schedule, table, due)
        else:
            # Count rather than list them: a month of one-second slots is one event.
            spent = [first - HALF_SECOND for first, _ in flow.spent if first > due]
            upto = min(d.now, _last_slot(flow, table), *spent)
            count, last = table.between(due, upto)
            while count and not _is_overtaken(flow, table, last, has_come):
                count, last = table.between(due, last - HALF_SECOND)
            last = last if count else due
            d.emit(Missed(flow.id, due, last, count + 1, *_why_late(d, flow, due)))
            following = next_slot(flow, table, last)
        due = following
    plan(d, flow, table, due)


def _is_overtaken(
    flow: FlowState, table: Timetable, due: float, has_come: Callable[[float], bool]
) -> bool:
    following = next_slot(flow, table, due)
    return following is not None and has_come(following)


def _open(d: Decision, flow: FlowState, schedule: Schedule, table: Timetable, due: float) -> None:
    fires = max(due, table.fires(flow.id, due, flow.defined_at))
    expires = fires + schedule.catch_up_seconds if schedule.catch_up_seconds else None
    slot = slots.open_slot(
        d, flow, "schedule", due, expires=expires, durable=table.once is not None
    )
    if schedule.catch_up == "skip" and d.now - fires > SKIP_GRACE_SECONDS:
        rule = 'catch_up is "skip"'
    elif expires is not None and expires <= d.now:
        rule = f"catch_up_seconds is {schedule.catch_up_seconds:.10g}"
    else:
        return
    reason, cause = _why_late(d, flow, due)
    detail = f"{cause}; it was {format_duration(d.now - due)} late, and {rule}"
    slots.miss(d, flow, slot, reason, detail)


def _why_late(d: Decision, flow: FlowState, due: float) -> tuple[str, str]:
    absence = d.state.absence
    if due < flow.mark and due in flow.once_done:
        return "too_old", "its time had passed when the flow was loaded"
    if d.offline:
        return "down", "the daemon was not running"
    if absence and due <= absence.until:
        sentence = ABSENT[absence.reason]
        return absence.reason, sentence.format(d.when(absence.since), d.when(absence.until))
    return "stalled", f"the daemon did not get to it until {d.when(d.now)}"


def next_slot(flow: FlowState, table: Timetable, after: float) -> float | None:
    due = table.after(after)
    for first, last in flow.spent:
        if due is not None and first <= due <= last:
            due = table.after(last)
    return None if due is None or due > _last_slot(flow, table) else due


def _last_slot(flow: FlowState, table: Timetable) -> float:
    """A recurring job fires one last time once it has expired."""
    return table.after(flow.job.expires - HALF_SECOND) or inf if flow.job else inf


def plan(d: Decision, flow: FlowState, table: Timetable | None, due: float | None) -> None:
    fires = table.fires(flow.id, due, flow.defined_at) if table and due is not None else None
    if (due, fires) != (flow.due, flow.fires):
        d.emit(Planned(flow.id, due, None if fires == due else fires))
