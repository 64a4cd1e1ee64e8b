"""A step reports back: judge it, and give the slot's table the facts."""

from collections.abc import Callable
from math import inf

from fsmcron.core import accounts, alerts, budgets, health, holds, obstacles, queue, slots
from fsmcron.core.actions import GATE_RETRY_SECONDS, Cause
from fsmcron.core.decision import Decision
from fsmcron.core.events import Charged, Progressed
from fsmcron.core.inputs import Exit, Observe
from fsmcron.core.state import FlowState, Process, Slot
from fsmcron.core.values import ACCOUNT_REASONS, Report, Verdict, summed
from fsmcron.core.verdicts import judge_gate, judge_run, judge_verify
from fsmcron.flow.plan import StepKind

Facts = dict[str, bool]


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
            if slot.step.agent:
                accounts.on_report(d, flow, slot.plan.spec, process.began, report)
        verdict, facts = _JUDGES[slot.step.kind](d, flow, slot, process, exit)
        if following := slot.plan.steps[slot.position + 1 : slot.position + 2]:
            facts[f"{following[0].kind}_is_next"] = True
        was_killed = process.killed_by is not None
        slots.move(d, flow, slot, "exit", Cause(verdict, exit=exit), was_killed=was_killed, **facts)


def on_observe(d: Decision, seen: Observe) -> None:
    if live := _live(d, seen.step):
        flow, slot, process = live
        if (was := process.progress) != seen.progress:
            d.emit(Progressed(flow.id, slot.id, seen.progress))
            alerts.progressed(d, flow, slot, was, seen.progress)
            if slot.step.agent and seen.progress.answered and not was.answered:
                accounts.on_answer(d, flow, slot.plan.spec, process.began)
                holds.end(d, flow)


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
    is_manual = slot.trigger == "manual"
    # An event can be what its gate fails on, as when its payload is gone, and must not block it.
    has_tries = slot.gate_errors < len(GATE_RETRY_SECONDS) and not (
        slot.events and exit.spawn_error
    )
    return Verdict("skipped", answer, detail, evidence=evidence), {
        "was_cancelled": process.stopping,
        "was_edited": flow.version != slot.plan.version,
        "is_first_loss": bool(exit.lost) and slot.steps_started <= gates,
        "has_no_work": answer == "preflight",
        "is_not_ready": answer == "not_ready",
        "has_failed": answer == "preflight_error",
        "has_tries": (has_tries and not is_manual)
        or (slot.durable and not queue.is_for_events(slot)),
        "is_obstructed": (d.offline and not is_manual)
        or obstacles.obstacle_after_gate(d, flow, slot) is not None,
    }


def _run(
    d: Decision, flow: FlowState, slot: Slot, process: Process, exit: Exit
) -> tuple[Verdict, Facts]:
    verdict = judge_run(slot.plan, slot.step, exit, process.extra_seconds)
    did_work = bool(verdict.report and verdict.report.tool_calls)
    can_go_on = verdict.reason in ("usage_limit", "auth") and not _is_spent(slot, verdict)
    return verdict, _attempt(slot, verdict) | {
        "was_stopped": exit.stopped == "kill",
        "was_interrupted": did_work and can_go_on,
        "was_halted": verdict.reason == budgets.HALTED and not _is_spent(slot, verdict),
        "account_failed": verdict.reason in ACCOUNT_REASONS,
        "did_work": did_work,
        "is_manual": slot.trigger == "manual" and not slot.interrupted,
        "is_retry": bool(slot.failed_attempts or slot.interrupted),
    }


def _verify(
    d: Decision, flow: FlowState, slot: Slot, process: Process, exit: Exit
) -> tuple[Verdict, Facts]:
    assert slot.verdict is not None
    verdict = judge_verify(slot.step, slot.verdict, exit)
    return verdict, _attempt(slot, verdict)


def _attempt(slot: Slot, verdict: Verdict) -> Facts:
    return {
        "has_passed": verdict.outcome == "succeeded",
        "has_failed": verdict.outcome == "failed",
        "has_tries": slot.failed_attempts < slot.plan.spec.safety.retries
        and not _is_spent(slot, verdict),
    }


def _is_spent(slot: Slot, verdict: Verdict) -> bool:
    """`max_cost_usd` and `max_turns` bound the whole run, so one that reaches either is over."""
    safety, turns = slot.plan.spec.safety, summed(slot.usage, verdict.report or Report()).turns
    return (
        verdict.reason in ("budget", "max_turns")
        or (slot.cost_usd or 0) >= (safety.max_cost_usd or inf)
        or turns >= (safety.max_turns or inf)
    )


_JUDGES: dict[
    StepKind, Callable[[Decision, FlowState, Slot, Process, Exit], tuple[Verdict, Facts]]
] = {"gate": _gate, "run": _run, "verify": _verify}
