"""What people ask for. Each rule refuses, if it is going to, before it emits anything."""

from fsmcron.base import limits
from fsmcron.base.errors import UserError
from fsmcron.core import definitions, items, listing, queue, rights, slots
from fsmcron.core.cause import Cause
from fsmcron.core.decision import Decision
from fsmcron.core.events import (
    CursorSaved,
    ItemDropped,
    ItemForgotten,
    ItemRetried,
    ItemsLeft,
    Noted,
    Paused,
    Resumed,
    Stopped,
)
from fsmcron.core.inputs import (
    DropItem,
    Extend,
    Kill,
    LeaveItems,
    Note,
    Pause,
    Queue,
    Resume,
    RetryItem,
    Run,
    SetCursor,
    Stop,
)
from fsmcron.core.state import FlowState, Item, Slot
from fsmcron.core.values import JOB_PREFIX, Caller, Verdict


def on_run(d: Decision, request: Run) -> None:
    flow = _controlled(d, request.flow, request.by)
    if force := request.force or request.is_trial:
        rights.check_control(d.state, request.by, None)  # it would pass the budget
    if not flow.spec:
        raise UserError(f"{flow.id} is broken: {flow.error}")
    if request.skips_backlog and not flow.spec.items:
        raise UserError(f"{flow.id} has no items.command, and so no backlog")
    slots.open_slot(
        d,
        flow,
        "manual",
        d.now,
        force=force,
        payload=request.payload,
        by=request.by,
        skips_backlog=request.skips_backlog,
        is_trial=request.is_trial,
    )


def on_leave_items(d: Decision, request: LeaveItems) -> None:
    flow = d.state.find(request.flow, past=True)
    rights.check_control(d.state, request.by, flow)
    if any(item.is_attended for item in flow.items.values()):
        d.emit(ItemsLeft(flow.id))


def on_queue(d: Decision, request: Queue) -> None:
    flow = _controlled(d, request.flow, request.by)
    if request.by and len(flow.queue) >= limits.QUEUED_EVENTS:
        raise UserError(f"{flow.id} already has its limit of {limits.QUEUED_EVENTS} queued events")
    slots.queue_event(d, flow, request.payload, request.by)


def on_pause(d: Decision, request: Pause) -> None:
    if request.until is not None and request.until <= d.now:
        raise UserError(f"{d.when(request.until)} has already passed")
    if request.flow is None or request.ahead:
        rights.check_control(d.state, request.by, None)
    if request.flow is None:
        reason = "all"
        ids = [
            flow.id
            for flow in d.state.flows.values()
            if flow.exists and (not flow.pause or flow.pause.reason == "all")
        ]
    elif request.ahead:
        reason, ids = "incomplete" if request.missing else "imported", [request.flow]
    else:
        reason, ids = "manual", [_controlled(d, request.flow, request.by).id]
        pause = d.state.flows[request.flow].pause
        if request.until and pause and pause.reason == "circuit_breaker":
            raise UserError(f"{request.flow} was paused by its circuit breaker; resume it first")
        if request.until and pause and pause.missing:
            raise UserError(f"{request.flow} is paused {pause.cause}; resume it first")
    for id in ids:
        d.emit(Paused(id, reason, request.by, request.until, request.missing))
        definitions.stop_gate(d, d.state.flows[id])


def on_resume(d: Decision, request: Resume) -> None:
    if request.flow is None:
        rights.check_control(d.state, request.by, None)
        flows = [f for f in d.state.flows.values() if f.pause and f.pause.reason == "all"]
    else:
        flows = [_controlled(d, request.flow, request.by)]
    for flow in flows:
        if flow.pause and flow.pause.by and not flow.pause.by.agent:
            rights.check_control(d.state, request.by, None)
        if flow.pause or flow.failures:
            d.emit(Resumed(flow.id, request.by, reset=request.flow is not None))
            d.wake(flow)


def on_kill(d: Decision, request: Kill) -> None:
    flow = d.state.find(request.flow, past=True)
    rights.check_control(d.state, request.by, flow)
    if not (slot := flow.slot_meant(request.run)):
        raise UserError(f"{request.run or flow.id} is not running")
    _kill(d, flow, slot, request.by)


def on_stop(d: Decision, request: Stop) -> None:
    rights.check_control(d.state, request.by, None)
    d.emit(Stopped(request.by))
    if request.kill:
        for flow, slot, _ in d.state.live_slots():
            _kill(d, flow, slot, request.by)


def on_extend(d: Decision, request: Extend) -> None:
    rights.check_control(d.state, request.by, None)
    flow = d.state.find(request.flow, past=True)
    cause, slot = Cause(by=request.by, seconds=request.seconds), flow.slot_meant(request.run)
    if not slot or not slots.move(d, flow, slot, "extend", cause):
        raise UserError(f"{request.run or flow.id} is not running")


def on_note(d: Decision, request: Note) -> None:
    rights.check_control(d.state, request.by, None)
    if not request.flow.startswith(JOB_PREFIX):  # a job may be archived by the time this arrives
        d.state.find(request.flow, past=True)
    d.emit(Noted(request.flow, request.run, request.what, request.by))


def on_set_cursor(d: Decision, request: SetCursor) -> None:
    flow = _controlled(d, request.flow, request.by)
    if len(request.cursor.encode()) > limits.CURSOR_BYTES:
        raise UserError(f"a cursor is limited to {limits.CURSOR_BYTES // 1024} KiB")
    d.emit(CursorSaved(flow.id, request.cursor, request.by))


def on_retry_item(d: Decision, request: RetryItem) -> None:
    flow = _controlled(d, request.flow, request.by)
    if item := flow.items.get(request.key):
        _check_not_begun(flow, item)
        items.drop_undelivered(d, flow, request.key)
        d.emit(ItemRetried(flow.id, request.key, request.by))
    elif request.is_done:
        d.emit(ItemForgotten(flow.id, request.key, request.by))
    else:
        queue.check_idle(flow, request.key)
        queue.drop_undelivered(d, flow, request.key, request.by)
        d.emit(ItemRetried(flow.id, request.key, request.by))
        slots.open_for_events(d, flow)
    d.wake(flow)


def on_drop_item(d: Decision, request: DropItem) -> None:
    flow = _controlled(d, request.flow, request.by)
    if item := flow.items.get(request.key):
        if not listing.drop(d, flow, request.key, request.by):
            _check_not_begun(flow, item)
        return
    queue.check_idle(flow, request.key)
    queue.drop_undelivered(d, flow, request.key, request.by)
    d.emit(ItemDropped(flow.id, request.key, request.by))
    d.wake(flow)


def _check_not_begun(flow: FlowState, item: Item) -> None:
    if item.slot and flow.slot(item.slot).is_busy:
        raise UserError(f"run {item.slot} has that item now; fsmcron kill {item.slot} ends it")


def _controlled(d: Decision, id: str, by: Caller | None) -> FlowState:
    flow = d.state.find(id)
    rights.check_control(d.state, by, flow)
    return flow


def _kill(d: Decision, flow: FlowState, slot: Slot, by: Caller) -> None:
    cause = f" ({slot.detail})" if slot.held == "invalid" else ""
    verdict = Verdict(
        "killed", "killed", f"killed by {by} while it was held for {slot.held}{cause}"
    )
    slots.move(d, flow, slot, "kill", Cause(verdict, by=by))
