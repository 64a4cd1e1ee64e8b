"""A slot's life: it is opened once, moved by its table any number of times, and closed once."""

from math import inf

from fsmcron.base.limits import QUEUED_EVENTS
from fsmcron.core import actions, holds, items, obstacles
from fsmcron.core.budgets import HALTED
from fsmcron.core.cause import Cause
from fsmcron.core.decision import Decision
from fsmcron.core.events import Dequeued, Ended, Opened, Queued, Removed
from fsmcron.core.next_step import first_step
from fsmcron.core.obstacles import Obstacle
from fsmcron.core.queue import is_for_events
from fsmcron.core.state import STATE_AT, FlowState, Slot
from fsmcron.core.tables import SLOT, STEP_STATES
from fsmcron.core.values import Caller, Leader, Listed, Payload, Verdict, base36, queued_event_id
from fsmcron.flow.plan import Step
from fsmcron.schedule.notation import format_duration


def move(d: Decision, flow: FlowState, slot: Slot, name: str, cause: Cause, **facts: bool) -> bool:
    """Do what the slot's table says. False if it refuses the move."""
    if not (row := SLOT.choose(slot.state, name, **facts)):
        return False
    dest = row.dest or slot.state
    if row.action:
        actions.ACTIONS[row.action](d, flow, slot, cause, dest)
    if row.dest in STEP_STATES:
        assert cause.step is not None
        actions.start_step(d, flow, slot, cause.step, begins=row.source in ("waiting", "retrying"))
    elif row.dest == "closed":
        item = slot.item.key if slot.item else flow.item_handed_to(slot)  # while it has its events
        if ended := actions.close(d, flow, slot, cause):
            _fire_followers(d, flow, slot, ended, item)
    assert slot.state == dest
    return True


def miss(d: Decision, flow: FlowState, slot: Slot, reason: str, detail: str) -> bool:
    return move(d, flow, slot, "miss", Cause(Verdict("missed", reason, detail)))


def open_slot(
    d: Decision,
    flow: FlowState,
    trigger: str,
    due: float,
    *,
    expires: float | None = None,
    durable: bool = False,
    force: bool = False,
    payload: Payload | None = None,
    prompt: str | None = None,
    by: Caller | None = None,
    item: Listed | None = None,
    skips_backlog: bool = False,
    is_trial: bool = False,
) -> Slot:
    """A new slot. Unless it is durable, it replaces one that is held and takes its place."""
    old = None
    if not durable and not flow.overlapped_by(None):
        # A forced slot may be the only one that the obstacles would let through.
        old = next((s for s in flow.slots if not s.durable and (force or not s.force)), None)
    id = "r" + base36(d.state.slots_opened + 1)
    replaces = old.id if old else None
    terms = expires, durable, force, replaces, payload, prompt, by
    key, version = (item.key, item.version) if item else (None, None)
    d.emit(Opened(flow.id, id, trigger, due, *terms, key, version, skips_backlog, is_trial))
    if old:
        move(d, flow, old, "supersede", Cause(_superseded(old)))
    d.wake(flow)
    return flow.slots[-1]


def queue_event(d: Decision, flow: FlowState, payload: Payload, by: Caller | None = None) -> None:
    if len(flow.queue) >= QUEUED_EVENTS:
        slot = open_slot(d, flow, payload.kind, d.now, durable=True, payload=payload, by=by)
        detail = f"the queue already held its limit of {QUEUED_EVENTS} events"
        miss(d, flow, slot, "overflow", detail)
        return
    id = queued_event_id(d.seq, flow.queue[-1].id if flow.queue else None, len(flow.queue))
    d.emit(Queued(flow.id, id, payload, by))
    open_for_events(d, flow)


def open_for_events(d: Decision, flow: FlowState) -> None:
    """See that a slot is waiting to take the queue."""
    if not any(is_for_events(slot) and not slot.is_busy for slot in flow.slots):
        open_slot(d, flow, flow.queue[-1].payload.kind, d.now, durable=True)


def redeliver(d: Decision, flow: FlowState) -> None:
    """The wait is over for events that a run failed to deal with."""
    d.emit(Dequeued(flow.id))
    if flow.queue:
        open_for_events(d, flow)


def advance(d: Decision, flow: FlowState) -> None:
    """Have each slot with no process meet its obstacles, and bring the flow's state into line."""
    if not flow.pause:
        d.move(flow, "resume")
    shared = None
    for slot in tuple(flow.slots):
        if slot.state == "resuming":
            shared = shared or obstacles.SharedObstacles(d, flow)
            _try_to_resume(d, flow, slot, shared)
        elif slot.state == "parked":
            _try_to_expire(d, flow, slot)
        elif not slot.process:
            _try(d, flow, slot)
    if flow.items and (item := items.next_to_open(d, flow)):  # which wakes the flow for the next
        open_slot(d, flow, "item", d.now, durable=True, force=item.force, item=item.listed)
    if flow.state == "running":
        d.move(flow, "wait", is_at_work=flow.is_at_work)
    if flow.state == "gated" and not flow.slots:
        d.move(flow, "skip")
    elif flow.pause:
        is_forced = any(slot.force for slot in flow.slots)
        d.move(flow, "pause", is_taken=flow.busy_slot is not None, is_forced=is_forced)
    elif flow.slots and flow.state != "running":
        d.move(flow, "due")
    if flow.hold:
        holds.review(d, flow)
    is_over = flow.job and not (flow.removed or flow.slots or flow.wakeup or flow.due)
    if is_over and d.move(flow, "finish"):
        is_done = flow.reopens or (flow.once_done and flow.last_result)
        d.emit(Removed(flow.id, "done" if is_done else "expired"))


