"""Judge the steps that deliver, and say when a person must approve."""

from msgspec.structs import replace

from fsmcron.core import pull_requests
from fsmcron.core.decision import Decision
from fsmcron.core.events import Checked, PullRequestSeen
from fsmcron.core.inputs import Exit
from fsmcron.core.next_step import is_nothing
from fsmcron.core.state import FlowState, Slot
from fsmcron.core.values import PullRequestStatus, Verdict
from fsmcron.core.verdicts import NOT_YET, process_failure, step_failure
from fsmcron.flow.plan import Step

# A pull request has no checks for a while after a push, and may never have any.
NO_CHECKS_SECONDS = 600.0
NO_CHECKS = "GitHub ran no checks on its pull request within ten minutes"


def success(slot: Slot) -> Verdict:
    """The run's verdict, if nothing more goes wrong."""
    verdict, pull_request = slot.verdict, slot.delivery.pull_request
    assert verdict is not None
    if verdict.reason == "nothing" and not is_nothing(slot, verdict):
        verdict = replace(verdict, reason=None, detail=None)
    is_unchanged = slot.plan.spec.pull_request and slot.delivery.change.files == 0
    if is_unchanged and not (pull_request or verdict.detail):
        verdict = replace(verdict, detail="it changed nothing, so there is no pull request")
    if pull_request and pull_request.checks == "none":
        verdict = replace(verdict, warning=NO_CHECKS)
    return verdict


def note_checked(d: Decision, flow: FlowState, slot: Slot) -> None:
    if slot.delivery.checked != slot.delivery.change.id:
        d.emit(Checked(flow.id, slot.id, slot.delivery.change.id))


def reasons_to_ask(slot: Slot, step: Step) -> list[str]:
    """Why a person must approve before this step, which delivers."""
    delivery, deliver = slot.delivery, slot.plan.spec.deliver
    assert deliver is not None
    reasons: list[str] = []
    if delivery.approved != delivery.change.id:
        reasons += delivery.change.concerns
        if slot.is_trial:
            reasons.append("it is a trial")
        if deliver.approve and not reasons:
            reasons.append("deliver.approve is on")
    if delivery.must_ask:
        reasons.append("it has changed since it was checked")
    has_no_checks = delivery.pull_request and delivery.pull_request.checks == "none"
    if step.kind == "merge" and has_no_checks and not delivery.may_merge:
        reasons.append(f"{NO_CHECKS}, so it is not merged unasked")
    return reasons


def judge(d: Decision, flow: FlowState, slot: Slot, exit: Exit) -> tuple[Verdict, dict[str, bool]]:
    """The verdict is what the run comes to if it cannot go on."""
    is_command = slot.step.kind == "send"
    if failure := process_failure(exit, slot.step.timeout_seconds):
        was_cut = bool(exit.lost or exit.stopped or exit.signal)
        return step_failure(slot.step, "delivery", failure, success(slot)), {
            "is_uncertain": is_command and bool(exit.lost),
            "is_unfinished": exit.code == NOT_YET or (was_cut and not is_command),
        }
    if is_command:
        return success(slot), {}
    if not exit.pull_requests:
        return _ending(slot, "delivery", "GitHub's answer was lost"), {"is_unfinished": True}
    return _judge_pull_request(d, flow, slot, exit.pull_requests[0], exit)


def _judge_pull_request(
    d: Decision, flow: FlowState, slot: Slot, status: PullRequestStatus, exit: Exit
) -> tuple[Verdict, dict[str, bool]]:
    delivery, known = slot.delivery, slot.delivery.pull_request
    has_moved = status.state == "open" and status.head != delivery.change.id
    if slot.step.kind == "merge" and known and not has_moved:
        status = replace(status, checks=known.checks)
    pull_requests.note_opened(d, flow, slot, status)
    pull_requests.note_closed(d, flow, [status])
    if status != known or has_moved:
        d.emit(PullRequestSeen(flow.id, slot.id, status, has_moved))
    if status.state == "closed":
        detail = f"{status.url} was closed without being merged"
        return replace(_ending(slot, "rejected", detail), outcome="killed"), {"was_rejected": True}
    if has_moved:
        return _ending(slot, "delivery", "someone else has pushed"), {"has_moved": True}
    if slot.step.kind != "follow" or status.state == "merged":
        return success(slot), {}
    if status.checks == "red":
        failure = _ending(slot, "pr_checks", f"the checks of {status.url} failed")
        return replace(failure, evidence=exit.output or None), {"is_fixable": True}
    is_early = d.now - delivery.since < NO_CHECKS_SECONDS and not delivery.may_merge
    if status.checks == "pending" or (status.checks == "none" and is_early):
        detail = f"the checks of {status.url} have not finished"
        return _ending(slot, "needs_person", detail), {"is_unfinished": True}
    return success(slot), {}


def _ending(slot: Slot, reason: str, detail: str) -> Verdict:
    return replace(success(slot), outcome="failed", reason=reason, detail=detail, warning=None)
