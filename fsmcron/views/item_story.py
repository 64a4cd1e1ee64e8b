"""What has become of one item or queued event, through all of its versions and runs."""

import re
from collections.abc import Iterator, Sequence

import msgspec

from fsmcron.base.errors import UserError
from fsmcron.base.text import plural
from fsmcron.core import events as e
from fsmcron.core.state import FlowState, State
from fsmcron.log.item_index import item_index, item_keys_in
from fsmcron.log.reader import Log
from fsmcron.log.record import Record
from fsmcron.views.advice import advice, item_advice
from fsmcron.views.history import find_run
from fsmcron.views.item_names import key_option, short_key
from fsmcron.views.items import items, why_queued
from fsmcron.views.replay import describe
from fsmcron.views.rounds import rounds_of
from fsmcron.views.why import STORY_LINES, Answer, summary_of

EVENT_ID = re.compile(r"e[0-9a-z]{1,12}(\.[0-9]+)?")
FATES = {
    "done": "is done",
    "rejected": "was rejected",
    "dropped": "was dropped",
    "withdrawn": "was withdrawn, and is queued again if a listing has it",
    "superseded": "was superseded",
}
STATES = {
    "queued": "is queued",
    "running": "is being worked on",
    "waiting": "has begun, and is waiting",
    "set_aside": "is set aside",
}


def why_item(log: Log, flow: FlowState, key: str) -> Answer:
    """Its `row` is that of its latest slot. Raises UserError if the log has never had it."""
    events = _events_of(log, flow, key)
    standing = next((row for row in items(flow) if row["key"] == key), None)
    story = [(at, text) for at, event in events if (text := _tell(log.state, event, key))]
    if not (story or standing):
        raise UserError(
            f"{flow.id} has never taken an item {short_key(key)!r}. To see what its listing has, "
            f"and what items.limit leaves for later: fsmcron run {flow.id} --dry-run"
        )
    slots = (it.slot for _, it in reversed(events) if isinstance(it, e.Opened | e.Ended))
    item = flow.items.get(key)
    run = (item and item.slot) or next(slots, None) or (standing and standing["run"])
    row = find_run(log, run) if run else None
    name = f"The item {short_key(key)} of {flow.id}"
    answer = Answer(f"{name} {STATES[standing['state']]}." if standing else "", row, story=story)
    if not standing:
        answer.summary = f"The last news of the item {short_key(key)} of {flow.id}: {story[-1][1]}."
    if row:
        answer.notes, answer.rounds = [summary_of(log.state, row)], rounds_of(log, row)
        answer.notes += [f"Its pull request is {row.pull_request}"] if row.pull_request else []
    if item and not (item.slot or item.is_set_aside):
        answer.notes.insert(0, "It is held ({}): {}".format(*why_queued(flow, item)))
    if row and (item or row.reason == "withdrawn" or row.outcome in ("running", "held")):
        answer.advice = advice(row, flow)
    elif item:
        answer.advice = item_advice(flow, key, None)
    elif not standing and row:
        again = f"fsmcron items {flow.id} {key_option('--retry', key, row.run)}"
        answer.advice = [f"Nothing. To have it done again: {again}"]
    return answer


def _events_of(log: Log, flow: FlowState, key: str) -> list[tuple[float, e.Event]]:
    """The latest of them, oldest first."""
    found: list[tuple[float, e.Event]] = []
    for record in _records_of(log, flow, key):
        own = (it for it in reversed(record.events) if getattr(it, "flow", None) == flow.id)
        found += [(record.at, event) for event in own if key in _keys_in(event)]
        if len(found) >= 2 * STORY_LINES:  # not all of them have a line
            break
    return found[::-1]


def _records_of(log: Log, flow: FlowState, key: str) -> Iterator[Record]:
    """Newest first. A queued event is in no index, but its id tells where it starts."""
    if EVENT_ID.fullmatch(key):
        first = int(key[1:].partition(".")[0], 36)
        queued = next(log.backward(upto=first), None) if first <= log.state.seq else None
        if queued and any(_is_arrival(it, flow, key) for it in queued.events):
            yield from log.backward(flow.id, containing=msgspec.json.encode(key), after=first - 1)
            return
    if flow.listed_at:
        with item_index(log, flow.id) as index:
            mentions = index.mentions(key)
        yield from (next(log.backward(upto=seq)) for seq in mentions)


def _is_arrival(event: e.Event, flow: FlowState, id: str) -> bool:
    return type(event) is e.Queued and (event.flow, event.id) == (flow.id, id)


def _keys_in(event: e.Event) -> Sequence[str]:
    match event:
        case e.Queued():
            return (event.id,)
        case e.Dequeued() | e.EventsFailed():
            return event.events
    return item_keys_in(event)


def _tell(state: State, event: e.Event, key: str) -> str | None:
    match event:
        case e.ItemQueued(item=listed):
            return f"{_version(listed.version)} was taken from a listing"
        case e.Ended():
            subject = f"run {event.slot}" if event.attempts else "it was"
            return f"{subject} {describe(event.verdict)}"
        case e.ItemFailed(again=float(again)):
            return f"it is to be tried again at {state.zone.iso(again)}"
        case e.ItemFailed(attempts=0):
            return "it was set aside, since the flow is feeding itself"
        case e.ItemFailed():
            return f"it was set aside, after {plural(event.attempts, 'run')}"
        case e.ItemSettled():
            return f"{_version(event.version)} {FATES[event.fate]}"
        case e.ItemBacklogSkipped():
            return f"{_version(dict(event.versions)[key])} was marked as done, with the backlog"
        case e.ItemRetried():
            return f"{event.by} queued it again"
        case e.ItemForgotten():
            return f"{event.by} asked for it again, so the next listing takes it"
        case e.ItemDropped():
            return f"{event.by} dropped it"
        case e.Queued():
            return f"an event came ({event.payload.kind})"
        case e.EventsFailed():
            outcome = ", and it was set aside" if event.set_aside else ""
            return f"run {event.run} failed with it{outcome}"
        case e.Dequeued():
            return "a run has dealt with it"
    return None


def _version(version: str | None) -> str:
    return "it" if version is None else f"version {short_key(version)}"
