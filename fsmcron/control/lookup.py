"""A flow as it would run now: from its file, which a daemon may not have seen yet, or the log."""

import os
from contextlib import suppress

from msgspec import structs

from fsmcron.agents.vendor import unsupported_settings
from fsmcron.base.errors import UnknownFlow, UserError
from fsmcron.base.home import Home
from fsmcron.base.text import encodable
from fsmcron.core.state import FlowState, State
from fsmcron.core.values import JOB_PREFIX
from fsmcron.flow.folder import Folder, assign_ids
from fsmcron.flow.load import FlowFile, load_flow
from fsmcron.flow.spec import Flow
from fsmcron.log.reader import Log
from fsmcron.schedule.timetable import timetable
from fsmcron.schedule.tzdb import load_zone, machine_zone_name


def owners(state: State) -> dict[str, str]:
    """Each file's name, with the id that it had when it was last seen."""
    return {flow.source: flow.id for flow in state.flows.values() if flow.exists and flow.source}


def flow_files(home: Home, state: State) -> dict[str, tuple[FlowFile, list[str]]]:
    """Each id in the flows folder now, with its file and its problems."""
    known = owners(state)
    return assign_ids(Folder(home.flows, unsupported_settings).scan(known), known)


def current_ids(home: Home, state: State) -> list[str]:
    """Those of the flows that have a file now, and of the jobs."""
    files = flow_files(home, state)
    return sorted({*files, *state.jobs})


def other_files(home: Home) -> set[str]:
    """The names of the Markdown files in the flows folder that are not flows."""
    folder = Folder(home.flows, unsupported_settings)
    with suppress(UserError):
        folder.scan()
    return {encodable(os.path.basename(file.path)) for file in folder.others}


def unloaded_flows(home: Home, state: State, names: list[str], now: float) -> list[FlowState]:
    """The flows in files that no daemon has seen, as they would be if one loaded them now."""
    files = [load_flow(f"{home.flows}/{name}", unsupported_settings) for name in names]
    flows = []
    for id, (file, problems) in assign_ids(files, {}).items():
        known = state.flows.get(id) or FlowState(id)
        if known.exists or known.slots:
            continue
        source = os.path.basename(file.path)
        flow = structs.replace(known, spec=file.flow, source=source, removed=None, due=None)
        flow.directory = encodable(os.path.dirname(file.real_path))
        flow.error = encodable(f"{source}: {'; '.join(problems)}") if problems else None
        if file.flow and (schedule := file.flow.schedule):
            with suppress(UserError):  # a bad TZ in this shell is no reason to show nothing
                zone = load_zone(schedule.timezone or machine_zone_name())
                flow.due = timetable(schedule, zone).after(now)
        flows.append(flow)
    return flows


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
    assigned = flow_files(home, state)
    if id not in assigned:
        if id.startswith(JOB_PREFIX) and Log.open(home).find(id).removed:
            raise UserError(f"{id} is over, and will not run again; see fsmcron history {id}")
        raise UnknownFlow(id, [*assigned, *state.jobs])
    file, problems = assigned[id]
    if problems or not file.flow:
        raise UserError(f"{file.path}: {'; '.join(problems)}")
    return file.flow, file
