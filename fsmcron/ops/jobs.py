"""Make a job, for `at` and the MCP server alike. None is accepted that could not fire."""

import os
import time
from collections.abc import Callable, Collection

import msgspec
from msgspec import structs

from fsmcron.agents.environment import agent_environment, without_conversation
from fsmcron.agents.vendor import unsupported_settings, vendor
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.control.caller import ancestors
from fsmcron.control.protocol import daemon_pid
from fsmcron.control.requests import submit
from fsmcron.core import rights
from fsmcron.core.events import Defined, Planned, WakeupSet
from fsmcron.core.inputs import CreateJob, SetWakeup
from fsmcron.core.state import FlowState, State
from fsmcron.core.values import Caller, Session
from fsmcron.flow.env_file import read_env_file
from fsmcron.flow.load import load_config
from fsmcron.flow.machine import Machine
from fsmcron.flow.spec import Flow
from fsmcron.flow.validation import flow_problems
from fsmcron.log.reader import Log
from fsmcron.ops import start_stop
from fsmcron.schedule.spec import Schedule
from fsmcron.schedule.when import user_zone
from fsmcron.schedule.zone import Zone

TITLE_CHARS = 60

Timing = Callable[[float, Zone], Schedule]
"""A schedule, from the time now and the daemon's zone. It raises UserError to refuse."""


def make_job(
    home: Home, by: Caller, draft: Flow, timing: Timing, session: Session | None = None
) -> tuple[FlowState, State]:
    """The job as it was logged, and the home's state. The daemon is started if need be."""
    msgspec.json.encode(draft)  # refuses text that is not UTF-8
    home.create()
    if daemon_pid(home) is None:  # a request that will be refused must not start one
        _check(by, draft, timing, Log.open(home).state, user_zone(), _path_for(home, by))
    state = ensure_daemon(home, by)
    spec = _check(by, draft, timing, state, state.zone, state.path)
    conversation = None
    if by.agent:
        conversation = vendor(spec.agent).calling_conversation([each.pid for each in ancestors()])
    events = submit(home, CreateJob(by, spec, conversation, session))
    # From the events, since a job that is due at once may be over before the log is read again.
    made = next(event for event in events if isinstance(event, Defined))
    plan = next(event for event in events if isinstance(event, Planned))
    fires = plan.fires or plan.due
    return FlowState(made.flow, spec=made.spec, job=made.job, due=plan.due, fires=fires), state


def set_wakeup(home: Home, request: SetWakeup) -> float | None:
    """When the calling run's flow will now fire, if ever."""
    wakeup = next(each for each in submit(home, request) if isinstance(each, WakeupSet)).wakeup
    return wakeup.at if wakeup else None


def ensure_daemon(home: Home, by: Caller) -> State:
    """The state under a daemon that is ready. One started here is not a part of the caller."""
    is_up = daemon_pid(home) is not None  # and then a broken config.json is no obstacle
    start_stop.start(home, _without_agent() if is_up else _daemon_environment(home, by))
    return Log.open(home).state


def title_of(text: str) -> str:
    line = " ".join(text[: 10 * TITLE_CHARS].split())
    return line if len(line) <= TITLE_CHARS else f"{line[: TITLE_CHARS - 1]}…"


def _check(by: Caller, draft: Flow, timing: Timing, state: State, zone: Zone, path: str) -> Flow:
    if by.agent and draft.command is not None:
        raise UserError("an agent can schedule only a prompt, never a shell command")
    if by.agent and (run := rights.calling_run(state, by)):
        draft = structs.replace(draft, agent=run[1].plan.spec.agent)
    spec = structs.replace(draft, schedule=timing(time.time(), zone))
    problems = [
        *flow_problems(spec, unsupported_settings),
        *Machine(state.config).flow_problems(spec, {"PATH": path}),
    ]
    if problems:
        raise UserError("; ".join(problems))
    return spec


def _daemon_environment(home: Home, by: Caller) -> dict[str, str]:
    state = Log.open(home).state
    specs = [flow.spec for flow in state.flows.values() if flow.spec]
    passed = {name for spec in specs for name in spec.context.pass_env}
    passed.update(load_config(home.config).pass_env)
    environment = _without_agent(passed)
    if run := rights.calling_run(state, by):  # one flow's secrets must not reach all the others
        context = run[1].plan.spec.context
        for name in (*context.env, *(read_env_file(context.env_file) if context.env_file else ())):
            environment.pop(name, None)
    return environment | {"PATH": _path_for(home, by)}


def _without_agent(keys_to_keep: Collection[str] = ()) -> dict[str, str]:
    return without_conversation(agent_environment(os.environ, keys_to_keep))


def _path_for(home: Home, by: Caller) -> str:
    """An agent may give its servers a bare PATH, and the user's flows need the last daemon's."""
    earlier = Log.open(home).state.path if by.agent else ""
    folders = f"{earlier}:{os.environ.get('PATH', os.defpath)}".split(":")
    return ":".join(dict.fromkeys(filter(None, folders)))
