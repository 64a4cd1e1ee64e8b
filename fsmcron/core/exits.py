"""A step reports back: judge it, and give the slot's table the facts."""

from collections.abc import Callable

from fsmcron.core import accounts, alerts, health, obstacles, slots
from fsmcron.core.actions import GATE_RETRY_SECONDS, Cause
from fsmcron.core.decision import Decision
from fsmcron.core.events import Charged, Progressed
from fsmcron.core.inputs import Exit, Observe
from fsmcron.core.state import FlowState, Process, Slot
from fsmcron.core.values import ACCOUNT_REASONS, Verdict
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
                payer = flow.job.payer if flow.job else None
                d.emit(Charged(flow.id, slot.id, report.cost_usd, payer))
            if slot.step.agent:
                accounts.on_report(d, slot.step.agent, process.began, report)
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
                accounts.on_answer(d, slot.step.agent, process.began)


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
    return Verdict("skipped", answer, detail, evidence=evidence), {
        "was_cancelled": process.stopping,
        "was_edited": flow.version != slot.plan.version,
        "is_first_loss": bool(exit.lost) and slot.steps_started <= gates,
        "has_no_work": answer == "preflight",
        "is_not_ready": answer == "not_ready",
        "has_failed": answer == "preflight_error",
        "has_tries": slot.durable or (not is_manual and slot.gate_errors < len(GATE_RETRY_SECONDS)),
        "is_obstructed": (d.offline and not is_manual)
        or obstacles.obstacle_after_gate(d, flow, slot) is not None,
    }


def _run(
    d: Decision, flow: FlowState, slot: Slot, process: Process, exit: Exit
) -> tuple[Verdict, Facts]:
    verdict = judge_run(slot.plan, slot.step, exit, process.extra_seconds)
    return verdict, _attempt(slot, verdict) | {
        "was_stopped": exit.stopped == "kill",
        "account_failed": verdict.reason in ACCOUNT_REASONS,
        "did_work": bool(verdict.report and verdict.report.tool_calls),
        "is_manual": slot.trigger == "manual",
        "is_retry": slot.failed_attempts > 0,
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
        "has_tries": slot.failed_attempts < slot.plan.spec.safety.retries,
    }


_JUDGES: dict[
    StepKind, Callable[[Decision, FlowState, Slot, Process, Exit], tuple[Verdict, Facts]]
] = {"gate": _gate, "run": _run, "verify": _verify}
