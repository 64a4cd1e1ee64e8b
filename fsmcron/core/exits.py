"""A step reports back: judge it, and give the slot's table the facts."""

from collections.abc import Callable

from msgspec.structs import replace

from fsmcron.core import (
    accounts,
    alerts,
    budgets,
    delivery,
    fallback,
    health,
    holds,
    items,
    listing,
    obstacles,
    pull_requests,
    queue,
    quota,
    slots,
)
from fsmcron.core.actions import GATE_RETRY_SECONDS
from fsmcron.core.cause import Cause
from fsmcron.core.decision import Decision
from fsmcron.core.events import Charged, Progressed, Reviewed, Snapshotted
from fsmcron.core.inputs import Exit, Observe
from fsmcron.core.next_step import next_step
from fsmcron.core.state import STATE_AT, FlowState, Process, Slot
from fsmcron.core.values import ACCOUNT_REASONS, Change, Listing, Verdict
from fsmcron.core.verdicts import (
    judge_check,
    judge_gate,
    judge_run,
    judge_setup,
    process_failure,
    step_failure,
)
from fsmcron.flow.plan import Step, StepKind

Facts = dict[str, bool]
# A step that keeps failing to start, as when no process can be made, is lost after all.
RESTARTS = 3


def on_exit(d: Decision, exit: Exit) -> None:
    """An exit that is reported twice, by a daemon and by `run --wait`, counts once."""
    if exit.flow is None:
        health.on_exit(d, exit)
    elif live := _live(d, exit.step):
        flow, slot, process = live
        d.wake(flow)
        if report := exit.report:
            if report.cost_usd is not None:
                d.emit(Charged(flow.id, slot.id, report.cost_usd, budgets.payer_of(flow)))
            if slot.step.agent or slot.step.kind == "setup":
                accounts.on_report(d, flow, slot.step_spec, process.began, report)
            if report.quota:
                read_at = min(exit.ended or d.now, d.now)
                accounts.on_reading(d, flow, slot.step_spec.agent, report.quota, read_at)
        verdict, facts = _JUDGES[slot.step.kind](d, flow, slot, process, exit)
        cause = Cause(verdict, exit=exit)
        if slot.state == "at_gate" or verdict.outcome == "succeeded":
            cause.step = next_step(slot, verdict)
        if step := cause.step:
            facts["has_more"] = True
            facts[f"next_is_{STATE_AT[step.kind]}"] = not _is_held_reviewer(d, flow, slot, step)
            if STATE_AT[step.kind] == "delivering":
                delivery.note_checked(d, flow, slot)
                facts["needs_approval"] = bool(delivery.reasons_to_ask(slot, step))
        # A snapshot changes nothing that another would not, so one that was lost is taken again.
        if exit.never_started or (exit.lost and slot.step.kind == "snapshot"):
            facts["never_started"] = slot.restarts < RESTARTS
        slots.move(d, flow, slot, "exit", cause, was_killed=process.killed_by is not None, **facts)


def on_observe(d: Decision, seen: Observe) -> None:
    if live := _live(d, seen.step):
        flow, slot, process = live
        if (was := process.progress) != seen.progress:
            d.emit(Progressed(flow.id, slot.id, seen.progress))
            alerts.progressed(d, flow, slot, was, seen.progress)
            if slot.step.agent and seen.progress.answered and not was.answered:
                accounts.on_answer(d, flow, slot.step_spec, process.began)
                holds.end(d, flow)


def _is_held_reviewer(d: Decision, flow: FlowState, slot: Slot, step: Step) -> bool:
    if not step.agent or step.kind != "verify" or slot.force:
        return False
    spec = slot.plan.spec
    return fallback.hold_on(d, flow, spec.reviewer(spec.checks[step.index])) is not None


def _live(d: Decision, step: str) -> tuple[FlowState, Slot, Process] | None:
    live = d.state.live_slot(step.partition(".")[0])
    return live if live and live[2].id == step else None


