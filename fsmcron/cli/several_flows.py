"""For commands that take any number of flows, each by its id, a run's id or a glob."""

import argparse
import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from fsmcron.base.errors import UnknownFlow, UserError
from fsmcron.base.home import Home
from fsmcron.cli.main import may_be_run
from fsmcron.control.requests import submit
from fsmcron.core.events import Event
from fsmcron.core.inputs import Request
from fsmcron.core.state import FlowState

_is_glob = re.compile(r"[*?\[]").search


def add_flows_argument(parser: argparse.ArgumentParser, all_help: str) -> None:
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument(
        "flows", nargs="*", default=[], metavar="FLOW", help="an id, or a glob in quotes"
    )
    which.add_argument("--all", action="store_true", help=all_help)


def chosen_flows(
    home: Home, names: list[str], suits: Callable[[FlowState], bool]
) -> tuple[list[str], list[str]]:
    """The ids, of which a glob gives only those that it `suits`; and those that it passed over.

    Raises UserError if any name fits nothing, so that a slip changes no flow.
    """
    if len(names) == 1 and not _is_glob(names[0]) and not may_be_run(names[0]):
        return names, []  # the request will check it, which spares reading the log
    from fsmcron.control.lookup import current_ids
    from fsmcron.log.reader import Log
    from fsmcron.views.history import flow_of_run

    state = Log.open(home).state
    known, chosen, matched = current_ids(home, state), [], []
    for name in names:
        if _is_glob(name):
            if not (found := [id for id in known if fnmatchcase(id, name)]):
                raise UserError(f"no flow matches {name!r}; fsmcron status lists them")
            matched += found
            chosen += [id for id in found if suits(state.flows.get(id) or FlowState(id))]
        elif name in known:
            chosen.append(name)
        elif (id := may_be_run(name) and flow_of_run(home, name)) or len(names) == 1:
            chosen.append(id or name)
        else:
            raise UnknownFlow(name, known)
    return list(dict.fromkeys(chosen)), sorted({*matched} - {*chosen})


def submit_each(
    home: Home, ids: list[str], request: Callable[[str], Request]
) -> tuple[dict[str, list[Event]], UserError | None]:
    """The events of each flow that was not refused, and the refusals, which stop no other."""
    done, refusals = {}, []
    for id in ids:
        try:
            done[id] = submit(home, request(id))
        except UserError as error:
            refusals.append(error)
    if len(refusals) > 1:
        refusals = [UserError("; ".join(dict.fromkeys(map(str, refusals))))]
    if refusals and not done:
        raise refusals[0]
    return done, refusals[0] if refusals else None
