"""A flow's items and queued events, and how each one stands."""

from collections.abc import Iterable
from typing import Any

from fsmcron.core.state import FlowState, Item
from fsmcron.log.item_index import Settled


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
        rows.append(_row(key, listed.version, state_of(flow, item), item.attempts, run, "item"))
    runs = {id: slot for slot in flow.slots if slot.is_busy for id in slot.events}
    for event in (*flow.queue, *flow.set_aside):
        slot = runs.get(event.id)
        state = "set_aside" if event in flow.set_aside else "queued"
        state = state if not slot else "waiting" if slot.state == "parked" else "running"
        run = slot.id if slot else event.run
        rows.append(_row(event.id, None, state, event.attempts, run, event.payload.kind))
    return rows


def state_of(flow: FlowState, item: Item) -> str:
    """One that is `waiting` has begun, and has no work to do until a person or GitHub answers."""
    if not item.slot:
        return "set_aside" if item.is_set_aside else "queued"
    slot = flow.slot(item.slot)
    return "running" if slot.is_at_work else "waiting" if slot.attempts else "queued"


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
