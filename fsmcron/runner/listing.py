"""Run a flow's `items.command`, and say how its list differs from what the log knows."""

import subprocess
from collections.abc import Mapping
from tempfile import TemporaryFile

from msgspec.structs import replace

from fsmcron.base import limits
from fsmcron.base.children import argv_of
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.core.values import Listing, Payload
from fsmcron.core.verdicts import NOT_YET
from fsmcron.flow.listing import Entry, content_of, read_listing, versions_of
from fsmcron.flow.secrets import credentials_in
from fsmcron.flow.spec import Items
from fsmcron.log.item_index import item_index
from fsmcron.log.new_items import listing_of
from fsmcron.log.payloads import store_file
from fsmcron.log.reader import Log
from fsmcron.runner.delivery.remote import TryLater
from fsmcron.runner.own_task import OwnTask

STDERR_BYTES = 1000


def list_items(task: OwnTask) -> Listing:
    """The log is read after the command, which may take minutes."""
    options, id = task.flow.items, task.flow_id
    entries = entries_of(options) if options else {}
    log = Log.open(home := Home())
    with item_index(log, id) as index:
        flow, versions = log.state.flows[id], versions_of(entries)
        listing = listing_of(
            task.flow, task.run, versions, flow, index, skips_backlog=task.skips_backlog
        )
    return _with_payloads(home, listing, entries) if options else listing


def entries_of(options: Items) -> dict[str, Entry]:
    """What the command lists now. Raises TryLater or UserError."""
    entries = read_listing(_output_of(argv_of(options.command)), options)
    logged = "\n".join(f"{key}\n{entry.version}" for key, entry in entries.items())
    if any(each in logged for each in credentials_in({})):
        raise UserError("an item's key or version holds a credential, and those are logged")
    return entries


def _output_of(argv: list[str]) -> bytes:
    """Even exit 1 is an error: to take a failure for an empty list would withdraw every item."""
    pipe, null = subprocess.PIPE, subprocess.DEVNULL
    with TemporaryFile() as errors:
        with subprocess.Popen(argv, stdin=null, stdout=pipe, stderr=errors) as it:
            assert it.stdout
            if len(output := it.stdout.read(limits.LISTING_BYTES + 1)) > limits.LISTING_BYTES:
                it.kill()
                raise UserError(f"it printed over the limit of {limits.LISTING_BYTES >> 20} MiB")
        errors.seek(max(errors.tell() - STDERR_BYTES, 0))
        said = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
    said = f": {said}" if said else ""
    if it.returncode == NOT_YET:
        raise TryLater(f"its command exited with status {NOT_YET}, for not yet{said}")
    if it.returncode < 0:
        raise UserError(f"its command was ended by signal {-it.returncode}{said}")
    if it.returncode:
        raise UserError(f"its command exited with status {it.returncode}{said}")
    return output


def _with_payloads(home: Home, listing: Listing, entries: Mapping[str, Entry]) -> Listing:
    """One file, so that a thousand items cost one sync."""
    if not listing.new:
        return listing
    contents = [content_of(entries[each.key]) for each in listing.new]
    file, start, new = store_file(home, b"".join(contents)), 0, []
    for each, content in zip(listing.new, contents, strict=True):
        new.append(replace(each, payload=Payload("item", file=file, span=(start, len(content)))))
        start += len(content)
    return replace(listing, new=tuple(new))
