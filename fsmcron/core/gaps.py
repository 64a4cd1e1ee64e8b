"""Settle a state that was folded across a gap in the log, so that the rules can go on from it.

Whatever the lost records may have launched is taken as launched: a doubt never runs a slot twice.
"""

from fsmcron.core import calendar, inbox
from fsmcron.core.decision import Decision
from fsmcron.core.events import (
    Dequeued,
    Ended,
    ItemFailed,
    Missed,
    Moved,
    Opened,
    Repaired,
    WakeupSet,
    ZoneLearned,
)
from fsmcron.core.fold_flow import HALF_SECOND
from fsmcron.core.inputs import Repair
from fsmcron.core.state import FlowState
from fsmcron.core.values import Verdict, base36
from fsmcron.schedule.timetable import EARLIEST_SECONDS, Timetable

DETAIL = "its record was lost from a damaged log, so it may or may not have run"


def on_repair(d: Decision, repair: Repair) -> None:
    for zone in repair.zones:
        d.emit(ZoneLearned(zone))
    number = repair.slots_opened
    for flow in d.state.flows.values():
        doubted = [slot for slot in flow.slots if slot.id in repair.doubted]
        table = calendar.table_of(d, flow) if flow.exists else None
        if table and flow.due is not None:
            if table.once is None:
                _write_off(d, flow, table, max(flow.due - HALF_SECOND, flow.mark), repair.horizon)
            elif flow.due in flow.once_done:
                calendar.plan(d, flow, table, None)
            elif flow.due <= repair.horizon + EARLIEST_SECONDS:
                number += 1
                d.emit(Opened(flow.id, f"r{base36(number)}", "schedule", flow.due, durable=True))
                doubted.append(flow.slots[-1])
                calendar.plan(d, flow, table, None)
        if flow.wakeup and flow.wakeup.at <= repair.horizon:
            d.emit(WakeupSet(flow.id))
        for slot in doubted:
            verdict = Verdict("lost", "log_gap", DETAIL)
            facts = slot.started, None, slot.attempts, slot.cost_usd, slot.version, flow.failures
            d.emit(row := Ended(flow.id, slot.id, slot.trigger, slot.due, verdict, *facts))
            inbox.slot_ended(d, flow, row)
        # Whether its run delivered is not known, so a person must say whether it runs again.
        for key, item in flow.items.items():
            if item.slot and not flow.slot_meant(item.slot):
                d.emit(ItemFailed(flow.id, key, item.attempts + 1, item.listed.past))
        if (state := _true_state(flow)) != flow.state:
            d.emit(Moved(flow.id, "repair", flow.state, state))
        if not flow.slots:  # a job may be over, and queued events may have lost their slot
            if flow.queue and flow.exists and not flow.redeliver_at:
                d.emit(Dequeued(flow.id, again=d.now))
            d.wake(flow)
    d.emit(Repaired(number))


def _write_off(d: Decision, flow: FlowState, table: Timetable, after: float, upto: float) -> None:
    count, last = table.between(after, upto)
    if count and (first := table.after(after)):
        d.emit(Missed(flow.id, first, last, count, "log_gap", DETAIL))
    calendar.plan(d, flow, table, calendar.next_slot(flow, table, last if count else after))


def _true_state(flow: FlowState) -> str:
    if flow.busy_slot:
        return "running" if flow.is_at_work else "gated"
    return "paused" if flow.pause else "gated" if flow.slots else "idle"