def _gate(
    d: Decision, flow: FlowState, slot: Slot, process: Process, exit: Exit
) -> tuple[Verdict, Facts]:
    answer, sentence = judge_gate(slot.step, exit)
    gates = slot.plan.count("gate")
    detail = f"preflight {slot.step.index + 1} {sentence}" if gates > 1 else f"preflight {sentence}"
    evidence = "\n".join(filter(None, (exit.output, exit.stderr))) or None
    is_manual, is_full = slot.trigger == "manual", False
    if slot.step.kind == "list":
        detail = f"items: {sentence}"
    elif slot.step.kind == "access":
        detail = f"deliver.pull_request: {sentence}"
        pull_requests.note_closed(d, flow, exit.pull_requests)
        if answer == "pass":
            items.go_on_from_past(d, flow, slot, exit.pull_requests)
        if answer == "pass" and (full := pull_requests.why_full(flow, slot)):
            answer, detail, is_full = "max_open", full, True
    # An event can be what its gate fails on, as when its payload is gone, and must not block it.
    has_tries = slot.gate_errors < len(GATE_RETRY_SECONDS) and not (
        slot.events and exit.spawn_error
    )
    return Verdict("skipped", answer, detail, evidence=evidence), {
        "was_cancelled": process.stopping,
        "was_edited": flow.version != slot.plan.version,
        "is_first_loss": bool(exit.lost) and slot.steps_started <= slot.position + 1,
        "has_no_work": answer == "preflight",
        "is_not_ready": answer == "not_ready",
        "has_failed": answer == "preflight_error",
        "has_tries": (has_tries and not is_manual)
        or (slot.durable and not queue.is_for_events(slot)),
        "is_full": is_full,
        "is_durable": slot.durable,
        "is_obstructed": (d.offline and not slot.is_attended)
        or obstacles.obstacle_after_gate(d, flow, slot) is not None,
    }


def _list(
    d: Decision, flow: FlowState, slot: Slot, process: Process, exit: Exit
) -> tuple[Verdict, Facts]:
    verdict, facts = _gate(d, flow, slot, process, exit)
    is_wanted = not (facts["was_cancelled"] or facts["was_edited"])
    if verdict.reason == "pass" and is_wanted:
        verdict, left = listing.take(d, flow, slot, exit.listing or Listing())
        return verdict, {"has_listed": True, "has_left": left > 0}
    return verdict, facts


def _setup(
    d: Decision, flow: FlowState, slot: Slot, process: Process, exit: Exit
) -> tuple[Verdict, Facts]:
    verdict = judge_setup(slot.step, exit)
    if report := exit.report:
        verdict = Verdict("failed", report.cause, report.detail, 2, report=report)
    return verdict, _attempt(slot, verdict) | {
        "was_stopped": exit.stopped == "kill",
        "account_failed": verdict.reason in ACCOUNT_REASONS,
        "is_manual": slot.trigger == "manual",
        "is_retry": bool(slot.failed_attempts),
    }


def _run(
    d: Decision, flow: FlowState, slot: Slot, process: Process, exit: Exit
) -> tuple[Verdict, Facts]:
    verdict = judge_run(slot.plan, slot.step, exit, process.extra_seconds)
    did_work = bool(verdict.report and verdict.report.tool_calls)
    # In a later round there is work to lose, whatever this one has done.
    is_cut = verdict.reason in (ACCOUNT_REASONS if slot.round > 1 else ("usage_limit", "auth"))
    is_cut = verdict.reason == quota.QUOTA or (is_cut and (did_work or slot.round > 1))
    is_interrupted = is_cut and not _is_spent(slot, verdict)
    is_manual = slot.trigger == "manual" and not slot.interrupted
    if not (slot.step.agent or exit.output) and alerts.sends_answers(d, flow):
        verdict = replace(verdict, is_silent=True)
    has_asked = verdict.reason == "question"
    return verdict, _attempt(slot, verdict) | {
        "has_asked": has_asked,
        "has_more": has_asked,
        "was_stopped": exit.stopped == "kill",
        "was_interrupted": is_interrupted,
        "was_halted": verdict.reason == budgets.HALTED and not _is_spent(slot, verdict),
        "account_failed": verdict.reason in ACCOUNT_REASONS,
        "did_work": did_work,
        "is_manual": is_manual and (did_work or not fallback.has_another(d, flow, slot)),
        "is_retry": bool(slot.failed_attempts or slot.interrupted),
    }


