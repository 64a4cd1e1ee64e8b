"""Take what a listing has found, and withdraw what it no longer has."""

from msgspec.structs import replace

from fsmcron.base.text import plural
from fsmcron.core import events as e
from fsmcron.core import items, slots
from fsmcron.core.cause import Cause
from fsmcron.core.decision import Decision
from fsmcron.core.items import Fate
from fsmcron.core.state import FlowState, Slot
from fsmcron.core.values import Caller, Listed, Listing, Verdict


def take(d: Decision, flow: FlowState, slot: Slot, listing: Listing) -> tuple[Verdict, int]:
    """Also returns how many it left for later slots.

    An item may have started or ended since the listing's process looked at it. If it has ended,
    what the listing knew of its past is out of date, and it is left for the next, which will know.
    """
    for key in listing.gone:
        withdraw(d, flow, key, "withdrawn", "it left the listing before its run began")
    if slot.skips_backlog:
        return _skip_backlog(d, flow, listing), 0
    known = [each for each in listing.new if not each.was_active or each.key in flow.items]
    if slot.is_trial:
        tried = _first_to_start(flow, known)
        known = [each for each in known if each.key == tried]
    left = listing.left + len(listing.new) - len(known)
    taken = sum(_take_one(d, flow, listed) for listed in known)
    if slot.is_trial:
        if tried in flow.items:
            d.emit(e.ItemsHurried(flow.id, slot.force, tried))
    elif slot.trigger == "manual" and flow.items:
        d.emit(e.ItemsHurried(flow.id, slot.force))
    if not (taken or left):
        return Verdict("skipped", "preflight", f"{listing.total} listed, none new"), 0
    rest = f", and left {left} for later slots" if left else ""
    detail = f"it took {plural(taken, 'item')}{rest}"
    return Verdict("skipped", "listed", detail), left


def withdraw(d: Decision, flow: FlowState, key: str, fate: Fate, detail: str) -> bool:
    """Settle the version of an item that has yet to start, if there is one. It gets a row."""
    if not (item := flow.items.get(key)):
        return False
    if item.newer:
        _add_row(d, flow, item.newer, fate, detail)
        d.emit(e.ItemSettled(flow.id, key, fate, item.newer.version))
        return True
    if flow.has_begun(item) or (item.is_set_aside and fate == "withdrawn"):
        return False
    if item.slot:
        verdict = Verdict("skipped", fate, detail)
        slots.move(d, flow, flow.slot(item.slot), "withdraw", Cause(verdict))
    elif not item.is_set_aside:
        _add_row(d, flow, item.listed, fate, detail)
    items.give_up(d, flow, item, fate)
    return True


def drop(d: Decision, flow: FlowState, key: str, by: Caller) -> bool:
    return withdraw(d, flow, key, "dropped", f"dropped by {by}")


def withdraw_unlisted(d: Decision, flow: FlowState) -> None:
    """There may never be another listing to do it. One that is at work meets this when it waits."""
    for key, item in list(flow.items.items()):
        if items.is_unlisted(flow, item.listed):
            withdraw(d, flow, key, "withdrawn", items.UNLISTED)


def _first_to_start(flow: FlowState, new: list[Listed]) -> str | None:
    """The key of the item that is next in line, once these have joined the queue."""
    queued = (key for key, item in flow.items.items() if not item.is_set_aside)
    for key in (*queued, *(each.key for each in new)):
        if key not in flow.items or not flow.has_begun(flow.items[key]):
            return key
    return None


def _take_one(d: Decision, flow: FlowState, listed: Listed) -> bool:
    item, plain = flow.items.get(listed.key), replace(listed, was_active=False)
    if not item:
        items.queue(d, flow, plain)
        return True
    if listed.version in (each.version for each in (item.listed, item.newer) if each):
        return False
    withdraw(d, flow, listed.key, "superseded", "a newer version came before its run began")
    if listed.key in flow.items:
        d.emit(e.ItemQueued(flow.id, replace(plain, past=None)))
    else:
        items.queue(d, flow, replace(plain, past=item.listed.past))
    return True


def _skip_backlog(d: Decision, flow: FlowState, listing: Listing) -> Verdict:
    """What is at work goes on to its own fate."""
    versions = []
    for key, version in listing.backlog:
        withdraw(d, flow, key, "superseded", "its backlog was skipped")
        if not (item := flow.items.get(key)) or item.listed.version != version:
            versions.append((key, version))
    if versions:
        d.emit(e.ItemBacklogSkipped(flow.id, tuple(versions)))
    return Verdict("skipped", "listed", f"it marked {plural(len(versions), 'item')} as done")


def _add_row(d: Decision, flow: FlowState, listed: Listed, fate: Fate, detail: str) -> None:
    slot = slots.open_slot(d, flow, "item", d.now, durable=True, item=listed)
    slots.move(d, flow, slot, "withdraw", Cause(Verdict("skipped", fate, detail)))
