"""Which step of a plan comes next: the first that the run has a need of."""

from collections.abc import Iterable

from fsmcron.core.state import Slot
from fsmcron.core.values import Verdict
from fsmcron.flow.plan import Step


def first_step(slot: Slot, steps: Iterable[Step]) -> Step:
    """Of an attempt. One that follows another has passed the gates already."""
    is_retry = slot.state == "retrying"
    for step in steps:
        if step.kind == "run" or (step.kind == "setup" and not slot.first_run):
            return step
        if not is_retry and (step.kind == "access" or (step.kind == "gate" and not slot.force)):
            return step
    raise AssertionError("a plan has a run")


def next_step(slot: Slot, verdict: Verdict) -> Step | None:
    """If the step that has ended has passed, and the run's `verdict` so far is this."""
    for step in slot.plan.steps[slot.position + 1 :]:
        if _is_needed(slot, step, verdict):
            return step
    return None


def is_nothing(slot: Slot, verdict: Verdict) -> bool:
    """It found nothing to do, and the tree bears that out."""
    delivery = slot.delivery
    return verdict.reason == "nothing" and delivery.change.files == 0 and not delivery.pull_request


def _is_needed(slot: Slot, step: Step, verdict: Verdict) -> bool:
    spec, delivery = slot.plan.spec, slot.delivery
    match step.kind:
        case "gate" | "access" | "run":
            return True
        case "setup":
            return not slot.first_run
        case "snapshot":
            is_compared = spec.verify and (spec.safety.rounds > 1 or spec.reviewers)
            return bool(spec.deliver or is_compared or verdict.reason == "nothing")
        case "verify":
            return delivery.checked != delivery.change.id
        case "push":
            return bool(delivery.change.files or delivery.pull_request)
        case "follow" | "merge":
            return delivery.pull_request is not None and delivery.pull_request.state == "open"
        case "send":
            return not is_nothing(slot, verdict)
