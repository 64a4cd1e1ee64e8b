"""What the rows of the slot's table do: their actions, and entering a step or `closed`."""

from collections.abc import Callable

from msgspec.structs import replace

from fsmcron.core import (
    accounts,
    alerts,
    budgets,
    fallback,
    holds,
    inbox,
    items,
    pull_requests,
    queue,
    resuming,
    rights,
)
from fsmcron.core import events as e
from fsmcron.core.cause import Cause
from fsmcron.core.decision import Decision, backoff_seconds
from fsmcron.core.quota import QUOTA
from fsmcron.core.state import STATE_AT, FlowState, Slot
from fsmcron.core.values import (
    ACCOUNT_REASONS,
    NO_MORE_TO_DO,
    Report,
    Verdict,
    Wakeup,
    summed,
    with_counts,
)
from fsmcron.flow.plan import Step

GATE_RETRY_SECONDS = (60, 300, 900)
UNDELIVERED_KEPT = 100


def start_step(d: Decision, flow: FlowState, slot: Slot, step: Step, *, begins: bool) -> None:
    """If an attempt `begins`, it is under the flow's latest plan. Otherwise it keeps its own."""
    spec, version, chosen, reason = slot.plan.spec, slot.plan.version, None, None
    if begins:
        assert flow.spec is not None
        d.move(flow, "due", is_forced=slot.force)
        if flow.spec.fallback and (chosen := fallback.choose(d, flow, slot)[0]):
            reason = fallback.reason_for(d, flow, slot, flow.spec)
        spec, version = flow.spec.on_fallback(chosen), flow.version
    events = slot.events if slot.is_busy else queue.events_to_take(flow, slot)
    state, into = STATE_AT[step.kind], None
    is_work = state != "at_gate" and step.kind != "follow"
    if is_work and flow.state != "running" and not d.move(flow, "launch"):
        raise AssertionError(f"a flow that is {flow.state} cannot launch")
    if state == "running":
        if slot.item and not slot.attempts:
            items.go_on_from_past(d, flow, slot)
        alerts.run_started(d, flow)
        if flow.hold and not accounts.troubled(d, flow, spec):  # or else this run is only a probe
            holds.end(d, flow)
    if step.agent and step.kind == "verify":
        accounts.on_launch(d, flow, spec.reviewer(spec.checks[step.index]))
    elif step.agent:
        accounts.on_launch(d, flow, spec)
        into = rights.conversation_to_join(d.state, flow) if slot.round == 1 else None
    d.emit(
        e.StepStarted(
            flow.id,
            slot.id,
            f"{slot.id}.{slot.steps_started + 1}",
            step.kind,
            version,
            step.index,
            events,
            into,
            change=slot.delivery.change.id if state == "delivering" else None,
            fallback=chosen,
            fallback_reason=reason,
        )
    )


def close(d: Decision, flow: FlowState, slot: Slot, cause: Cause) -> e.Ended | None:
    """Account for the slot, once and for all. Returns its row if the flow succeeded or failed."""
    verdict, was_busy = _with_usage(slot, cause.verdict), slot.is_busy
    ran = slot.state not in ("waiting", "at_gate")
    counts = _counts_toward_breaker(flow, slot, verdict)
    failures = 0 if verdict.outcome == "succeeded" else flow.failures + counts
    ended = ((cause.exit and cause.exit.ended) or d.now) if ran else None
    row = _row_of(flow, slot, verdict, ended, failures)
    d.emit(row)
    if len(flow.undelivered) > UNDELIVERED_KEPT:
        d.emit(e.DeliveryDropped(flow.id, flow.undelivered[0].id))
    inbox.slot_ended(d, flow, row)
    # A listing that works says nothing of what holds its items.
    is_clear = verdict.reason in (*NO_MORE_TO_DO, "killed")
    if flow.hold and (ran or (is_clear and not _has_items_to_run(flow, slot))):
        holds.end(d, flow)
    if verdict.reason == "removed" and slot.trigger == "wakeup" and not (flow.job or flow.wakeup):
        words = slot.payload.text if slot.payload else None  # its file may be back in a moment
        d.emit(e.WakeupSet(flow.id, Wakeup(slot.due, prompt=words)))
    d.wake(flow)
    if was_busy:
        resuming.wake_waiters(d, slot)
    # A held slot's claim on the queue lapsed when it was held: another may have served it since.
    if slot.events and was_busy:
        queue.settle(d, flow, slot, row)
    alerts.slot_ended(d, flow, slot, row)
    if slot.item:
        items.settle(d, flow, slot, row)
    if not (ran and d.move(flow, "succeed" if verdict.outcome == "succeeded" else "fail")):
        return None
    if counts:
        _check_breaker(d, flow)
    has_begun = flow.busy_slot is not None
    d.move(flow, "settle", is_at_work=flow.is_at_work, has_begun=has_begun)
    return row