def _verify(
    d: Decision, flow: FlowState, slot: Slot, process: Process, exit: Exit
) -> tuple[Verdict, Facts]:
    verdict, is_fixable = judge_check(slot.plan, slot.step, delivery.success(slot), exit)
    cause = exit.report and exit.report.cause
    if exit.report and exit.report.turns:
        d.emit(Reviewed(flow.id, slot.id, exit.report))
    return verdict, _attempt(slot, verdict) | _rounds(slot, verdict) | {
        "is_fixable": is_fixable,
        "account_failed": cause in (*ACCOUNT_REASONS, budgets.HALTED, quota.QUOTA),
    }


def _snapshot(
    d: Decision, flow: FlowState, slot: Slot, process: Process, exit: Exit
) -> tuple[Verdict, Facts]:
    spec, was = slot.plan.spec, slot.delivery
    if failure := process_failure(exit, slot.step.timeout_seconds):
        reason = "delivery" if spec.deliver else "verify"
        return step_failure(slot.step, reason, failure, delivery.success(slot)), {}
    change = exit.change or Change()
    # Outside a worktree, much else writes to the directory, and it is enough to check it again.
    was_approved = was.approved is not None and bool(spec.context.worktree)
    would_merge = was.theirs is not None and slot.plan.count("merge") > 0
    must_ask = change.id != was.change.id and (was_approved or would_merge)
    d.emit(Snapshotted(flow.id, slot.id, change, must_ask))
    return delivery.success(slot), {"has_passed": True}


def _deliver(
    d: Decision, flow: FlowState, slot: Slot, process: Process, exit: Exit
) -> tuple[Verdict, Facts]:
    verdict, facts = delivery.judge(d, flow, slot, exit)
    patience = slot.plan.spec.safety.park_seconds
    return verdict, facts | _rounds(slot, verdict) | {
        "has_passed": verdict.outcome == "succeeded",
        "has_time": not patience or d.now - slot.delivery.since < patience,
    }


def _rounds(slot: Slot, verdict: Verdict) -> Facts:
    rounds = slot.plan.spec.safety.rounds + slot.replies
    return {
        "has_rounds": slot.round < rounds and not _is_spent(slot, verdict),
        "is_stuck": slot.failed_on is not None and slot.failed_on == slot.failure,
    }


def _attempt(slot: Slot, verdict: Verdict) -> Facts:
    return {
        "has_passed": verdict.outcome == "succeeded",
        "has_failed": verdict.outcome == "failed",
        "has_tries": slot.failed_attempts < slot.plan.spec.safety.retries
        and not _is_spent(slot, verdict),
    }


def _is_spent(slot: Slot, verdict: Verdict) -> bool:
    turns = verdict.report.turns if verdict.report and slot.step.kind == "run" else 0
    return verdict.reason in ("budget", "max_turns") or slot.is_spent(turns)


_JUDGES: dict[
    StepKind, Callable[[Decision, FlowState, Slot, Process, Exit], tuple[Verdict, Facts]]
] = {
    "gate": _gate,
    "list": _list,
    "access": _gate,
    "setup": _setup,
    "run": _run,
    "snapshot": _snapshot,
    "verify": _verify,
    **dict.fromkeys(("push", "follow", "merge", "send"), _deliver),
}
