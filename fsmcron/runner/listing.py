"""Run a flow's `items.command`, and say how its list differs from what the log knows."""

import subprocess
from collections.abc import Mapping
from math import inf
from tempfile import TemporaryFile

from msgspec.structs import replace

from fsmcron.base import limits
from fsmcron.base.children import argv_of
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.core.values import Listing, Payload
from fsmcron.core.verdicts import NOT_YET
from fsmcron.flow.listing import Entry, content_of, read_listing
from fsmcron.flow.spec import Items
from fsmcron.flow.variables import credentials_in
from fsmcron.log.item_index import item_index
from fsmcron.log.new_items import compare, directory_listing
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
        flow = log.state.flows[id]
        if not options:
            return directory_listing(task.flow, task.run, flow, index)
        versions = {key: entry.version for key, entry in entries.items()}
        limit = options.limit or inf
        listing = compare(versions, flow, index, limit, skips_backlog=task.skips_backlog)
    return _with_payloads(home, listing, entries)


def entries_of(
    options: Items, cwd: str | None = None, env: Mapping[str, str] | None = None
) -> dict[str, Entry]:
    """What the command lists now. Raises TryLater or UserError."""
    entries = read_listing(_output_of(argv_of(options.command), cwd, env), options)
    logged = "\n".join(f"{key}\n{entry.version}" for key, entry in entries.items())
    if any(each in logged for each in credentials_in(env or {})):
        raise UserError("an item's key or version holds a credential, and those are logged")
    return entries


def _output_of(argv: list[str], cwd: str | None, env: Mapping[str, str] | None) -> bytes:
    """Even exit 1 is an error: to take a failure for an empty list would withdraw every item."""
    pipe, null = subprocess.PIPE, subprocess.DEVNULL
    with TemporaryFile() as errors:
        with subprocess.Popen(argv, stdin=null, stdout=pipe, stderr=errors, cwd=cwd, env=env) as it:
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
