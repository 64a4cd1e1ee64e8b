"""The part of the fold that concerns one flow."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from fsmcron.core import events as e
from fsmcron.core import fold_items, fold_work
from fsmcron.core.state import (
    BETWEEN_STEPS,
    STATE_AT,
    FlowState,
    Hold,
    PauseState,
    Process,
    Slot,
    Spend,
    State,
    Unsettled,
)
from fsmcron.core.values import (
    NO_MORE_TO_DO,
    PERSON_REASONS,
    SERVICE_REASONS,
    QueuedEvent,
    Report,
    summed,
)
from fsmcron.flow.plan import compile_steps
from fsmcron.schedule.zone import DAY

DEFINITIONS_KEPT = 8
SPANS_KEPT = 8
# Recurring slots are whole seconds, so half of one separates a slot from its neighbours.
HALF_SECOND = 0.5
# A slot held for one of these is not stuck: it is up to a person, work is going on, or it is brief.
HARMLESS_HOLDS = ("paused", "overlap", "waking", "health_check", "parallel", *PERSON_REASONS)


def just_after(instant: float) -> float:
    """After each recurring slot up to `instant`, and before the next. It may have a fraction."""
    return instant // 1 + HALF_SECOND


def _defined(state: State, flow: FlowState, event: e.Defined) -> None:
    _unindex(state, flow)
    flow.spec, flow.version, flow.job = event.spec, event.version, event.job
    flow.steps = compile_steps(event.spec, has_session=bool(event.job and event.job.session))
    flow.source, flow.directory, flow.logins = event.source, event.directory, event.logins
    flow.removed, flow.last_spec, flow.defined_at = None, None, state.at
    for account in state.accounts.values():  # the edit may have changed what it had trouble with
        account.flows = tuple(it for it in account.flows if it.partition(" ")[0] != flow.id)
    flow.defined_in = (*flow.defined_in, state.seq)[-DEFINITIONS_KEPT:]
    if event.job:
        state.jobs.add(flow.id)
        state.has_had_jobs = True
    for leader in {on.after for on in event.spec.on if on.after}:
        state.followers.setdefault(leader, []).append(flow.id)


def _broken(state: State, flow: FlowState, event: e.Broken) -> None:
    flow.error, flow.source, flow.removed = event.error, event.source, None


def _trigger_failed(state: State, flow: FlowState, event: e.TriggerFailed) -> None:
    flow.trigger_error = event.error


def _removed(state: State, flow: FlowState, event: e.Removed) -> None:
    _unindex(state, flow)
    flow.removed = event.reason
    flow.error = flow.due = flow.fires = flow.redeliver_at = flow.hold = None
    if event.reason != "expired":  # a clock set back can undo an expiry
        if flow.spec and flow.spec.is_agent:
            flow.last_spec = flow.spec
        flow.spec, flow.steps = None, ()
    if flow.job:
        state.removed_jobs[flow.id] = flow.wakeup = None


def _archived(state: State, flow: FlowState, event: e.Archived) -> None:
    assert not flow.slots
    _unindex(state, flow)
    del state.flows[flow.id]


def _unindex(state: State, flow: FlowState) -> None:
    state.jobs.discard(flow.id)
    state.removed_jobs.pop(flow.id, None)
    for on in flow.spec.on if flow.spec else ():
        if on.after and flow.id in state.followers.get(on.after, ()):
            state.followers[on.after].remove(flow.id)


def _rebased(state: State, flow: FlowState, event: e.Rebased) -> None:
    if flow.mark < state.at:
        _add_unsettled(flow, Unsettled(just_after(flow.mark), state.at))
    else:
        flow.unsettled = tuple(span for span in flow.unsettled if span.first <= state.at)
        for span in flow.unsettled:
            span.last = min(span.last, state.at)
    flow.mark, flow.spent, flow.last_wall, flow.last_due = state.at, event.spent, event.wall, None


def _planned(state: State, flow: FlowState, event: e.Planned) -> None:
    flow.due, flow.fires = event.due, event.fires or event.due


def _missed(state: State, flow: FlowState, event: e.Missed) -> None:
    schedule = flow.spec.schedule if flow.spec and event.count > 1 else None
    zone = state.zone_of(schedule).name if schedule else None
    _add_unsettled(flow, Unsettled(event.due, event.last, event.count, schedule, zone))
    flow.mark = flow.last_due = event.last


def _voided(state: State, flow: FlowState, event: e.Voided) -> None:
    for span in flow.unsettled:
        if span.count and span.first == event.due:
            span.count = event.kept
    flow.once_done = tuple(due for due in flow.once_done if due != event.due)


def _add_unsettled(flow: FlowState, span: Unsettled) -> None:
    """Only the longest are kept: forgetting one can delay a slot, and can never repeat one."""
    unsettled = [*flow.unsettled, span]
    if len(unsettled) > SPANS_KEPT:
        unsettled.remove(min(unsettled[:-1], key=lambda each: each.last - each.first))
    flow.unsettled = tuple(unsettled)


def _opened(state: State, flow: FlowState, event: e.Opened) -> None:
    state.slots_opened += 1
    state.tickets += 1
    state.open_flows.add(flow.id)
    ticket = flow.slot(event.replaces).ticket if event.replaces else state.tickets
    slot = Slot(
        event.slot,
        event.trigger,
        event.due,
        ticket,
        event.expires,
        event.durable,
        event.force,
        event.payload,
        event.prompt,
        event.is_trial,
    )
    flow.slots.append(slot)
    if event.item is not None:
        fold_items.opened(flow, slot, event.item, event.item_version)
    elif event.skips_backlog:
        slot.skips_backlog = True
    elif event.trigger == "schedule":
        if event.durable:
            flow.once_done += (event.due,)
        else:
            flow.mark = flow.last_due = event.due
    elif event.trigger == "wakeup":
        flow.wakeup = None


def _held(state: State, flow: FlowState, event: e.Held) -> None:
    slot = flow.slot(event.slot)
    slot.held, slot.detail, slot.until = event.reason, event.detail, event.until
    slot.evidence = event.evidence
    if not flow.hold and event.reason not in HARMLESS_HOLDS:
        flow.hold = Hold(state.at)
    if event.reason == "preflight_error":
        slot.gate_errors += 1
        flow.gate_errors, flow.gate_error = flow.gate_errors + 1, event.detail
    elif event.reason == "not_ready":
        slot.not_ready += 1
        flow.gate_errors, flow.gate_error = 0, None
    elif event.reason in ("pr_checks", "delivery"):
        slot.delivery.tries += 1


def _held_long(state: State, flow: FlowState, event: e.HeldLong) -> None:
    assert flow.hold is not None
    flow.hold.causes += (event.cause,)
    flow.hold.reason, flow.hold.detail = event.reason, event.detail


def _hold_over(state: State, flow: FlowState, event: e.HoldOver) -> None:
    flow.hold = None


def _sent_back(state: State, flow: FlowState, event: e.SentBack) -> None:
    flow.slot(event.slot).ticket = state.tickets = state.tickets + 1


def _step_started(state: State, flow: FlowState, event: e.StepStarted) -> None:
    slot = flow.slot(event.slot)
    if is_launch := slot.state in ("waiting", "retrying"):
        if event.fallback or slot.fallback:
            slot.fallback, slot.fallback_reason = event.fallback, event.fallback_reason
        slot.plan = fold_work.plan_for(flow, slot)
        if slot.cursor_was_moved and slot.state == "waiting":
            slot.cursor_was_moved = False
    else:
        is_launch = STATE_AT[slot.step.kind] == "at_gate"
    slot.position = slot.plan.position_of(event.kind, event.index)
    slot.state, slot.process = STATE_AT[event.kind], Process(event.step, state.at, event.into)
    slot.steps_started += 1
    slot.events = event.events
    if slot.held is not None:
        slot.held = slot.detail = slot.until = slot.evidence = None
    reserve(state, flow, slot)
    if event.kind == "run":
        slot.first_run = event.step if slot.round == 1 else slot.first_run
        slot.changes_since = slot.changes_since or state.at
    elif event.kind == "push":
        slot.delivery.parent = event.change
    if slot.state == "running" and is_launch:
        slot.attempts += 1
        slot.started = slot.started or state.at
        if flow.gate_errors:
            flow.gate_errors, flow.gate_error = 0, None
        flow.last_run, flow.last_run_id = state.at, slot.id
    elif slot.position == 0:
        slot.cursor = None


def _step_ended(state: State, flow: FlowState, event: e.StepEnded) -> None:
    slot, verdict = flow.slot(event.slot), event.verdict
    # Without a worktree, another flow could change the work that is waiting.
    _release(state, slot, event.dest in BETWEEN_STEPS and not slot.plan.spec.context.worktree)
    slot.state = event.dest
    slot.cursor = slot.cursor if event.cursor is None else event.cursor
    slot.restarts = slot.restarts + 1 if event.never_started else 0
    # What checks and deliveries write is not the run's work, and a snapshot has seen the rest.
    if slot.step.kind not in ("setup", "run") and slot.changes_since and not event.never_started:
        slot.changes_since = state.at
    if not verdict:
        return
    slot.verdict, report = verdict, verdict.report
    if report:
        _note_service(state, flow, slot, report)
    if report and report.turns and slot.step.kind == "run":
        slot.usage = summed(slot.usage, report)
    if verdict.outcome == "succeeded":
        slot.interrupted = None
    elif not event.deferred:
        slot.failed_attempts, slot.interrupted = slot.failed_attempts + 1, None
        if slot.step.kind != "run":  # the agent has had its feedback, and now starts afresh
            slot.feedback = slot.failed_on = None
    elif report and report.tool_calls:
        slot.interrupted = report


def _note_service(state: State, flow: FlowState, slot: Slot, report: Report) -> None:
    flow.refused_at = state.at if report.cause in SERVICE_REASONS and not report.turns else 0.0
    if report.turns and not report.cause:
        state.worked_at[flow.account(slot.plan.spec.agent).key] = state.at


def reserve(state: State, flow: FlowState, slot: Slot) -> None:
    """Index what a slot holds for as long as it has a process."""
    spec = slot.plan.spec
    state.live[slot.id] = flow.id
    is_review = spec.verify and slot.step.agent
    is_agents = is_review or (spec.command is None and slot.state != "delivering")
    if is_agents and not (flow.reopens or slot.is_listing):  # the first may stand open for days
        state.agents_busy.add(slot.id)
    if spec.safety.lock and slot.lock:
        state.locks[slot.lock] = slot.id


def _release(state: State, slot: Slot, keeps_lock: bool = False) -> None:
    if slot.process:
        slot.process = None
        del state.live[slot.id]
        state.agents_busy.discard(slot.id)
    if (lock := slot.plan.spec.safety.lock) and not keeps_lock and state.locks.get(lock) == slot.id:
        del state.locks[lock]


def _kill_ordered(state: State, flow: FlowState, event: e.KillOrdered) -> None:
    if process := flow.slot(event.slot).process:
        process.stopping, process.killed_by = True, event.by


def _extended(state: State, flow: FlowState, event: e.Extended) -> None:
    if process := flow.slot(event.slot).process:
        process.extra_seconds = event.seconds


def _progressed(state: State, flow: FlowState, event: e.Progressed) -> None:
    if process := flow.slot(event.slot).process:
        process.progress = event.progress


def _change_nothing(state: State, flow: FlowState, event: e.FlowEvent) -> None:
    """It is for a person or a trigger to read."""


def _charged(state: State, flow: FlowState, event: e.Charged) -> None:
    slot = flow.slot(event.slot)
    slot.cost_usd = round((slot.cost_usd or 0.0) + event.usd, 6)
    if event.usd:
        _spend(state.spend, state.at, event.usd)
        _spend(flow.spend, state.at, event.usd)
        if payer := state.flows.get(event.payer or ""):
            _spend(payer.spend, state.at, event.usd)


def _spend(spend: Spend, at: float, usd: float) -> None:
    spend.append((at, usd))
    while spend[0][0] + DAY <= at:
        del spend[0]


def _ended(state: State, flow: FlowState, event: e.Ended) -> None:
    slot, verdict = flow.slot(event.slot), event.verdict
    if event.item is not None:
        fold_items.ended(flow, event)
    elif verdict.reason in NO_MORE_TO_DO and slot.process and slot.step.kind == "list":
        flow.listed_at = slot.process.began
    _release(state, slot)
    slot.state = "closed"
    flow.slots.remove(slot)
    if event.is_undelivered:
        flow.undelivered += (slot,)
        slot.changes_since = slot.changes_since if slot.step.kind == "snapshot" else state.at
    if not flow.slots:
        state.open_flows.discard(flow.id)
    flow.failures = event.failures
    if flow.failed_items and not flow.failures:
        flow.failed_items = ()
    if verdict.outcome == "skipped":
        if verdict.reason in NO_MORE_TO_DO:
            flow.gate_errors, flow.gate_error = 0, None
        elif verdict.reason == "preflight_error" and not slot.held:  # else it is counted already
            flow.gate_errors, flow.gate_error = flow.gate_errors + 1, verdict.detail
        return
    if not flow.first_success and verdict.outcome == "succeeded":
        flow.first_success = state.seq
    if verdict.outcome != "missed":
        flow.last_result, flow.last_reason = verdict.outcome, verdict.reason
        if report := verdict.report:
            _note_service(state, flow, slot, report)
            if report.turns and not flow.is_on_other_agent(slot):
                flow.conversation = report.conversation or flow.conversation
    elif event.trigger == "schedule" and not _stays_spent(flow, event):
        _add_unsettled(flow, Unsettled(event.due, event.due, 1))


def _stays_spent(flow: FlowState, missed: e.Ended) -> bool:
    """It was launched, or was at a gate when the clock was set back, so it cannot come again."""
    return bool(missed.attempts) or any(first <= missed.due <= last for first, last in flow.spent)


def _paused(state: State, flow: FlowState, event: e.Paused) -> None:
    since = flow.pause.since if flow.pause else state.at
    flow.pause = PauseState(event.reason, since, event.by, event.until, missing=event.missing)
    for item in flow.items.values():  # or nothing could stop the queue that `run --force` took
        item.force = False


def _resumed(state: State, flow: FlowState, event: e.Resumed) -> None:
    if pause := flow.pause:
        pause.ran_out = event.by is None
        pause.ended = pause.until if pause.ran_out else state.at
        flow.pause, flow.last_pause = None, pause
    if event.reset:
        flow.failures, flow.failed_items = 0, ()


def _queued(state: State, flow: FlowState, event: e.Queued) -> None:
    flow.queue.append(QueuedEvent(event.id, event.payload))


def _dequeued(state: State, flow: FlowState, event: e.Dequeued) -> None:
    done = set(event.events)
    flow.queue = [each for each in flow.queue if each.id not in done]
    flow.set_aside = tuple(each for each in flow.set_aside if each.id not in done)
    flow.redeliver_at = event.again


def _events_failed(state: State, flow: FlowState, event: e.EventsFailed) -> None:
    failed, flow.failed_event = set(event.events), event.events[0]
    for place, each in enumerate(flow.queue):
        if each.id in failed:
            flow.queue[place] = replace(each, attempts=each.attempts + 1, run=event.run)
    if event.set_aside:
        flow.set_aside += tuple(each for each in flow.queue if each.id in failed)
        flow.queue = [each for each in flow.queue if each.id not in failed]


def _item_retried(state: State, flow: FlowState, event: e.ItemRetried) -> None:
    if event.key in flow.items:
        fold_items.retried(flow, event.key)
        return
    [found] = (each for each in (*flow.queue, *flow.set_aside) if each.id == event.key)
    _forget_item(flow, event.key)
    flow.queue.insert(0, replace(found, attempts=0))
    flow.redeliver_at = None


def _item_dropped(state: State, flow: FlowState, event: e.ItemDropped) -> None:
    _forget_item(flow, event.key)


def _forget_item(flow: FlowState, key: str) -> None:
    flow.queue = [each for each in flow.queue if each.id != key]
    flow.set_aside = tuple(each for each in flow.set_aside if each.id != key)


def _followed_up(state: State, flow: FlowState, event: e.FollowedUp) -> None:
    flow.follow_ups = event.count


def _cursor_saved(state: State, flow: FlowState, event: e.CursorSaved) -> None:
    flow.cursor = event.cursor
    for slot in (*flow.slots, *flow.undelivered):
        slot.cursor_was_moved |= slot.is_busy and event.by is not None and event.by.run != slot.id


def _wakeup_set(state: State, flow: FlowState, event: e.WakeupSet) -> None:
    flow.wakeup = event.wakeup


APPLY: dict[type, Callable[[State, FlowState, Any], None]] = {
    e.Defined: _defined,
    e.Broken: _broken,
    e.TriggerFailed: _trigger_failed,
    e.Removed: _removed,
    e.Archived: _archived,
    e.Rebased: _rebased,
    e.Planned: _planned,
    e.Missed: _missed,
    e.Voided: _voided,
    e.Opened: _opened,
    e.Held: _held,
    e.HeldLong: _held_long,
    e.HoldOver: _hold_over,
    e.SentBack: _sent_back,
    e.StepStarted: _step_started,
    e.StepEnded: _step_ended,
    e.KillOrdered: _kill_ordered,
    e.Extended: _extended,
    e.Progressed: _progressed,
    e.Noted: _change_nothing,
    e.Charged: _charged,
    e.Ended: _ended,
    e.Paused: _paused,
    e.Resumed: _resumed,
    e.Queued: _queued,
    e.Dequeued: _dequeued,
    e.EventsFailed: _events_failed,
    e.ItemRetried: _item_retried,
    e.ItemDropped: _item_dropped,
    e.FollowedUp: _followed_up,
    e.FollowUpHeld: _change_nothing,
    e.CursorSaved: _cursor_saved,
    e.WakeupSet: _wakeup_set,
    **fold_work.APPLY,
    **fold_items.APPLY,
}
