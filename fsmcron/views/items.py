"""A flow's items and queued events, and how each one stands."""

import os
from collections.abc import Iterable
from typing import Any

from fsmcron.core.state import FlowState, Item
from fsmcron.log.item_index import Settled, item_index
from fsmcron.log.reader import Log
from fsmcron.views.history import find_run
from fsmcron.views.status import item_state


def items(flow: FlowState, finished: Iterable[Settled] = ()) -> list[dict[str, Any]]:
    """Those that are `finished`, then those that are not, and last the events."""
    rows = [
        _row(it.key, it.version, "done", it.attempts, it.past.run if it.past else None, "item")
        for it in finished
        if it.key not in flow.items
    ]
    for key, item in flow.items.items():
        listed = item.listed
        run = item.slot if item.slot and flow.slot(item.slot).attempts else None
        run = run or (listed.past.run if listed.past else None)
        rows.append(_row(key, listed.version, item_state(flow, item), item.attempts, run, "item"))
    runs = {id: slot for slot in flow.slots if slot.is_busy for id in slot.events}
    for event in (*flow.queue, *flow.set_aside):
        slot = runs.get(event.id)
        state = "set_aside" if event in flow.set_aside else "queued"
        state = state if not slot else "waiting" if slot.state == "parked" else "running"
        run = slot.id if slot else event.run
        rows.append(_row(event.id, None, state, event.attempts, run, event.payload.kind))
    return rows


def why_queued(flow: FlowState, item: Item) -> tuple[str, str]:
    """A reason and a detail, for one whose newest version has no slot."""
    if item.slot:
        return "overlap", f"it waits for run {item.slot}, which has an earlier version"
    if item.is_set_aside:
        return "set_aside", "it is set aside"
    if flow.removed:
        return "removed", "the flow was removed"
    if flow.error:
        return "invalid", flow.error
    if flow.pause and not item.force:
        return "paused", "the flow is paused"
    if item.listed.key in flow.backoffs:
        return "backoff", "its last run failed, and it waits before the next"
    for slot in flow.slots:
        if slot.item and slot.state == "waiting" and slot.held:
            return slot.held, slot.detail or ""
    if any(slot.item and slot.state != "parked" for slot in flow.slots):
        return "parallel", "it waits for its turn"
    return "down", "the daemon is not running"


def is_open(flow: FlowState, key: str) -> bool:
    return key in flow.items or any(it.id == key for it in (*flow.queue, *flow.set_aside))


def key_meant(log: Log, flow: FlowState, name: str) -> str:
    """A person may name an item by one of its runs, and a directory by a path that leads to it."""
    if is_open(flow, name) or not flow.listed_at:
        return name
    with item_index(log, flow.id) as index:
        if index.last(name):
            return name
    if (row := find_run(log, name)) and row.flow == flow.id and row.item is not None:
        return row.item
    path = os.path.abspath(os.path.expanduser(name))
    is_listed = flow.spec and not flow.spec.items and path in flow.spec.context.directories
    return path if is_listed else name


def _row(
    key: str, version: str | None, state: str, attempts: int, run: str | None, trigger: str
) -> dict[str, Any]:
    return {
        "key": key,
        "version": version,
        "state": state,
        "attempts": attempts,
        "run": run,
        "trigger": trigger,
    }
