"""A listing in a simulation. What its script prints is read and compared as a real one is."""

from collections.abc import Sequence

import msgspec

from fsmcron.base.errors import UserError
from fsmcron.core.events import Event, ItemBacklogSkipped, ItemForgotten, ItemSettled
from fsmcron.core.state import FlowState
from fsmcron.core.values import Listing
from fsmcron.flow.listing import read_listing, versions_of
from fsmcron.log.item_index import ItemIndex
from fsmcron.log.new_items import listing_of
from fsmcron.simulator.fake_keeper import FakeProcess
from fsmcron.simulator.scripts import ListingScript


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
        spec, index = slot.plan.spec, self.index(flow.id)
        lines = (
            it if isinstance(it, str) else msgspec.json.encode(it).decode()
            for it in script.items or ()
        )
        output = script.output or "\n".join(lines)
        try:
            versions = versions_of(read_listing(output.encode(), spec.items)) if spec.items else {}
        except UserError as error:
            return error
        return listing_of(spec, slot.id, versions, flow, index, skips_backlog=slot.skips_backlog)