def _counts_toward_breaker(flow: FlowState, slot: Slot, verdict: Verdict) -> bool:
    if verdict.outcome not in ("failed", "lost") or verdict.reason in (*ACCOUNT_REASONS, QUOTA):
        return False
    return not queue.has_failed_before(flow, slot) and items.counts_as_failure(flow, slot)


def _has_items_to_run(flow: FlowState, closed: Slot) -> bool:
    """With a slot or without, since a listing may have just replaced those that had one."""
    own = closed.item.key if closed.item else None
    return any(
        key != own and not item.is_set_aside and key not in flow.backoffs
        for key, item in flow.items.items()
    )


def _row_of(
    flow: FlowState, slot: Slot, verdict: Verdict, ended: float | None, failures: int
) -> e.Ended:
    """One that never ran has not `ended`."""
    pull_request, item, agent = slot.delivery.pull_request, slot.item, slot.agent
    was_asking = slot.state == "parked" and slot.delivery.checked is not None
    is_unanswered = was_asking and verdict.reason == "needs_person"
    return e.Ended(
        flow.id,
        slot.id,
        slot.trigger,
        slot.due,
        verdict,
        started=None if ended is None else slot.started,
        ended=ended,
        attempts=slot.attempts,
        # A refusal costs 0, which says nothing of a fallback that reports no cost.
        cost_usd=(slot.cost_usd or None) if slot.fallback else slot.cost_usd,
        version=slot.version,
        failures=failures,
        rounds=slot.round if slot.first_run or ended is None else 0,
        pull_request=pull_request.url if pull_request else None,
        is_undelivered=verdict.reason == "delivery" or is_unanswered,
        item=item.key if item else None,
        item_version=item.version if item else None,
        place=slot.past.place if slot.past else None,
        agent=agent,
        fallback_reason=slot.fallback_reason if agent else None,
    )


