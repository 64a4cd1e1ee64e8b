"""Did it work? The first rule that finds a failure decides.

1. The process.  2. The agent's own report.  3. `verify`, which outranks the rest.
4. The agent's last tool call was refused.  5. A failure pattern.
"""

from msgspec import structs

from fsmcron.core.inputs import Exit
from fsmcron.core.values import ACCOUNT_REASONS, Report, Verdict
from fsmcron.flow.plan import Plan, Step
from fsmcron.keeper.evidence import ASK, NOTHING, PASS

NOT_YET = 75  # EX_TEMPFAIL
CANNOT_RUN = (126, 127)  # from a shell
NOT_PREPARED = 125  # from our own wrappers, as from `env` and `git bisect`


def process_failure(exit: Exit, timeout_seconds: float | None) -> Verdict | None:
    """Rule 1, for any kind of step."""
    if exit.lost:
        return Verdict("lost", "lost", exit.lost, 1)
    if exit.spawn_error:
        reason, detail = "spawn", f"could not start: {exit.spawn_error}"
    elif exit.stopped == "timeout":
        reason, detail = "timeout", f"still running after {timeout_seconds or 0:.10g} s"
    elif exit.signal is not None:
        reason, detail = "signal", f"was ended by signal {exit.signal}"
    elif exit.code:
        reason, detail = "exit", f"exited with status {exit.code}"
    elif exit.bad_cursor:
        reason, detail = "cursor", exit.bad_cursor
    elif exit.bad_output:
        reason, detail = "output", exit.bad_output
    else:
        return None
    code = None if exit.stopped else exit.code
    return Verdict("failed", reason, detail, 1, exit.stderr or exit.output or None, code)


def judge_run(plan: Plan, step: Step, exit: Exit, extra_seconds: float) -> Verdict:
    """A success here is provisional if the flow has `verify`."""
    limit = step.timeout_seconds
    failure = process_failure(exit, limit and limit + extra_seconds)
    if step.agent:
        failure = _agent_failure(exit, exit.report or Report(), failure)
    if not failure and exit.report and (line := exit.report.gave_up):
        failure = Verdict("failed", "pattern", f"it declared failure: {line}", 2, line, exit.code)
    name, _, words = ((exit.report.marker if exit.report else exit.marker) or "").partition(":")
    if not failure and not plan.spec.verify and name != ASK:
        failure = _failure_in_answer(exit)
    if failure:
        return structs.replace(failure, report=exit.report)
    reason = {ASK: "question", NOTHING: "nothing"}.get(name)
    detail = reason and (words.strip() or ("it found nothing to do" if name == NOTHING else "?"))
    return Verdict("succeeded", reason, detail, exit_code=exit.code, report=exit.report)


def judge_setup(step: Step, exit: Exit) -> Verdict:
    if not (failure := process_failure(exit, step.timeout_seconds)):
        return Verdict("succeeded")
    detail = _quoting(f"setup: {failure.detail}", _last_line(failure))
    return structs.replace(failure, reason="lost" if exit.lost else "setup", detail=detail)


def judge_check(plan: Plan, step: Step, run: Verdict, exit: Exit) -> tuple[Verdict, bool]:
    """Rule 3. The flag is set if the check ran and found fault, so that more work could help."""
    name = f"verify {step.index + 1}" if plan.count("verify") > 1 else "verify"
    failure = process_failure(exit, step.timeout_seconds)
    if step.agent:
        failure, is_fixable = _review_failure(exit, exit.report or Report(), failure)
    else:
        has_run = not (exit.lost or exit.spawn_error or exit.code in (NOT_PREPARED, *CANNOT_RUN))
        is_fixable = has_run and not exit.denial
    if not failure:
        return run, False
    reason = failure.reason if failure.reason in ("lost", "budget", "max_turns") else "verify"
    detail = _quoting(f"{name}: {failure.detail}", "" if step.agent else _last_line(failure))
    verdict = Verdict(
        failure.outcome, reason, detail, 3, failure.evidence, run.exit_code, run.report
    )
    return verdict, is_fixable


def step_failure(step: Step, reason: str, failure: Verdict, run: Verdict) -> Verdict:
    """Of a step after the `run`. One of fsmcron's own says what went wrong in its last line."""
    said = _last_line(failure)
    if step.command:
        detail = _quoting(f"deliver.command: {failure.detail}", said)
    else:
        detail = said if failure.exit_code and said else f"{step.kind}: {failure.detail}"
    return Verdict("failed", reason, detail, None, failure.evidence, run.exit_code, run.report)


def judge_gate(gate: Step, exit: Exit) -> tuple[str, str]:
    """`pass`, `preflight` (nothing to do), `not_ready` or `preflight_error`, and a sentence."""
    failure = process_failure(exit, gate.timeout_seconds)
    if not failure:
        if exit.matched is not None:
            return "preflight", f"printed {gate.skip_when!r}, which is its skip_when"
        return "pass", "passed"
    said = _last_line(failure)
    if gate.kind != "gate" and failure.exit_code and said:
        return "not_ready" if failure.exit_code == NOT_YET else "preflight_error", said
    if failure.exit_code == NOT_YET:
        return "not_ready", _quoting(f"exited with status {NOT_YET}, for not yet", said)
    is_silent_no = failure.exit_code == 1 and gate.skip_when is None and not exit.stderr
    if gate.kind == "gate" and is_silent_no:
        return "preflight", _quoting("exited with status 1, for nothing to do", said)
    return "preflight_error", _quoting(failure.detail or "", said)


def _last_line(failure: Verdict) -> str:
    lines = (failure.evidence or "").strip().splitlines()
    return lines[-1] if lines else ""


def _quoting(detail: str, said: str) -> str:
    return f"{detail}: {said}" if said else detail


def _agent_failure(exit: Exit, report: Report, process: Verdict | None) -> Verdict | None:
    """Rule 2. It names the cause of a failed process where it can."""
    if exit.lost or (exit.stopped == "timeout" and report.cause not in ACCOUNT_REASONS):
        return process
    code = process.exit_code if process else exit.code
    if report.cause == "spawn":
        return Verdict("failed", "spawn", f"could not start: {report.detail}", 1)
    if report.cause:
        return Verdict("failed", report.cause, report.detail, 2, report.answer or None, code)
    if not process and not report.finished:
        detail = "the agent ended without a final result"
        return Verdict("failed", "agent_error", detail, 2, report.detail or None, code)
    if process and report.detail:
        detail = f"{process.detail}: {report.detail}"
        return structs.replace(process, detail=detail, evidence=report.detail)
    return process


def _review_failure(
    exit: Exit, report: Report, process: Verdict | None
) -> tuple[Verdict | None, bool]:
    if failure := _agent_failure(exit, report, process):
        return structs.replace(failure, detail=f"the reviewer failed: {failure.detail}"), False
    evidence = report.answer or None
    if report.gave_up:
        detail = f"the reviewer says {report.gave_up}"
        return Verdict("failed", detail=detail, evidence=evidence), True
    if (report.marker or "").partition(":")[0] != PASS:
        return Verdict("failed", detail="the reviewer gave no verdict", evidence=evidence), False
    return None, False


def _failure_in_answer(exit: Exit) -> Verdict | None:
    if exit.report and exit.report.denied:
        evidence = exit.report.answer or None
        return Verdict("failed", "tool_denied", exit.report.denied, 4, evidence, exit.code)
    if exit.matched is not None:
        detail = f"a failure pattern matched: {exit.matched}"
        return Verdict("failed", "pattern", detail, 5, exit.matched, exit.code)
    return None
