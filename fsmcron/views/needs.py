"""What waits for a person, whenever it began, and what to type. It is all in the state."""

from collections.abc import Iterator

from msgspec import Struct

from fsmcron.core.alerts import GATE_ERRORS_TO_ALERT
from fsmcron.core.remedies import remedy_for
from fsmcron.core.state import FlowState, Slot
from fsmcron.views.item_names import key_option, name_to_type, run_name, short_key
from fsmcron.views.status import is_tripped, long_hold, missing_for, slots_at_a_prompt
from fsmcron.views.waiting import parked_slots, waits_for, ways_to_answer


class Need(Struct):
    """`summary` is in our words, and `detail` may be in an agent's. `flow` is None for the home."""

    flow: str | None
    kind: str
    summary: str
    detail: str | None = None
    what_to_do: list[str] = []
    run: str | None = None
    item: str | None = None


def needs_of(flow: FlowState) -> Iterator[Need]:
    id = flow.id
    for slot in parked_slots(flow):
        yield _of_run(flow, slot, slot.held or "", slot.detail)
    for slot in flow.undelivered:
        yield _of_run(flow, slot, "undelivered", slot.verdict.detail if slot.verdict else None)
    for slot in slots_at_a_prompt(flow):
        summary = f"run {run_name(slot)} is waiting in its terminal"
        detail = slot.process.progress.detail if slot.process else None
        join = f"Join it: fsmcron attach {name_to_type(flow, slot)}"
        yield Need(id, "attach", summary, detail, [join], slot.id, _key(slot))
    if flow.error:
        check = "Mend it, then: fsmcron validate"
        yield Need(id, "broken", "its file is broken", flow.error, [check])
    if is_tripped(flow):
        ways = [f"See why: fsmcron history {id} --failed", f"Then: fsmcron resume {id}"]
        yield Need(id, "breaker", "its circuit breaker has paused it", None, ways)
    for lack in missing_for(flow):
        resume = f"Put that right, then: fsmcron resume {id}"
        yield Need(id, "incomplete", "it was added paused", lack, [resume])
    if flow.trigger_error:
        see = f"See it: fsmcron status {id}"
        yield Need(id, "trigger", "a trigger is not working", flow.trigger_error, [see])
    if hold := long_hold(flow):
        remedy = remedy_for(hold.reason, id)
        ways = [remedy] if "fsmcron " in remedy else [remedy, f"See: fsmcron why {id}"]
        yield Need(id, "held", f"it is held for {hold.reason}", hold.detail, ways)
    elif flow.gate_errors >= GATE_ERRORS_TO_ALERT and not flow.pause:
        remedy = remedy_for("preflight_error", id)
        yield Need(id, "preflight", "its preflight keeps failing", flow.gate_error, [remedy])
    for key, item in flow.items.items():
        if item.is_set_aside:
            yield _set_aside(id, "item", key, item.listed.past.run if item.listed.past else None)
    for event in flow.set_aside:
        yield _set_aside(id, "event", event.id, event.run)


def still_failing(flow: FlowState) -> Need:
    if not flow.failures:
        see = f"See why: fsmcron why {flow.id}"
        return Need(flow.id, "failing", "its last preflight failed", flow.gate_error, [see])
    ways = [
        f"See why: fsmcron history {flow.id} --failed",
        f"Or clear its failures: fsmcron resume {flow.id}",
    ]
    return Need(flow.id, "failing", "it has not succeeded since it last failed", None, ways)


def _of_run(flow: FlowState, slot: Slot, kind: str, detail: str | None) -> Need:
    summary = f"run {run_name(slot)} {waits_for(slot)}"
    return Need(flow.id, kind, summary, detail, ways_to_answer(slot), slot.id, _key(slot))


def _key(slot: Slot) -> str | None:
    return slot.item.key if slot.item else None


def _set_aside(flow: str, noun: str, key: str, run: str | None) -> Need:
    ways = [
        f"See why: fsmcron why {flow} {key_option('--item', key, run)}",
        f"Try again: fsmcron items {flow} {key_option('--retry', key, run)}",
        f"Or give it up: fsmcron items {flow} {key_option('--drop', key, run)}",
    ]
    summary = f"the {noun} {short_key(key)} is set aside"
    return Need(flow, "set_aside", summary, None, ways, run, key)