def _hold(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    reason, detail = cause.verdict.reason or "", cause.verdict.detail or ""
    if (slot.held, slot.until) != (reason, cause.until):
        d.emit(e.Held(flow.id, slot.id, reason, detail, cause.until))
        if reason == "budget":
            alerts.over_budget(d, flow, detail)


def _stop(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    assert slot.process is not None
    d.emit(e.KillOrdered(flow.id, slot.id, slot.process.id, cause.by))


def _extend(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    assert slot.process and cause.by
    seconds = slot.process.extra_seconds + cause.seconds
    d.emit(e.Extended(flow.id, slot.id, slot.process.id, seconds, cause.by))


def _keep_cursor(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    """A gate's offer waits for the run to succeed."""
    assert cause.exit is not None
    d.emit(e.StepEnded(flow.id, slot.id, cursor=cause.exit.cursor, dest=dest))


def _keep_verdict(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    d.emit(e.StepEnded(flow.id, slot.id, cause.verdict, dest=dest))


def _go_on(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    d.emit(e.StepEnded(flow.id, slot.id, dest=dest))


def _drop_answer(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    never_started = bool(cause.exit and cause.exit.never_started)
    d.emit(e.StepEnded(flow.id, slot.id, dest=dest, never_started=never_started))
    resuming.wake_waiters(d, slot)


def _ask_when_ready(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    _drop_answer(d, flow, slot, cause, dest)
    _delay(d, flow, slot, cause.verdict, backoff_seconds(slot.not_ready))
    alerts.gates_work(d, flow)


def _wait_for_room(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    _drop_answer(d, flow, slot, cause, dest)
    _delay(d, flow, slot, cause.verdict, pull_requests.ASK_AGAIN_SECONDS)


def _ask_after_error(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    _drop_answer(d, flow, slot, cause, dest)
    seconds = GATE_RETRY_SECONDS[min(slot.gate_errors, len(GATE_RETRY_SECONDS) - 1)]
    _delay(d, flow, slot, cause.verdict, seconds)
    alerts.gate_failed(d, flow)


def _retry(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    verdict, seconds = cause.verdict, backoff_seconds(slot.failed_attempts)
    d.emit(e.StepEnded(flow.id, slot.id, verdict, dest=dest))
    d.move(flow, "retry", is_at_work=flow.is_at_work)
    holds.end(d, flow)
    resuming.wake_waiters(d, slot)
    detail = f"attempt {slot.failed_attempts}: {verdict.detail}"
    d.emit(e.Held(flow.id, slot.id, "retry", detail, d.now + seconds, verdict.evidence))
    if slot.failed_attempts > 1 and d.now - (slot.started or d.now) >= holds.LONG_SECONDS:
        alerts.still_retrying(d, flow, slot, verdict)


def _defer(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    """It goes to the back of the line, so that flows take turns to try the account."""
    d.emit(e.StepEnded(flow.id, slot.id, cause.verdict, deferred=True, dest=dest))
    d.emit(e.SentBack(flow.id, slot.id))
    d.move(flow, "retry", is_at_work=flow.is_at_work)
    resuming.wake_waiters(d, slot)


def _interrupt(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    """It keeps its place in the line, and the cursor that it has offered so far."""
    assert cause.exit is not None
    d.emit(e.StepEnded(flow.id, slot.id, cause.verdict, cause.exit.cursor, True, dest))
    d.move(flow, "retry", is_at_work=flow.is_at_work)
    holds.end(d, flow)
    resuming.wake_waiters(d, slot)


def _halt(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    _interrupt(d, flow, slot, cause, dest)
    _delay(d, flow, slot, replace(cause.verdict, reason="budget"), budgets.HALT_SECONDS)


def save_cursor(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    offered = cause.exit.cursor if cause.exit else None
    cursor = slot.cursor if offered is None else offered
    if cursor is not None and cursor != flow.cursor and not slot.cursor_was_moved:
        d.emit(e.CursorSaved(flow.id, cursor))
        # This run began from their cursor, so it has done their work again.
        for other in flow.undelivered:
            if other.cursor is not None:
                d.emit(e.DeliveryDropped(flow.id, other.id))


def _call_killed(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    assert slot.process is not None
    detail = f"killed by {slot.process.killed_by}"
    cause.verdict = Verdict("killed", "killed", detail, report=cause.verdict.report)


def _call_failed(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    assert slot.verdict is not None
    cause.verdict = slot.verdict


ACTIONS: dict[str, Callable[[Decision, FlowState, Slot, Cause, str], None]] = {
    "hold": _hold,
    "stop": _stop,
    "extend": _extend,
    "keep_cursor": _keep_cursor,
    "keep_verdict": _keep_verdict,
    "drop_answer": _drop_answer,
    "ask_when_ready": _ask_when_ready,
    "ask_after_error": _ask_after_error,
    "retry": _retry,
    "defer": _defer,
    "interrupt": _interrupt,
    "halt": _halt,
    "save_cursor": save_cursor,
    "go_on": _go_on,
    "wait_for_room": _wait_for_room,
    "restart": resuming.restart,
    "next_round": resuming.next_round,
    "review_later": resuming.review_later,
    "queue_next": resuming.queue_next,
    "try_later": resuming.try_later,
    "check_again": resuming.check_again,
    "ask": resuming.ask,
    "ask_approval": resuming.ask_approval,
    "ask_if_sent": resuming.ask_if_sent,
    "approve": resuming.approve,
    "call_stuck": resuming.call_stuck,
    "call_undelivered": resuming.call_undelivered,
    "call_killed": _call_killed,
    "call_failed": _call_failed,
}


def _delay(d: Decision, flow: FlowState, slot: Slot, why: Verdict, seconds: float) -> None:
    until = d.now + seconds
    d.emit(e.Held(flow.id, slot.id, why.reason or "", why.detail or "", until, why.evidence))


def _with_usage(slot: Slot, verdict: Verdict) -> Verdict:
    """A run's row has the turns and tokens of all of its attempts."""
    if not slot.usage:
        return verdict
    if slot.process and slot.step.kind == "run":
        return replace(verdict, report=summed(slot.usage, verdict.report or Report()))
    report = verdict.report if slot.process else None
    return replace(verdict, report=with_counts(report, slot.usage) if report else slot.usage)


def _check_breaker(d: Decision, flow: FlowState) -> None:
    limit = flow.spec.safety.max_failures if flow.spec else False
    # A pause that will run out must not bring back a flow that has tripped meanwhile.
    if (
        limit
        and flow.failures >= limit
        and (not flow.pause or flow.pause.reason == "all" or flow.pause.until)
    ):
        d.emit(e.Paused(flow.id, "circuit_breaker"))
        alerts.breaker_tripped(d, flow)
