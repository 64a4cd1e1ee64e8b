"""Which step of a plan comes next: the first that the run has a need of."""

from collections.abc import Iterable

from fsmcron.core.state import Slot
from fsmcron.core.values import Verdict
from fsmcron.flow.plan import Step


def first_step(slot: Slot, steps: Iterable[Step]) -> Step:
    """Of an attempt. One that follows another has passed the gates already."""
    is_retry = slot.state == "retrying"
    meets_gates = not slot.item and (slot.is_trial or not slot.force)
    for step in steps:
        if step.kind == "run" or (step.kind == "setup" and not slot.first_run):
            return step
        is_own = step.kind == "access" or (step.kind == "list" and not slot.item)
        if not is_retry and (is_own or (step.kind == "gate" and meets_gates)):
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
    return verdict.reason == "nothing" and _is_unchanged(slot)


def _is_unchanged(slot: Slot) -> bool:
    """Since the base, or since the commit that an earlier run of its item delivered."""
    delivery = slot.delivery
    if delivery.pull_request:
        return delivery.change.id == delivery.start
    return delivery.change.files == 0


def _is_needed(slot: Slot, step: Step, verdict: Verdict) -> bool:
    spec, delivery = slot.plan.spec, slot.delivery
    match step.kind:
        case "gate" | "list" | "access" | "run":
            return True
        case "setup":
            return not slot.first_run
        case "snapshot":
            is_compared = spec.verify and (spec.safety.rounds > 1 or spec.reviewers)
            # A flow that follows may start from this tree after the item's next run has changed it.
            is_shared = slot.item and slot.item.version is not None and spec.context.worktree
            return bool(spec.deliver or is_compared or is_shared or verdict.reason == "nothing")
        case "verify":
            return delivery.checked != delivery.change.id
        case "push":
            return not _is_unchanged(slot)
        case "follow" | "merge":
            is_open = delivery.pull_request is not None and delivery.pull_request.state == "open"
            return is_open and not _is_unchanged(slot)
        case "send":
            return not is_nothing(slot, verdict)
