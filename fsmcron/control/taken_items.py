"""Follow the items that one `run` has taken, each until it has ended a run or can go no further."""

from collections.abc import Iterable

from fsmcron.core import events as e
from fsmcron.core.state import FlowState, Item, Slot, State
from fsmcron.views.history import Row, open_row, row_of
from fsmcron.views.items import why_queued

# Holds that last until a person acts, or for most of a day.
STANDSTILLS = ("paused", "max_open", "invalid", "budget", "preflight_error")

Version = tuple[str, str | None]


class TakenItems:
    """Make it before the `listing` slot is in `state`, and give it every event from then on.

    Items that were already queued count as taken, since a manual run hurries them. Those that had
    begun are somebody else's to wait for.
    """

    def __init__(self, state: State, flow: str, listing: str) -> None:
        self._state, self._flow_id, self._listing = state, flow, listing
        known = state.flows.get(flow) or FlowState(flow)
        queued = (item.listed for item in known.items.values() if known.is_queued(item))
        self._taken: dict[Version, Row | None] = {(it.key, it.version): None for it in queued}
        self._has_listed = self._was_hurried = False

    def read(self, events: Iterable[e.Event]) -> None:
        for event in events:
            if not isinstance(event, e.FlowEvent) or event.flow != self._flow_id:
                continue
            if self._has_listed:
                if isinstance(event, e.Ended) and event.item is not None:
                    self._ended((event.item, event.item_version), event)
            elif isinstance(event, e.ItemQueued):
                self._taken[event.item.key, event.item.version] = None
            elif isinstance(event, e.ItemSettled):
                self._taken.pop((event.key, event.version), None)
            elif isinstance(event, e.ItemsHurried):
                self._was_hurried = True
                self._taken = {it: None for it in self._taken if event.trial in (None, it[0])}
            elif isinstance(event, e.Ended) and event.slot == self._listing:
                self._has_listed = True
                self._taken = self._taken if self._was_hurried else {}

    def slots(self) -> list[Slot]:
        """Those of theirs that are open."""
        return [slot for slot in self._flow.slots if self._is_ours(slot)]

    def can_go_on(self, *, has_daemon: bool) -> bool:
        """Whether one will get further with nobody's help. It may first need another's place."""
        flow = self._flow
        keys = {key for key, item in self._unfinished() if not _is_stopped(flow, item)}
        return bool(keys) and any(
            (slot.process or _goes_on(slot, has_daemon))
            and (slot.item.key in keys or not _awaits_github(slot))
            for slot in flow.slots
            if slot.item
        )

    def rows(self) -> list[Row]:
        """How each stands, in the order of the listing."""
        flow, rows = self._flow, []
        for (key, version), row in self._taken.items() if self._has_listed else ():
            if row:
                rows.append(row)
            elif item := flow.items.get(key):
                rows.append(self._open_row(item, version))
        return rows

    def begun_rows(self) -> list[Row]:
        """As `rows`, without those that have no slot yet, which may be thousands."""
        state, flow = self._state, self._flow
        ours = {(it.item.key, it.item.version): it for it in self.slots() if it.item}
        return [
            row or open_row(state, flow, ours[version])
            for version, row in self._taken.items()
            if row or version in ours
        ]

    @property
    def _flow(self) -> FlowState:
        return self._state.flows[self._flow_id]

    def _ended(self, version: Version, event: e.Ended) -> None:
        if self._is_awaited(version):
            self._taken[version] = row_of(event, self._state.seq, self._state.at)

    def _is_awaited(self, version: Version) -> bool:
        """Whether it was taken, and has no row yet."""
        return version in self._taken and self._taken[version] is None

    def _is_ours(self, slot: Slot) -> bool:
        item = slot.item if self._has_listed else None
        return item is not None and self._is_awaited((item.key, item.version))

    def _unfinished(self) -> list[tuple[str, Item]]:
        items = self._flow.items
        return [
            (key, items[key]) for (key, _), row in self._taken.items() if not row and key in items
        ]

    def _open_row(self, item: Item, version: str | None) -> Row:
        state, flow = self._state, self._flow
        if item.slot and item.listed.version == version:
            return open_row(state, flow, flow.slot(item.slot))
        row = Row(flow.id, "item", state.at, "held", state.seq, state.at)
        row.item, row.item_version = item.listed.key, version
        row.reason, row.detail = why_queued(flow, item)
        return row


def _is_stopped(flow: FlowState, item: Item) -> bool:
    if not item.slot:
        return item.is_set_aside or bool(flow.pause and not item.force)
    slot = flow.slot(item.slot)
    return slot.state == "parked" or (not slot.process and slot.held == "paused")


def _goes_on(slot: Slot, has_daemon: bool) -> bool:
    is_held = slot.state == "parked" or slot.held in STANDSTILLS
    return not is_held and (has_daemon or slot.is_attended)


def _awaits_github(slot: Slot) -> bool:
    """Such a run has given its place up already, so nothing is gained by waiting for it."""
    return slot.step.kind == "follow" if slot.process else slot.held in ("pr_checks", "delivery")
