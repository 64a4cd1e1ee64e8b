"""What a run that waits for a person is waiting for, and what that person can type."""

from fsmcron.base.errors import UserError
from fsmcron.core.remedies import how_to_answer
from fsmcron.core.state import FlowState, Slot
from fsmcron.views.item_names import run_name

WAITS_FOR = {
    "approval": "waits for your approval",
    "question": "has a question",
    "uncertain": "may not have been delivered",
}


def parked_slots(flow: FlowState) -> list[Slot]:
    return [slot for slot in flow.slots if slot.state == "parked"]


def blocking_slots(flow: FlowState) -> list[Slot]:
    """Those that keep the flow's later slots from running until they are answered."""
    return [slot for slot in parked_slots(flow) if not slot.item]


def answerable(flow: FlowState, run: str | None) -> Slot | None:
    """The run, if it is open, or is over and can still be delivered."""
    return next((slot for slot in (*flow.slots, *flow.undelivered) if slot.id == run), None)


def waiting_run(flow: FlowState) -> str:
    """The one that a person answers by the flow's name alone. Raises UserError."""
    if len(runs := flow.waiting_runs) > 1:
        names = (run_name(slot) for run in runs if (slot := answerable(flow, run)))
        raise UserError(f"{flow.id} has several runs waiting; name one of {', '.join(names)}")
    return flow.run_meant()


def open_runs(flow: FlowState) -> list[str]:
    return [slot.id for slot in flow.slots if slot.attempts]


def latest_run(flow: FlowState) -> str | None:
    """The one at work, or else the last to start. Raises UserError if several are at work."""
    slot = flow.slot_meant(None) if flow.is_at_work else None
    return slot.id if slot else flow.last_run_id


def waits_for(slot: Slot) -> str | None:
    """Words that follow a run's name. None if it needs nobody."""
    if slot.state == "closed":
        return "was not delivered"
    return WAITS_FOR.get(slot.held or "") if slot.state == "parked" else None


def headline(flow: FlowState, slot: Slot) -> str:
    """A question's later lines are indented, so that none can pass for one of ours."""
    detail = f": {slot.detail}" if slot.detail and slot.state == "parked" else "."
    return f"Run {run_name(slot)} of {flow.id} {waits_for(slot)}{detail}".replace("\n", "\n    ")


def choices(slot: Slot) -> list[str]:
    """Of approve, reply and reject, those that the run would take now."""
    if slot.state == "closed" or slot.held in ("uncertain", "delivery"):
        return ["approve", "reject"]
    reply = [] if slot.is_spent() else ["reply"]
    if slot.held in ("question", "pr_checks"):
        return [*reply, "reject"]
    return ["approve", *reply, "reject"] if slot.held == "approval" else []


def ways_to_answer(slot: Slot) -> list[str]:
    if not waits_for(slot):
        return []
    if slot.state == "closed":
        return [*how_to_answer(None, slot.id), f"Or give it up: fsmcron reject {slot.id}"]
    change = slot.change_shown if slot.held == "approval" else None
    ways = how_to_answer(slot.held, slot.id, change)
    return [way for way in ways if not (slot.is_spent() and "fsmcron reply" in way)]


def refuse_if_waiting(flow: FlowState, run: str | None, fault: str) -> None:
    """For a command that has no meaning for such a run. `fault` follows the run's name."""
    if (slot := flow.slot_meant(run)) and (waits := waits_for(slot)):
        raise UserError("\n".join([f"run {slot.id} {fault}: it {waits}", *ways_to_answer(slot)]))
