"""Rebuild the state from the log alone, and name the cause of each transition."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from msgspec import Struct

from fsmcron.core import events as e
from fsmcron.core.state import FlowState, State
from fsmcron.core.values import Verdict
from fsmcron.log.reader import Log
from fsmcron.log.record import Record
from fsmcron.views.item_names import short_key

T = TypeVar("T")


class Transition(Struct, gc=False):
    """A move of a flow's table, or with `account` for a `flow`, of that agent's account."""

    at: float
    seq: int
    flow: str | None
    trigger: str
    source: str
    dest: str
    cause: str
    run: str | None = None
    account: str | None = None


def transitions(log: Log, flow: str | None = None) -> Iterator[Transition]:
    """Each transition that `log` has not yet read, in order."""
    for record in log.follow():
        yield from transitions_in(record, log.state, flow)


def transitions_in(record: Record, state: State, flow: str | None = None) -> Iterator[Transition]:
    """`state` has the record folded in."""
    latest: dict[tuple[str, type], Any] = {}
    for event in record.events:
        if type(event) is e.Moved:
            if flow is None or flow == event.flow:
                cause, run = _cause(event, latest, state, record.events)
                move = event.trigger, event.source, event.dest
                yield Transition(record.at, record.seq, event.flow, *move, cause, run)
        elif isinstance(event, e.FlowEvent):
            latest[event.flow, type(event)] = event
        elif type(event) is e.AccountMoved and flow is None:
            move = event.trigger, event.source, event.dest
            cause = event.detail or _ACCOUNT_CAUSES.get(event.trigger, event.trigger)
            yield Transition(record.at, record.seq, None, *move, cause, account=event.agent)


def look_at(log: Log, instant: Callable[[State], float], look: Callable[[State], T]) -> T:
    """What `look` sees in the state as of an instant.

    A clock that was set back passes an instant more than once; the last time counts.
    """
    seen, is_stale = look(log.state), False
    for record in log.unread():
        is_later = record.at > instant(log.state)
        if is_later and is_stale:
            seen = look(log.state)
        is_stale = not is_later
        log.fold(record)
    return look(log.state) if is_stale else seen


def describe(verdict: Verdict) -> str:
    reason = f" ({verdict.reason})" if verdict.reason not in (None, verdict.outcome) else ""
    return f"{verdict.outcome}{reason}" + (f": {verdict.detail}" if verdict.detail else "")


_ACCOUNT_CAUSES = {"reset": "the usage limit ran out", "answer": "the model answered"}


def _cause(
    move: e.Moved, latest: dict[tuple[str, type], Any], state: State, events: Sequence[e.Event]
) -> tuple[str, str | None]:
    id, trigger = move.flow, move.trigger
    flow = state.flows.get(id) or FlowState(id)  # a job leaves the state with its last move
    ended = latest.get((id, e.Ended))
    if trigger == "repair":
        return "the log was repaired", None
    if trigger == "due":
        if opened := latest.get((id, e.Opened)):
            return why_opened(opened, state), opened.slot
        if again := latest.get((id, e.DeliveryRetried)):
            return f"the delivery of run {again.slot} is tried again", again.slot
        return "a slot that was waiting has its turn", next((s.id for s in flow.slots), None)
    if trigger == "launch":
        step = next(x for x in events if type(x) is e.StepStarted and x.flow == id)
        if (id, e.StepQueued) in latest or step.kind not in ("setup", "run"):
            approved = latest.get((id, e.Approved))
            why = f"{approved.by} approved; " if approved else ""
            return f"{why}run {step.slot} goes on", step.slot
        passed = "its preflight passed" if (id, e.StepEnded) in latest else "nothing was in its way"
        return f"{passed}; run {step.slot} starts", step.slot
    if trigger == "retry":
        attempt = latest[id, e.StepEnded]
        return f"run {attempt.slot} {describe(attempt.verdict)}", attempt.slot
    if trigger == "wait":
        if held := latest.get((id, e.Held)):
            return f"run {held.slot} is held for {held.reason}: {held.detail}", held.slot
        run = next((slot.id for slot in flow.slots if slot.is_busy), None)
        return f"run {run} waits", run
    if trigger == "resume":
        resumed = latest.get((id, e.Resumed))
        return f"resumed by {resumed.by}" if resumed and resumed.by else "the pause ran out", None
    if trigger in ("pause", "settle") and move.dest == "paused" and flow.pause:
        if flow.pause.reason == "circuit_breaker":
            return f"circuit_breaker: {flow.failures} failed in a row", None
        return f"paused {flow.pause.cause}", None
    if trigger == "settle" or not ended:
        return "the slot is accounted for", ended and ended.slot
    return (
        f"{'run' if ended.attempts else 'slot'} {ended.slot} {describe(ended.verdict)}",
        ended.slot,
    )


def why_opened(opened: e.Opened, state: State) -> str:
    if opened.trigger == "schedule":
        return f"the slot of {state.zone.iso(opened.due)} is due"
    if opened.item is not None:
        return f"the item {short_key(opened.item)} has its turn"
    if opened.trigger == "manual":
        return f"{opened.by} asked for a run"
    return "its wake-up came" if opened.trigger == "wakeup" else f"an event came ({opened.trigger})"
