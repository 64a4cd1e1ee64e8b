"""A flow as it would run now: from its file, which a daemon may not have seen yet, or the log."""

from fsmcron.agents.vendor import unsupported_settings
from fsmcron.base.errors import UnknownFlow, UserError
from fsmcron.base.home import Home
from fsmcron.core.state import State
from fsmcron.core.values import JOB_PREFIX
from fsmcron.flow.folder import Folder, assign_ids
from fsmcron.flow.load import FlowFile, load_flow
from fsmcron.flow.spec import Flow
from fsmcron.log.reader import Log


def owners(state: State) -> dict[str, str]:
    """Each file's name, with the id that it had when it was last seen."""
    return {flow.source: flow.id for flow in state.flows.values() if flow.exists and flow.source}


def current_flow(home: Home, state: State, id: str) -> tuple[Flow, FlowFile | None]:
    """The definition, and its file unless it is a job. Raises UserError if broken or unknown."""
    known = state.flows.get(id)
    if known and known.job and known.spec and known.exists:
        return known.spec, None
    likeliest = load_flow(
        f"{home.flows}/{(known and known.source) or f'{id}.json'}", unsupported_settings
    )
    if likeliest.flow and likeliest.id == id:
        return likeliest.flow, likeliest
    assigned = assign_ids(Folder(home.flows, unsupported_settings).scan(), owners(state))
    if id not in assigned:
        if id.startswith(JOB_PREFIX) and Log.open(home).find(id).removed:
            raise UserError(f"{id} is over, and will not run again; see fsmcron history {id}")
        raise UnknownFlow(id, [*assigned, *state.jobs])
    file, problems = assigned[id]
    if problems or not file.flow:
        raise UserError(f"{file.path}: {'; '.join(problems)}")
    return file.flow, file
