"""The part of the fold that concerns items."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from fsmcron.core import events as e
from fsmcron.core.state import FlowState, Item, Slot, State
from fsmcron.core.values import PullRequestStatus

FAILED_ITEMS_KEPT = 100


def opened(flow: FlowState, slot: Slot, key: str, version: str | None) -> None:
    """A version that waits for another has a slot only to be given its row."""
    item = flow.items[key]
    if item.newer and item.newer.version == version:
        slot.item = item.newer
    else:
        item.slot, slot.item, slot.was_asked_for = slot.id, item.listed, item.is_attended
        slot.is_trial = item.is_trial


def ended(flow: FlowState, event: e.Ended) -> None:
    """Before the flow's count of failures is brought up to date."""
    if (item := flow.items.get(event.item or "")) and item.slot == event.slot:
        item.slot = None
    if event.item is not None and event.failures > flow.failures:
        flow.failed_items = (*flow.failed_items, event.item)[-FAILED_ITEMS_KEPT:]


def retried(flow: FlowState, key: str) -> None:
    item, past = flow.items[key], flow.items[key].listed.past
    item.attempts, item.is_set_aside = 0, False
    item.listed = replace(item.listed, past=past and replace(past, echoes=0))
    flow.backoffs.pop(key, None)


def _queued(state: State, flow: FlowState, event: e.ItemQueued) -> None:
    if item := flow.items.get(event.item.key):
        item.newer = event.item
    else:
        flow.items[event.item.key] = Item(event.item)


def _hurried(state: State, flow: FlowState, event: e.ItemsHurried) -> None:
    is_trial = event.trial is not None
    for key, item in flow.items.items():
        if not item.is_set_aside and event.trial in (None, key):
            flow.backoffs.pop(key, None)
            item.is_attended, item.force = True, event.force
            item.is_trial |= is_trial
    for slot in flow.slots:
        if slot.item and event.trial in (None, slot.item.key):
            slot.was_asked_for, slot.force = True, slot.force or event.force
            slot.is_trial |= is_trial


def _left(state: State, flow: FlowState, event: e.ItemsLeft) -> None:
    for item in flow.items.values():
        item.is_attended = item.force = False
    for slot in flow.slots:
        slot.was_asked_for &= slot.is_busy


def _continued(state: State, flow: FlowState, event: e.ItemContinued) -> None:
    slot, past = flow.slot(event.slot), event.past
    slot.past, delivery = past, slot.delivery
    delivery.parent, delivery.must_ask = past.parent, event.must_ask
    delivery.start = past.parent if past.is_done else None
    if past.pull_request:
        delivery.pull_request = PullRequestStatus(past.pull_request, head=past.parent or "")


def _failed(state: State, flow: FlowState, event: e.ItemFailed) -> None:
    item = flow.items[event.key]
    item.attempts, item.listed = event.attempts, replace(item.listed, past=event.past)
    item.is_set_aside, item.is_attended, item.force = event.again is None, False, False
    item.slot = None
    if event.again is not None:
        flow.backoffs[event.key] = event.again


def _due(state: State, flow: FlowState, event: e.ItemDue) -> None:
    del flow.backoffs[event.key]


def _settled(state: State, flow: FlowState, event: e.ItemSettled) -> None:
    item = flow.items[event.key]
    if item.newer and item.newer.version == event.version:
        item.newer = None
    else:
        del flow.items[event.key]
        flow.backoffs.pop(event.key, None)


def _change_nothing(state: State, flow: FlowState, event: e.FlowEvent) -> None:
    """It is for the index of settled items to read."""


APPLY: dict[type, Callable[[State, FlowState, Any], None]] = {
    e.ItemQueued: _queued,
    e.ItemsHurried: _hurried,
    e.ItemsLeft: _left,
    e.ItemContinued: _continued,
    e.ItemFailed: _failed,
    e.ItemDue: _due,
    e.ItemSettled: _settled,
    e.ItemBacklogSkipped: _change_nothing,
    e.ItemForgotten: _change_nothing,
}
