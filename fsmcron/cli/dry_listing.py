"""What a listing would take. Its command is run for real, and nothing is recorded."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from fsmcron.base.children import ChildFailed, module_command, run_child
from fsmcron.base.errors import UserError
from fsmcron.core.state import FlowState, Item
from fsmcron.flow.listing import versions_of
from fsmcron.flow.spec import Flow, Items
from fsmcron.keeper.spec import StepSpec
from fsmcron.keeper.step import environment_for
from fsmcron.log.item_index import ItemIndex
from fsmcron.log.new_items import listing_of
from fsmcron.log.reader import Log
from fsmcron.runner.listing import entries_of
from fsmcron.views.item_names import short_key

Versions = dict[str, str | None]
RUN_FILES = ("FSMCRON_PAYLOAD", "FSMCRON_GATE_OUTPUT", "FSMCRON_CURSOR_FILE")
MOST_NAMED = 50
NO_LIMIT_SECONDS = 24 * 3600


def would_list(log: Log, flow: FlowState, definition: Flow, step: StepSpec) -> dict[str, Any]:
    """`step` gives the command its folder and its variables."""
    options = definition.items
    try:
        versions = _versions(options, step) if options else {}
    except (UserError, ChildFailed) as error:
        raise UserError(f"the listing of {flow.id} would fail: {error}") from None
    index = ItemIndex(flow.id)  # in memory, as even the cache is to stay as it is
    index.catch_up(log)
    listing = listing_of(definition, "", versions, flow, index)
    settled = {*listing.gone, *(each.key for each in listing.new)}
    return {
        "listed": listing.total,
        "take": [{"key": each.key, "version": each.version or None} for each in listing.new],
        "left": listing.left,
        "withdraw": listing.gone,
        "queued": [key for key, item in flow.items.items() if key not in settled and _waits(item)],
    }


def in_lines(facts: dict[str, Any]) -> Iterator[tuple[str, object]]:
    taken = [
        short_key(each["key"])
        + (f" (version {short_key(each['version'])})" if each["version"] else "")
        for each in facts["take"]
    ]
    known = facts["listed"] - len(taken) - facts["left"]
    of_which = f", of which {known:,} are done or taken" if known else ""
    yield "listed", f"{facts['listed']:,}{of_which}"
    yield "would take", _some(taken) or "nothing"
    yield "already queued", _some(list(map(short_key, facts["queued"])))
    yield "would leave", facts["left"] and f"{facts['left']:,} for later slots, by items.limit"
    yield "would withdraw", _some(list(map(short_key, facts["withdraw"])))


def _waits(item: Item) -> bool:
    return not (item.slot or item.is_set_aside)


def _some(names: list[str]) -> str:
    more = [f"and {len(names) - MOST_NAMED:,} more; --json has all"] if names[MOST_NAMED:] else []
    return "\n".join([*names[:MOST_NAMED], *more])


def _versions(options: Items, step: StepSpec) -> Versions:
    """The run's files are stand-ins, so that a cursor that the command offers goes nowhere."""
    environment = environment_for(step, dict(os.environ))
    with TemporaryDirectory() as scratch:
        for name in RUN_FILES:
            environment[name] = f"{scratch}/{name}"
            Path(environment[name]).touch()
        if not os.path.isdir(environment["FSMCRON_STATE_DIR"]):
            environment["FSMCRON_STATE_DIR"] = scratch
        if not os.path.isdir(step["cwd"]):
            raise UserError(f"there is no directory {step['cwd']}")
        seconds = options.timeout_seconds or NO_LIMIT_SECONDS
        question = msgspec.json.encode(options)
        said = run_child(
            module_command(__name__), seconds, question, env=environment, cwd=step["cwd"]
        )
    if isinstance(answer := msgspec.json.decode(said), str):
        raise UserError(answer)
    return dict(answer)


def _list(options: Items) -> Versions | str:
    """In a child, so that the timeout can end all that the command has started."""
    try:
        return versions_of(entries_of(options))
    except (UserError, OSError) as error:
        return str(error)


if __name__ == "__main__":
    found = _list(msgspec.json.decode(sys.stdin.buffer.read(), type=Items))
    sys.stdout.buffer.write(msgspec.json.encode(found))
