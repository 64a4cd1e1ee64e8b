"""Each version of each item has one fate. Here items are taken from a listing, and settled.

Only those that are queued, at work or set aside are in the state. A listing's own process looks up
the rest, in an index of the log, and tells the core only what differs.
"""

from operator import attrgetter
from typing import Literal

from msgspec.structs import replace

from fsmcron.core import alerts
from fsmcron.core import events as e
from fsmcron.core.decision import Decision, backoff_seconds
from fsmcron.core.quota import QUOTA
from fsmcron.core.state import FlowState, Item, Slot
from fsmcron.core.values import SERVICE_REASONS, Listed, Past, PullRequestStatus, Verdict

# A version that the first listing after a delivery finds, and soon, may be that delivery's echo.
ECHO_SECONDS = 2 * 3600.0
ECHOES_TO_SET_ASIDE = 5
FEEDING_ITSELF = (
    "five versions in a row came straight after its own delivery, so it is feeding itself"
)
UNLISTED = "the flow was edited, and no longer lists it"

Fate = Literal["withdrawn", "superseded", "dropped"]

# A paused flow's whole queue is asked this at each slot, so it is not a Python function.
_is_forced = attrgetter("force")


def queue(d: Decision, flow: FlowState, listed: Listed, *, came_during_run: bool = False) -> None:
    """For an item that is not in the state."""
    if past := listed.past:
        since = past.delivered_at or 0.0
        is_next = came_during_run or (flow.listed_at <= since and d.now - since < ECHO_SECONDS)
        is_echo = since and is_next and listed.payload.kind != "directory"
        listed = replace(listed, past=replace(past, echoes=past.echoes + 1 if is_echo else 0))
    d.emit(e.ItemQueued(flow.id, listed))
    if listed.past and listed.past.echoes >= ECHOES_TO_SET_ASIDE:
        d.emit(e.ItemFailed(flow.id, listed.key, 0, replace(listed.past, delivered_at=None)))
        alerts.item_set_aside(d, flow, listed.key, FEEDING_ITSELF)


def go_on_from_past(
    d: Decision, flow: FlowState, slot: Slot, seen: tuple[PullRequestStatus, ...] = ()
) -> None:
    """Once it is known whether its pull request is still open. If not, it starts afresh."""
    past = slot.item and slot.item.past
    if not past or slot.past or (past.pull_request and past.pull_request not in flow.pull_requests):
        return
    heads = (status.head for status in seen if status.url == past.pull_request and status.head)
    options = flow.spec.pull_request if flow.spec else None
    would_merge = options is not None and options.until == "merged"
    has_moved = next(heads, past.parent) != past.parent
    d.emit(e.ItemContinued(flow.id, slot.id, past, must_ask=would_merge and has_moved))


def counts_as_failure(flow: FlowState, slot: Slot) -> bool:
    """One bad item counts once toward the breaker, however often it is tried or changed."""
    return not slot.item or slot.item.key not in flow.failed_items


def settle(d: Decision, flow: FlowState, slot: Slot, row: e.Ended) -> None:
    """The item's slot has closed. If that was skipped, the item is still queued, or withdrawn."""
    verdict, item = row.verdict, flow.items.get(row.item or "")
    if not item or verdict.outcome == "skipped":
        return
    key, attempts, past = item.listed.key, item.attempts + 1, _past_of(d, slot, row, item)
    if past and past.failures:
        attempts = max(attempts, past.failures)
    newer, options = item.newer, (flow.spec or slot.plan.spec).item_options
    if verdict.outcome == "succeeded" or verdict.reason == "rejected":
        fate: Literal["done", "rejected"] = "rejected" if verdict.reason == "rejected" else "done"
        d.emit(e.ItemSettled(flow.id, key, fate, item.listed.version, attempts, past))
    elif newer:
        drop_undelivered(d, flow, key)
        d.emit(e.ItemSettled(flow.id, key, "superseded", item.listed.version, attempts, past))
    elif attempts < options.max_attempts and not _needs_person(row):
        d.emit(e.ItemFailed(flow.id, key, attempts, past, d.now + backoff_seconds(item.attempts)))
    else:
        d.emit(e.ItemFailed(flow.id, key, attempts, past))
        was_told = past and past.failures > options.max_attempts
        if verdict.outcome != "killed" and not (row.is_undelivered or was_told):
            alerts.item_set_aside(d, flow, key, _failed(attempts, verdict), slot.id)
    if newer:
        queue(d, flow, replace(newer, past=past), came_during_run=True)


