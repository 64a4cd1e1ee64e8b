"""Which queued events a run takes, and what becomes of them when it ends.

They go together. After a failure those are offered singly, with backoff, so that one bad event is
found and set aside, and the rest go on.
"""

from fsmcron.base.errors import UserError
from fsmcron.core import alerts
from fsmcron.core.decision import Decision, backoff_seconds
from fsmcron.core.events import DeliveryDropped, Dequeued, Ended, EventsFailed
from fsmcron.core.state import FlowState, Slot
from fsmcron.core.values import ACCOUNT_REASONS, NO_MORE_TO_DO, Caller

MAX_ATTEMPTS = 3
NOT_EVENTS = ("schedule", "manual", "wakeup", "item")


def is_for_events(slot: Slot) -> bool:
    return slot.trigger not in NOT_EVENTS


def events_to_take(flow: FlowState, slot: Slot) -> tuple[str, ...]:
    """Any run takes events that are left over, but not from under a slot that waits for them."""
    if (
        slot.item
        or not flow.queue
        or (not is_for_events(slot) and any(map(is_for_events, flow.slots)))
    ):
        return ()
    worktree = flow.spec and flow.spec.worktree
    if (worktree and worktree.inherit) or any(event.attempts for event in flow.queue):
        return (flow.queue[0].id,)
    return tuple(event.id for event in flow.queue)


def has_failed_before(flow: FlowState, slot: Slot) -> bool:
    """One bad event counts once toward the breaker, however often it is tried."""
    return bool(slot.events) and slot.events[0] == flow.failed_event


def settle(d: Decision, flow: FlowState, slot: Slot, row: Ended) -> None:
    """The slot has closed. After a kill, its events wait for the next."""
    verdict, taken = row.verdict, set(slot.events)
    if row.is_undelivered:  # their work is done, and waits for `approve`
        d.emit(EventsFailed(flow.id, slot.id, slot.events, set_aside=True))
        d.emit(Dequeued(flow.id, again=d.now if flow.queue and not flow.removed else None))
    elif verdict.outcome == "succeeded" or verdict.reason in (*NO_MORE_TO_DO, "rejected"):
        is_left = any(event.id not in taken for event in flow.queue)
        is_left = is_left and not any(map(is_for_events, flow.slots))
        d.emit(Dequeued(flow.id, slot.events, d.now if is_left and not flow.removed else None))
    elif verdict.outcome != "killed" and not flow.removed:
        attempts = next((each.attempts for each in flow.queue if each.id == slot.events[0]), 0)
        if verdict.reason not in ACCOUNT_REASONS:
            is_last = len(slot.events) == 1 and attempts + 1 >= MAX_ATTEMPTS
            d.emit(EventsFailed(flow.id, slot.id, slot.events, is_last))
            if is_last:
                alerts.set_aside(d, flow, flow.set_aside[-1], verdict)
                attempts = 0
        wait = backoff_seconds(max(attempts, flow.failures - 1))
        d.emit(Dequeued(flow.id, again=d.now + wait if flow.queue else None))


def check_idle(flow: FlowState, key: str) -> None:
    """For a person's request about one event."""
    if all(event.id != key for event in (*flow.queue, *flow.set_aside)):
        raise UserError(f"{flow.id} has no item {key!r}; fsmcron items {flow.id} lists them")
    for slot in flow.slots:
        if slot.is_busy and key in slot.events:
            raise UserError(f"run {slot.id} has {key} now; fsmcron kill {flow.id} ends it")


def drop_undelivered(d: Decision, flow: FlowState, key: str, by: Caller) -> None:
    """The event is to be worked on afresh or not at all, so its earlier work must not be sent."""
    for slot in flow.undelivered:
        if key in slot.events:
            d.emit(DeliveryDropped(flow.id, slot.id, by))
