"""A listing in a simulation. What its script prints is read and compared as a real one is."""

from collections.abc import Sequence
from math import inf

import msgspec

from fsmcron.base.errors import UserError
from fsmcron.core.events import Event, ItemBacklogSkipped, ItemForgotten, ItemSettled
from fsmcron.core.state import FlowState
from fsmcron.core.values import Listing
from fsmcron.flow.listing import read_listing
from fsmcron.log.item_index import ItemIndex
from fsmcron.log.new_items import compare, directory_listing
from fsmcron.simulator.fake_keeper import FakeProcess, ListingScript


class FakeListings:
    def __init__(self) -> None:
        self._indexes: dict[str, ItemIndex] = {}

    def index(self, flow: str) -> ItemIndex:
        return self._indexes.get(flow) or self._indexes.setdefault(flow, ItemIndex(flow))

    def note(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, ItemSettled | ItemBacklogSkipped | ItemForgotten):
                self.index(event.flow).add([event])

    def listing(self, flow: FlowState, process: FakeProcess) -> Listing | UserError:
        slot, script = process.slot, process.script
        assert slot and isinstance(script, ListingScript)
        if not (options := slot.plan.spec.items):
            return directory_listing(slot.plan.spec, slot.id, flow, self.index(flow.id))
        lines = (
            it if isinstance(it, str) else msgspec.json.encode(it).decode()
            for it in script.items or ()
        )
        try:
            entries = read_listing((script.output or "\n".join(lines)).encode(), options)
        except UserError as error:
            return error
        versions, limit = (
            {key: entry.version for key, entry in entries.items()},
            options.limit or inf,
        )
        return compare(versions, flow, self.index(flow.id), limit, skips_backlog=slot.skips_backlog)