def give_up(d: Decision, flow: FlowState, item: Item, fate: Fate) -> None:
    """Settle the version that is to be worked on, once it has no slot."""
    listed = item.listed
    drop_undelivered(d, flow, listed.key)
    d.emit(e.ItemSettled(flow.id, listed.key, fate, listed.version, item.attempts, listed.past))
    d.wake(flow)


def is_unlisted(flow: FlowState, listed: Listed) -> bool:
    """After an edit, no listing could give it, and the flow's definition has no place for it."""
    if not (spec := flow.spec):
        return False
    if listed.payload.kind == "directory":
        return not (spec.has_items and listed.key in spec.context.directories) or bool(spec.items)
    return not spec.items


def drop_undelivered(d: Decision, flow: FlowState, key: str) -> None:
    """The item is to be worked on again or not at all, so its earlier work must not be sent."""
    for slot in flow.undelivered:
        if slot.item and slot.item.key == key:
            d.emit(e.DeliveryDropped(flow.id, slot.id))


def next_to_open(d: Decision, flow: FlowState) -> Item | None:
    """The first in the queue, if fewer than `items.parallel` have a slot that is under way."""
    if not flow.spec or flow.removed:
        return None
    if flow.pause and not any(map(_is_forced, flow.items.values())):
        return None
    slots = [slot for slot in flow.slots if slot.item]
    # These have a slot for as long as they wait, so that is no place.
    if sum(not _is_waiting(flow, slot) for slot in slots) >= flow.spec.item_options.parallel:
        return None
    is_full = any(slot.held == "max_open" for slot in slots)
    for key, item in flow.items.items():
        if item.slot or item.is_set_aside or key in flow.backoffs:
            continue
        if (d.offline and not item.is_attended) or (flow.pause and not item.force):
            continue
        past = item.listed.past
        if not is_full or item.force or (past and past.pull_request in flow.pull_requests):
            return item
    return None


def _is_waiting(flow: FlowState, slot: Slot) -> bool:
    if slot.process:
        return slot.step.kind == "follow"
    if slot.is_busy and slot.held in (QUOTA, *SERVICE_REASONS):  # the next may have another agent
        return bool(flow.spec and flow.spec.fallback)
    return slot.state == "parked" or slot.held in ("pr_checks", "delivery", "retry", "max_open")


def _needs_person(row: e.Ended) -> bool:
    """Another run would undo a person's kill, or do again what only they can finish."""
    return row.is_undelivered or row.verdict.reason in ("killed", "needs_person")


def _failed(attempts: int, verdict: Verdict) -> str:
    times = "once" if attempts == 1 else f"{attempts} times"
    return f"it failed {times}, last with: {verdict.detail}"


def _past_of(d: Decision, slot: Slot, row: e.Ended, item: Item) -> Past | None:
    earlier, report = item.listed.past, row.verdict.report
    if not row.attempts:
        return earlier
    is_done = row.verdict.outcome == "succeeded"
    # After a failure, it goes back to the last conversation that ended well.
    kept = slot.past.conversation if slot.past else None
    is_shared = is_done and not d.state.flows[row.flow].is_on_other_agent(slot)
    conversation = report.conversation if is_shared and report and report.turns else None
    was_delivered = is_done and slot.step.kind in ("push", "follow", "merge", "send")
    is_failing_directory = item.listed.payload.kind == "directory" and not is_done
    return Past(
        place=slot.place,
        run=slot.id,
        conversation=conversation or kept,
        pull_request=row.pull_request,
        parent=slot.delivery.parent,
        is_done=is_done,
        delivered_at=d.now if was_delivered else None,
        echoes=earlier.echoes if earlier else 0,
        failures=(earlier.failures if earlier else 0) + 1 if is_failing_directory else 0,
    )
