"""Turn a step that the core has ordered into what its keeper needs."""

import os
from collections.abc import Mapping
from functools import cache
from shutil import which

import msgspec

from fsmcron.agents.environment import agent_directory
from fsmcron.agents.run_files import ANSWER_FILE, ITEM_FILE, feedback_file, output_file
from fsmcron.agents.task import TASK_FILE
from fsmcron.agents.vendor import unsupported_settings
from fsmcron.base.children import argv_of, module_command
from fsmcron.base.fields import Command
from fsmcron.base.git import CHECKOUT_VARIABLES
from fsmcron.base.home import Home
from fsmcron.core import health
from fsmcron.core.state import FlowState, Slot, State
from fsmcron.core.values import Origin
from fsmcron.flow.load import load_flow
from fsmcron.flow.plan import OWN_KINDS
from fsmcron.flow.secrets import credentials_in, from_env_file, masked_in, secrets_in
from fsmcron.flow.variables import own_variables
from fsmcron.keeper import journal
from fsmcron.keeper.spec import DETACHED_MARK, GATE_OUTPUT, STEP_MARK, Pane, StepSpec
from fsmcron.runner.agent_task import agent_task
from fsmcron.runner.own_task import OWN_TASK_FILE, WorktreeTask, own_task, worktree_task
from fsmcron.runner.run_inputs import run_inputs
from fsmcron.runner.sessions import session_of
from fsmcron.runner.worktree_record import secrets_file
from fsmcron.sandbox.policy import is_inside

AGENT_MARK = "FSMCRON_AGENT"
# Not the agent's own file, from which `logs` learns how to show the run.
CONFINED_TASK_FILE = "confined.json"
# They describe the terminal or the run that the daemon was started from, and not its own runs.
NOT_INHERITED = dict.fromkeys(
    (DETACHED_MARK, AGENT_MARK, "TMUX", "TMUX_PANE", "OLDPWD")
) | dict.fromkeys(("FSMCRON_FEEDBACK", "FSMCRON_ITEM", "FSMCRON_ITEM_KEY"))


def health_spec(home: Home, command: Command, step: str) -> StepSpec:
    path = home.journal(step)
    return StepSpec(
        journal=path,
        argv=argv_of(command),
        cwd=_user_home(),
        env={**NOT_INHERITED, "FSMCRON_HOME": home.path, STEP_MARK: journal.mark_of(path)},
        timeout=health.TIMEOUT_SECONDS,
        secrets=secrets_in({}),
        masked=[],
        credentials=[],
    )


def step_spec(
    home: Home, state: State, flow: FlowState, slot: Slot, id: str, env: Mapping[str, str]
) -> StepSpec:
    """For the slot's step. `env` has the values of the flow's `env`. Raises UserError."""
    step, context = slot.step, slot.plan.spec.context
    origin = flow.reopens
    own = own_variables(slot.plan.spec, _env_of(home, origin) if origin else env)
    megabytes = state.config.retention.run_mb
    cwd = agent_directory(home, slot.plan.spec) if step.agent else None
    cwd = cwd or context.directory or _user_home()
    spec = StepSpec(
        journal=home.journal(id),
        cwd=cwd,
        env={**NOT_INHERITED, "PWD": cwd, **own, **_variables(home, state, flow, slot, id)},
        timeout=None if origin else step.timeout_seconds,
        folder=home.run_folder(slot.id),
        state_folder=_state_folder(home, flow),
        files=_files(slot),
        output=output_file(step, slot.round),
        is_gate=step.kind == "gate",
        output_bytes=megabytes * 2**20 if megabytes else None,
        skip_when=step.skip_when,
        patterns=None if step.failure_patterns is None else list(step.failure_patterns),
        secrets=secrets_in(own),
        masked=masked_in(from_env_file(slot.plan.spec, own), own),
        credentials=credentials_in(own),
    )
    if slot.position == 0 or slot.steps_started == 1 + slot.restarts or slot.state == "running":
        spec["joined"] = run_inputs(home, flow, slot)
    if step.kind == "run" and not step.agent:
        spec["has_markers"] = True
        if slot.plan.spec.deliver or slot.plan.spec.reviewers:
            spec["answer"] = ANSWER_FILE
    if origin and is_inside(
        cwd, worktree := home.worktree(origin.flow, origin.place or origin.run)
    ):
        spec["env"] |= {**dict.fromkeys(CHECKOUT_VARIABLES), "FSMCRON_WORKTREE": worktree}
    if step.in_tmux:
        spec["pane"] = Pane(
            program=which("tmux") or "tmux",
            socket=home.socket("tmux", create=True),
            session=session_of(home, flow, slot),
            starter=module_command("fsmcron.runner.tmux"),
        )
    in_worktree = worktree_task(flow, slot) if step.folder == "worktree" else None
    is_confined = step.is_confined or _sets_up_agents_work(slot, in_worktree)
    spec["argv"] = _argv(spec, home, state, flow, slot, own, is_confined=is_confined)
    if (options := slot.plan.spec.worktree) and options.copy:
        spec["secrets_file"] = secrets_file(home.worktree(flow.id, slot.place))
    if in_worktree:
        task = msgspec.json.encode(in_worktree).decode()
        spec["argv"] = module_command("fsmcron.runner.in_worktree", task, *spec["argv"])
    return spec