def _try(d: Decision, flow: FlowState, slot: Slot) -> None:
    if slot.expires is not None and slot.expires <= d.now:
        held = f" while held for {slot.held} ({slot.detail})" if slot.held else ""
        detail = f"it became {format_duration(d.now - slot.due)} old{held}"
        if miss(d, flow, slot, "too_old", detail):
            return
    if is_for_events(slot) and not (flow.queue or slot.is_busy):
        merged = Verdict("skipped", "merged", "its events were dealt with")
        move(d, flow, slot, "merge", Cause(merged))
    elif slot.item and items.is_unlisted(flow, slot.item):
        cause = Cause(Verdict("skipped", "withdrawn", items.UNLISTED))
        if slot.state == "waiting":
            move(d, flow, slot, "withdraw", cause)
            items.give_up(d, flow, flow.items[slot.item.key], "withdrawn")
        else:  # it has had an attempt, whose result stands
            move(d, flow, slot, "skip", cause, is_removed=True)
    elif d.offline and not slot.is_attended:
        # With no daemon watching, the step that is in the way may have ended long ago.
        if (obstacle := obstacles.refusal(d, flow, slot)) and obstacle.reason != "overlap":
            _obstruct(d, flow, slot, obstacle)
    elif obstacle := obstacles.first_obstacle(d, flow, slot):
        _obstruct(d, flow, slot, obstacle)
    else:
        started = _start(d, flow, slot, first_step(slot, flow.steps))
        # Slots that were looked at before this one must now see that they overlap it.
        if started and flow.slots[0] is not slot:
            d.wake(flow)


def _try_to_resume(
    d: Decision, flow: FlowState, slot: Slot, shared: obstacles.SharedObstacles
) -> None:
    if d.offline and not slot.is_attended:
        return
    if obstacle := obstacles.obstacle_to_resuming(d, flow, slot, shared):
        cause = Cause(Verdict("skipped", obstacle.reason, obstacle.detail), obstacle.until)
        move(d, flow, slot, "skip" if obstacle.skips else "hold", cause)
    else:
        _start(d, flow, slot, slot.step)


def _try_to_expire(d: Decision, flow: FlowState, slot: Slot) -> None:
    if slot.until is not None and slot.until <= d.now:
        waited = format_duration(slot.plan.spec.safety.park_seconds)
        detail = f"nobody answered within {waited} ({slot.held}: {slot.detail})"
        move(d, flow, slot, "expire", Cause(Verdict("failed", "needs_person", detail)))


def _start(d: Decision, flow: FlowState, slot: Slot, step: Step) -> bool:
    facts = {f"next_is_{STATE_AT[step.kind]}": True}
    return move(d, flow, slot, "start", Cause(step=step), **facts)


def _obstruct(d: Decision, flow: FlowState, slot: Slot, obstacle: Obstacle) -> None:
    cause = Cause(Verdict("skipped", obstacle.reason, obstacle.detail), obstacle.until)
    if obstacle.skips:
        was_halted = slot.verdict is not None and slot.verdict.reason == HALTED
        facts = {
            "is_durable": slot.durable,
            "was_interrupted": was_halted or bool(slot.interrupted or slot.feedback),
        }
        move(d, flow, slot, "skip", cause, is_removed=bool(flow.removed), **facts)
    else:
        d.move(flow, "due", is_forced=slot.force)
        move(d, flow, slot, "hold", cause)


def place_in_line(flow: FlowState) -> tuple[float, str]:
    return min([slot.ticket for slot in flow.slots if not slot.process], default=inf), flow.id


def _superseded(slot: Slot) -> Verdict:
    if slot.held == "preflight_error":
        return Verdict("skipped", "preflight_error", slot.detail, evidence=slot.evidence)
    held = f" while it was held for {slot.held} ({slot.detail})" if slot.held else ""
    return Verdict("skipped", "superseded", f"a newer slot came{held}", evidence=slot.evidence)


def _fire_followers(
    d: Decision, leader: FlowState, slot: Slot, row: Ended, item: str | None
) -> None:
    outcome = row.verdict.outcome
    wanted = ("any", outcome, "failed") if outcome == "lost" else ("any", outcome)
    for id in d.state.followers.get(leader.id, ()):
        flow = d.state.flows[id]
        triggers = flow.spec.on if flow.spec else ()
        if any(on.after == leader.id and (on.outcome or "succeeded") in wanted for on in triggers):
            place = slot.place if slot.plan.spec.context.worktree else None
            tree = (slot.delivery.change.tree or None) if place and outcome == "succeeded" else None
            about = Leader(leader.id, row.slot, outcome, item, place, tree)
            queue_event(d, flow, Payload("after", leader=about))
