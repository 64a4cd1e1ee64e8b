"""A person's answer to a run that waits: approve, reject or reply."""

from fsmcron.base.errors import UserError
from fsmcron.core import actions, listing, rights, slots
from fsmcron.core.cause import Cause
from fsmcron.core.decision import Decision
from fsmcron.core.events import DeliveryDropped, DeliveryRetried, Dequeued
from fsmcron.core.fold_work import plan_for
from fsmcron.core.inputs import Approve, Reject, Reply
from fsmcron.core.remedies import how_to_answer
from fsmcron.core.state import BETWEEN_STEPS, FlowState, Slot
from fsmcron.core.values import Verdict


def on_approve(d: Decision, request: Approve) -> None:
    flow, slot = _find(d, request, "approve")
    if request.change and not (slot.change_shown or "").startswith(request.change):
        raise UserError(f"run {slot.id} has another change now; see it with fsmcron diff {slot.id}")
    if slot.state == "closed":
        _reopen(d, flow, slot)
    facts = {"has_asked": slot.held == "question", "is_delayed": slot.held == "delivery"}
    if not slots.move(d, flow, slot, "approve", Cause(by=request.by), **facts):
        raise _refusal(slot, "does not wait for approval")


def on_reject(d: Decision, request: Reject) -> None:
    flow, slot = _find(d, request, "reject")
    if slot.state == "closed":
        d.emit(DeliveryDropped(flow.id, slot.id, request.by))
        if slot.item:
            listing.drop(d, flow, slot.item.key, request.by)
        if slot.events:
            d.emit(Dequeued(flow.id, slot.events, flow.redeliver_at))
        return
    if slot.state not in BETWEEN_STEPS:
        raise UserError(f"run {slot.id} is not waiting; to end it: fsmcron kill {slot.id}")
    cause = Cause(Verdict("killed", "rejected", f"rejected by {request.by}"), by=request.by)
    actions.save_cursor(d, flow, slot, cause, "closed")  # or a poller would ask the same again
    slots.move(d, flow, slot, "kill", cause)


def on_reply(d: Decision, request: Reply) -> None:
    flow, slot = _find(d, request, "reply to")
    if slot.is_spent():
        raise _refusal(
            slot, "has used all of its max_cost_usd or max_turns, so it cannot work again"
        )
    facts = {"is_uncertain": slot.held == "uncertain", "is_following": slot.held == "pr_checks"}
    if not slots.move(d, flow, slot, "reply", Cause(by=request.by, reply=request.text), **facts):
        raise _refusal(slot, "does not wait for a reply")


def _find(d: Decision, request: Approve | Reject | Reply, verb: str) -> tuple[FlowState, Slot]:
    rights.check_person(request.by, f"{verb} a run")
    flow = d.state.find(request.flow, past=True)
    for slot in (*flow.slots, *flow.undelivered):
        if slot.id == request.run:
            return flow, slot
    raise UserError(f"run {request.run} is over; fsmcron why {request.run} says how it ended")


def _reopen(d: Decision, flow: FlowState, slot: Slot) -> None:
    """An edit may be what has mended the delivery, so it counts if the work is where it looks."""
    if other := flow.overlapped_by(slot):
        raise UserError(f"run {other.id} of {flow.id} is not over; approve {slot.id} once it is")
    old, new = slot.plan.spec, flow.spec and plan_for(flow, slot).spec
    is_same_place = new and (bool(new.context.worktree), new.context.working_directory) == (
        bool(old.context.worktree),
        old.context.working_directory,
    )
    is_usable = new and new.deliver and is_same_place and new.has_items == bool(slot.item)
    version = flow.version if is_usable else slot.plan.version
    d.emit(DeliveryRetried(flow.id, slot.id, version))
    d.move(flow, "due", is_forced=True)


def _refusal(slot: Slot, what: str) -> UserError:
    if slot.state in ("parked", "closed"):
        reason = slot.held if slot.state == "parked" else None
        ways = (
            way
            for way in how_to_answer(reason, slot.id)
            if not slot.is_spent() or "reply" not in way
        )
        return UserError("\n".join([f"run {slot.id} {what}", *ways]))
    return UserError(f"run {slot.id} {what}; fsmcron why {slot.id} says what it is doing")