def _argv(
    spec: StepSpec,
    home: Home,
    state: State,
    flow: FlowState,
    slot: Slot,
    own: dict[str, str],
    *,
    is_confined: bool,
) -> list[str]:
    """It adds to `spec` whatever that program must find."""
    step = slot.step
    if step.kind in OWN_KINDS:
        spec["files"][OWN_TASK_FILE] = msgspec.json.encode(own_task(spec, home, flow, slot, own))
        return module_command("fsmcron.runner.own_step", f"{spec['folder']}/{OWN_TASK_FILE}")
    if not (step.agent or is_confined):
        return _session_gate(flow) if step.command is None else argv_of(step.command)
    task = agent_task(spec, home, state, flow, slot, own)
    name = TASK_FILE if step.agent else CONFINED_TASK_FILE
    task_file, spec["env"][AGENT_MARK] = f"{task.folder}/{name}", "1"
    spec["files"][task_file.removeprefix(f"{spec['folder']}/")] = msgspec.json.encode(task)
    if step.command is None:
        spec["is_agent"] = True
        return module_command("fsmcron.agents.adapter", task_file)
    network, argv = "network" if step.has_network else "", argv_of(step.command)
    return module_command("fsmcron.runner.confined", task_file, step.kind, network, *argv)


def _sets_up_agents_work(slot: Slot, task: WorktreeTask | None) -> bool:
    """A worktree that starts from a pull request or a leader's tree has scripts an agent wrote."""
    spec = slot.plan.spec
    if slot.step.kind != "setup" or not (setup := spec.setup_options) or setup.outside:
        return False
    return spec.is_sandboxed and bool(task and (task.pull_request or task.leader))


def _env_of(home: Home, origin: Origin) -> Mapping[str, str]:
    """With no daemon up, nothing else has read the file of the flow whose run is reopened."""
    file = load_flow(f"{home.flows}/{origin.file}", unsupported_settings) if origin.file else None
    return (file and file.env) or {}


def _state_folder(home: Home, flow: FlowState) -> str:
    return f"{home.state}/{flow.reopens.flow if flow.reopens else flow.id}"


def _session_gate(flow: FlowState) -> list[str]:
    """It skips the slot if the session is over, however recently and whoever was watching."""
    session = flow.job.session if flow.job else None
    assert session is not None
    return module_command("fsmcron.runner.session_gate", str(session.pid), session.born)


def _variables(home: Home, state: State, flow: FlowState, slot: Slot, id: str) -> dict[str, str]:
    folder, feedback = home.run_folder(slot.id), slot.feedback
    variables = {
        "FSMCRON_HOME": home.path,
        "FSMCRON_FLOW": flow.id,
        "FSMCRON_FLOW_DIR": flow.directory,
        "FSMCRON_RUN": slot.id,
        "FSMCRON_DUE": state.zone.iso(slot.due),
        "FSMCRON_STATE_DIR": _state_folder(home, flow),
        "FSMCRON_PAYLOAD": f"{folder}/payload",
        "FSMCRON_GATE_OUTPUT": f"{folder}/gate-output",
        "FSMCRON_CURSOR": flow.cursor or "",
        "FSMCRON_CURSOR_FILE": f"{folder}/cursor",
        "FSMCRON_ROUND": str(slot.round),
        STEP_MARK: journal.mark_of(home.journal(id)),
    }
    if slot.item:
        variables |= {"FSMCRON_ITEM": f"{folder}/{ITEM_FILE}", "FSMCRON_ITEM_KEY": slot.item.key}
    elif (key := flow.item_handed_to(slot)) is not None:
        variables["FSMCRON_ITEM_KEY"] = key
    if feedback:
        name = feedback_file(slot.plan, feedback, slot.round - 1)
        variables["FSMCRON_FEEDBACK"] = f"{folder}/{name}"
    if slot.step.kind == "send":
        pull_request = slot.delivery.pull_request
        variables["FSMCRON_ANSWER"] = f"{folder}/{ANSWER_FILE}"
        variables["FSMCRON_PULL_REQUEST"] = pull_request.url if pull_request else ""
        # With its time, since another home gives out the same ids.
        variables["FSMCRON_DELIVERY"] = f"{flow.id}-{slot.id}-{int(slot.due)}"
        if slot.plan.spec.context.worktree:
            variables["FSMCRON_WORKTREE"] = home.worktree(flow.id, slot.place)
    return variables


def _files(slot: Slot) -> dict[str, bytes | None]:
    if slot.steps_started == 1 + slot.restarts:
        return {"gate-output": b""}
    if slot.state in ("verifying", "delivering"):
        return {output_file(slot.step, slot.round): None}
    if slot.feedback and not slot.interrupted:
        return {}
    # What an attempt that failed offered must not be saved by one that succeeds.
    offer = None if slot.cursor is None else slot.cursor.encode()
    return {"cursor": offer, GATE_OUTPUT: None}


@cache
def _user_home() -> str:
    return os.path.expanduser("~")
