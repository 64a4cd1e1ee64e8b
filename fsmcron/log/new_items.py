"""Compare a listing with what the log knows, for the daemon, the simulator and a dry run."""

from collections.abc import Mapping
from math import inf

from msgspec.structs import replace

from fsmcron.core.state import FlowState, Item
from fsmcron.core.values import Listed, Listing, Payload
from fsmcron.flow.spec import Flow
from fsmcron.log.item_index import ItemIndex


def listing_of(
    spec: Flow,
    slot: str,
    versions: Mapping[str, str | None],
    flow: FlowState,
    index: ItemIndex,
    *,
    skips_backlog: bool = False,
) -> Listing:
    """`versions` are those that `items.command` listed, if the flow has one."""
    if not spec.items:
        return _directory_listing(spec, slot, flow, index)
    return compare(versions, flow, index, spec.items.limit or inf, skips_backlog=skips_backlog)


def compare(
    versions: Mapping[str, str | None],
    flow: FlowState,
    index: ItemIndex,
    limit: float = inf,
    *,
    skips_backlog: bool = False,
) -> Listing:
    """The new items have no payloads yet."""
    new, left = list[Listed](), 0
    gone = [
        key
        for key, item in flow.items.items()
        if key not in versions and _has_queued_version(flow, item)
    ]
    backlog = []
    for key, version in versions.items():
        item = flow.items.get(key)
        if item and version == (item.newer or item.listed).version and not skips_backlog:
            continue
        if index.is_done(key, version) or (item and item.newer and version == item.listed.version):
            gone += [key] if item and _has_queued_version(flow, item) else []
        elif skips_backlog:
            backlog.append((key, version))
        elif item and _has_queued_version(flow, item):  # it takes the place of one that was counted
            new.append(Listed(key, version, was_active=True))
            limit += 1
        elif len(new) >= limit:
            left += 1
        else:
            last = None if item else index.last(key)
            new.append(
                Listed(key, version, past=last.past if last else None, was_active=item is not None)
            )
    return Listing(len(versions), tuple(new), tuple(gone), left, tuple(backlog))


def _directory_listing(spec: Flow, slot: str, flow: FlowState, index: ItemIndex) -> Listing:
    """Each directory is an item, and each slot a new version of it."""
    listing = compare(dict.fromkeys(spec.context.directories, slot), flow, index)
    new = (replace(each, payload=Payload("directory", f"{each.key}\n")) for each in listing.new)
    return replace(listing, new=tuple(new))


def _has_queued_version(flow: FlowState, item: Item) -> bool:
    return item.newer is not None or flow.is_queued(item)
