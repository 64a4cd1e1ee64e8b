"""A flow's queued events, and how each one stands."""

from typing import Any

from fsmcron.core.state import FlowState


def items(flow: FlowState) -> list[dict[str, Any]]:
    """Those in the queue, in order, and then those that are set aside."""
    runs = {id: slot.id for slot in flow.slots if slot.is_busy for id in slot.events}
    states = [(each, "running" if each.id in runs else "queued") for each in flow.queue]
    return [
        {
            "key": event.id,
            "version": None,
            "state": state,
            "attempts": event.attempts,
            "run": runs.get(event.id, event.run),
            "trigger": event.payload.kind,
        }
        for event, state in (*states, *((each, "set_aside") for each in flow.set_aside))
    ]
