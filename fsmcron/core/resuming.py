"""The actions that send a run to another step, or leave it to wait: rounds, approval, delivery."""

from msgspec.structs import replace

from fsmcron.core import alerts, budgets, delivery, holds
from fsmcron.core import events as e
from fsmcron.core.cause import Cause
from fsmcron.core.decision import Decision, backoff_seconds
from fsmcron.core.state import FlowState, Slot
from fsmcron.core.values import Feedback
from fsmcron.flow.plan import StepKind

FIRST_DELAY_SECONDS = 5.0
# Checks are looked at often while they are likely to end, and less often once they seem stuck.
POLL_SECONDS, STUCK_POLL_SECONDS, STUCK_AFTER_SECONDS = 60.0, 600.0, 3600.0


def restart(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    d.emit(e.StepEnded(flow.id, slot.id, dest=dest, never_started=True))
    _send_to(d, flow, slot, slot.step.kind, slot.step.index)


def next_round(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    if cause.reply:
        feedback, failed_on = Feedback("reply", f"{cause.by} replied", reply=cause.reply), None
    else:
        detail, step = cause.verdict.detail or "", slot.step
        feedback = Feedback("verify" if step.kind == "verify" else "pr_checks", detail, step.index)
        failed_on = slot.failure
        d.emit(e.StepEnded(flow.id, slot.id, dest=dest))
    d.emit(e.RoundBegan(flow.id, slot.id, feedback, failed_on, cause.by))
    _send_to(d, flow, slot, "run")


def review_later(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    """The reviewer's account holds it, or a daily budget does."""
    assert cause.exit and cause.exit.report
    d.emit(e.StepEnded(flow.id, slot.id, dest=dest))
    _send_to(d, flow, slot, "verify", slot.step.index)
    if (report := cause.exit.report).cause == budgets.HALTED:
        d.emit(e.Held(flow.id, slot.id, "budget", report.detail, d.now + budgets.HALT_SECONDS))


def queue_next(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    assert cause.step and cause.exit
    d.emit(e.StepEnded(flow.id, slot.id, cursor=cause.exit.cursor, dest=dest))
    holds.end(d, flow)
    _send_to(d, flow, slot, cause.step.kind, cause.step.index)


def try_later(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    assert cause.exit is not None
    reason, longest = "delivery", 900.0
    if slot.step.kind == "follow":
        is_stuck = d.now - slot.delivery.since > STUCK_AFTER_SECONDS
        reason, longest = "pr_checks", STUCK_POLL_SECONDS if is_stuck else POLL_SECONDS
    wait = backoff_seconds(slot.delivery.tries, FIRST_DELAY_SECONDS, longest)
    until = max(d.now + wait, cause.exit.retry_at or 0)
    d.emit(e.StepEnded(flow.id, slot.id, dest=dest))
    d.emit(e.Held(flow.id, slot.id, reason, cause.verdict.detail or "", until))
    wake_waiters(d, slot)


def check_again(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    d.emit(e.StepEnded(flow.id, slot.id, dest=dest))
    _send_to(d, flow, slot, "snapshot")


def ask(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    d.emit(e.StepEnded(flow.id, slot.id, cause.verdict, dest=dest))
    _park(d, flow, slot, "question", cause.verdict.detail or "")


def ask_approval(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    assert cause.step and cause.exit
    reasons, summary = delivery.reasons_to_ask(slot, cause.step), slot.delivery.change.summary
    d.emit(e.StepEnded(flow.id, slot.id, cursor=cause.exit.cursor, dest=dest))
    _park(d, flow, slot, "approval", "; ".join(filter(None, (*reasons, summary))))


def ask_if_sent(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    d.emit(e.StepEnded(flow.id, slot.id, dest=dest))
    detail = "the result of deliver.command was lost, so it may or may not have delivered"
    _park(d, flow, slot, "uncertain", detail)


def approve(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    """It goes on from a new snapshot, which tells whether the tree is still what was checked."""
    assert cause.by is not None
    may_merge = slot.held == "approval" and slot.step.kind == "follow"
    d.emit(e.Approved(flow.id, slot.id, slot.delivery.checked, cause.by, may_merge))
    _send_to(d, flow, slot, "snapshot")


def call_stuck(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    detail = f"round {slot.round} changed nothing, and again {cause.verdict.detail}"
    cause.verdict = replace(cause.verdict, reason="no_progress", detail=detail)


def call_undelivered(d: Decision, flow: FlowState, slot: Slot, cause: Cause, dest: str) -> None:
    cause.verdict = replace(cause.verdict, outcome="failed", reason="delivery")


def wake_waiters(d: Decision, slot: Slot) -> None:
    """Its process is over, so what it reserved may be free."""
    spec = slot.plan.spec
    if spec.is_agent or spec.safety.lock or slot.step.agent:
        d.wake_held("lock", "capacity")


def _send_to(d: Decision, flow: FlowState, slot: Slot, kind: StepKind, index: int = 0) -> None:
    wake_waiters(d, slot)
    d.emit(e.StepQueued(flow.id, slot.id, kind, index))
    d.wake(flow)


def _park(d: Decision, flow: FlowState, slot: Slot, reason: str, detail: str) -> None:
    seconds = slot.plan.spec.safety.park_seconds
    answer = slot.verdict.report.answer if slot.verdict and slot.verdict.report else None
    d.emit(e.Held(flow.id, slot.id, reason, detail, d.now + seconds if seconds else None, answer))
    holds.end(d, flow)
    alerts.waiting(d, flow, slot)
    wake_waiters(d, slot)
