"""What follows when a gate, a run or `verify` reports back."""

from fsmcron.core import accounts, alerts, health, obstacles, slots
from fsmcron.core.decision import Decision, backoff_seconds
from fsmcron.core.events import Charged, CursorSaved, Held, Progressed, StepEnded
from fsmcron.core.inputs import Exit, Observe
from fsmcron.core.state import FlowState, Slot, Step
from fsmcron.core.values import ACCOUNT_REASONS, Verdict
from fsmcron.core.verdicts import judge_gate, judge_run, judge_verify

GATE_RETRY_SECONDS = (60, 300, 900)


def on_exit(d: Decision, exit: Exit) -> None:
    """An exit that is reported twice, by a daemon and by `run --wait`, counts once."""
    if exit.flow is None:
        health.on_exit(d, exit)
    elif live := _live(d, exit.flow, exit.step):
        flow, slot, step = live
        d.wake(flow)
        if step.kind == "gate":
            _gate_ended(d, flow, slot, step, exit)
        elif step.kind == "run":
            _run_ended(d, flow, slot, step, exit)
        else:
            assert slot.verdict is not None
            verdict = judge_verify(slot.verdict, exit)
            if step.killed_by and verdict.outcome != "succeeded":
                verdict = _killed(step, verdict)
            _attempt_ended(d, flow, slot, step, verdict, exit)


def on_observe(d: Decision, seen: Observe) -> None:
    if live := _live(d, seen.flow, seen.step):
        flow, slot, step = live
        if (was := step.progress) != seen.progress:
            d.emit(Progressed(flow.id, slot.id, seen.progress))
            alerts.progressed(d, flow, slot, was, seen.progress)
            if seen.progress.answered and not was.answered:
                accounts.on_answer(d, step)


def _live(d: Decision, flow_id: str, step_id: str) -> tuple[FlowState, Slot, Step] | None:
    flow = d.state.flows.get(flow_id)
    if flow and (slot := flow.busy_slot) and slot.step and slot.step.id == step_id:
        return flow, slot, slot.step
    return None


def _gate_ended(d: Decision, flow: FlowState, slot: Slot, step: Step, exit: Exit) -> None:
    gates = step.spec.gates
    answer, sentence = judge_gate(gates[step.index], exit)
    detail = f"preflight {step.index + 1} {sentence}" if len(gates) > 1 else f"preflight {sentence}"
    evidence = "\n".join(filter(None, (exit.output, exit.stderr))) or None
    # A gate that was stopped gave no answer, and one since edited gave a stale one. One that is
    # lost, as in a reboot, is asked again at once the first time, and is an error after that.
    is_first_loss = exit.lost and slot.steps <= len(gates)
    void = step.stopping or is_first_loss or flow.version != slot.version
    errors_left = slot.trigger != "manual" and slot.gate_errors < len(GATE_RETRY_SECONDS)
    if step.killed_by:
        slots.close(d, flow, slot, _killed(step))
    elif not void and (
        answer == "preflight" or (answer == "preflight_error" and not (errors_left or slot.durable))
    ):
        slots.close(d, flow, slot, Verdict("skipped", answer, detail, evidence=evidence))
    elif not void and answer == "pass" and _may_go_on(d, flow, slot):
        d.emit(StepEnded(flow.id, slot.id, cursor=exit.cursor))
        if step.index + 1 < len(gates):
            slots.start_step(d, flow, slot, "gate", slot.events, step.index + 1)
        else:
            slots.start_step(d, flow, slot, "run", slot.events)
    else:
        d.emit(StepEnded(flow.id, slot.id))
        slots.wake_waiters(d, step)
        if not void and answer != "pass":
            _ask_again_later(d, flow, slot, answer, detail, evidence)


def _may_go_on(d: Decision, flow: FlowState, slot: Slot) -> bool:
    if d.offline and slot.trigger != "manual":
        return False
    return not obstacles.obstacle_after_gate(d, flow, slot)


def _ask_again_later(
    d: Decision, flow: FlowState, slot: Slot, answer: str, detail: str, evidence: str | None
) -> None:
    if answer == "not_ready":
        wait = backoff_seconds(slot.not_ready)
    else:
        wait = GATE_RETRY_SECONDS[min(slot.gate_errors, len(GATE_RETRY_SECONDS) - 1)]
    d.emit(Held(flow.id, slot.id, answer, detail, d.now + wait, evidence))
    if answer == "not_ready":
        alerts.gates_work(d, flow)
    else:
        alerts.gate_failed(d, flow)


def _run_ended(d: Decision, flow: FlowState, slot: Slot, step: Step, exit: Exit) -> None:
    if report := exit.report:
        if report.cost_usd is not None:
            payer = flow.job.payer if flow.job else None
            d.emit(Charged(flow.id, slot.id, report.cost_usd, payer))
        accounts.on_report(d, step, report)
    verdict = judge_run(step.spec, exit, step.extra_seconds)
    unverified = verdict.outcome == "succeeded" and step.spec.verify
    # A kill that came after the run had ended by itself does not rewrite its result.
    if step.killed_by and (exit.stopped == "kill" or unverified):
        slots.close(d, flow, slot, _killed(step, verdict), exit.ended)
    elif unverified:
        d.emit(StepEnded(flow.id, slot.id, verdict))
        slots.start_step(d, flow, slot, "verify", slot.events)
    else:
        _attempt_ended(d, flow, slot, step, verdict, exit)


def _attempt_ended(
    d: Decision, flow: FlowState, slot: Slot, step: Step, verdict: Verdict, exit: Exit
) -> None:
    if verdict.outcome == "succeeded":
        cursor = slot.cursor if exit.cursor is None else exit.cursor
        if cursor is not None and cursor != flow.cursor:
            d.emit(CursorSaved(flow.id, cursor))
    elif verdict.outcome == "failed" and not step.killed_by:
        accounts_fault = verdict.reason in ACCOUNT_REASONS
        did_work = bool(verdict.report and verdict.report.tool_calls)
        if accounts_fault and slot.trigger == "manual":
            pass
        elif accounts_fault and not did_work:
            _go_back(d, flow, slot, step, verdict, deferred=True)
            return
        elif slot.failed_attempts < step.spec.safety.retries:
            wait = backoff_seconds(slot.failed_attempts)
            _go_back(d, flow, slot, step, verdict, deferred=False)
            detail = f"attempt {slot.failed_attempts}: {verdict.detail}"
            d.emit(Held(flow.id, slot.id, "retry", detail, d.now + wait, verdict.evidence))
            return
    slots.close(d, flow, slot, verdict, exit.ended)


def _go_back(
    d: Decision, flow: FlowState, slot: Slot, step: Step, verdict: Verdict, *, deferred: bool
) -> None:
    d.emit(StepEnded(flow.id, slot.id, verdict, deferred=deferred))
    d.move(flow, "retry")
    slots.wake_waiters(d, step)


def _killed(step: Step, verdict: Verdict | None = None) -> Verdict:
    report = verdict.report if verdict else None
    return Verdict("killed", "killed", f"killed by {step.killed_by}", report=report)
