"""Turn a step that the core has ordered into what its keeper needs."""

import os
from collections.abc import Mapping
from functools import cache
from shutil import which

import msgspec
from msgspec.structs import replace

from fsmcron.agents.environment import agent_directory
from fsmcron.agents.task import TASK_FILE, AgentTask, Joined, Terminal
from fsmcron.agents.vendor import unsupported_settings, vendor, vendors
from fsmcron.base.children import argv_of, module_command
from fsmcron.base.fields import Command
from fsmcron.base.git import CHECKOUT_VARIABLES
from fsmcron.base.home import Home
from fsmcron.core import health
from fsmcron.core.state import FlowState, Slot, State
from fsmcron.core.values import Origin
from fsmcron.flow.load import load_flow
from fsmcron.flow.spec import Worktree
from fsmcron.flow.variables import (
    credentials_in,
    from_env_file,
    masked_in,
    own_variables,
    secrets_in,
    withheld_from_shell,
)
from fsmcron.keeper import journal
from fsmcron.keeper.spec import DETACHED_MARK, OUTPUT_FILES, STEP_MARK, Pane, StepSpec
from fsmcron.runner.sessions import session_name
from fsmcron.sandbox.policy import is_inside

AGENT_MARK = "FSMCRON_AGENT"
# For an agent that reports no cost, and so is under no dollar budget.
TURNS_WITH_NO_COST = 200
# They describe the terminal that the daemon was started from, which no run is in.
NOT_INHERITED = dict.fromkeys((DETACHED_MARK, AGENT_MARK, "TMUX", "TMUX_PANE", "OLDPWD"))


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
    cwd = cwd or context.working_directory or _user_home()
    spec = StepSpec(
        journal=home.journal(id),
        cwd=cwd,
        env={**NOT_INHERITED, "PWD": cwd, **own, **_variables(home, state, flow, slot, id)},
        timeout=None if origin else step.timeout_seconds,
        folder=home.run_folder(slot.id),
        state_folder=_state_folder(home, flow),
        files=_files(slot),
        output=OUTPUT_FILES[step.kind],
        is_gate=step.kind == "gate",
        output_bytes=megabytes * 2**20 if megabytes else None,
        skip_when=step.skip_when,
        patterns=None if step.failure_patterns is None else list(step.failure_patterns),
        secrets=secrets_in(own),
        masked=masked_in(from_env_file(slot.plan.spec, own), own),
        credentials=credentials_in(own),
    )
    if slot.position in (0, slot.plan.position_of("run")):
        spec["payload"] = _payload(home, flow, slot)
    if origin and is_inside(cwd, worktree := home.worktree(origin.flow, origin.run)):
        spec["env"] |= {**dict.fromkeys(CHECKOUT_VARIABLES), "FSMCRON_WORKTREE": worktree}
    if step.in_tmux:
        spec["pane"] = Pane(
            program=which("tmux") or "tmux",
            socket=home.socket("tmux", create=True),
            session=session_name(flow.id, id),
            starter=module_command("fsmcron.runner.tmux"),
        )
    if not step.agent:
        spec["argv"] = _session_gate(flow) if step.command is None else argv_of(step.command)
    if step.agent or step.is_confined:
        spec["files"][TASK_FILE] = msgspec.json.encode(
            _agent_task(spec, home, state, flow, slot, own)
        )
        task_file, spec["env"][AGENT_MARK] = f"{spec['folder']}/{TASK_FILE}", "1"
    if step.agent:
        spec["argv"], spec["is_agent"] = module_command("fsmcron.agents.adapter", task_file), True
    elif step.is_confined:
        network = "network" if step.has_network else ""
        spec["argv"] = module_command("fsmcron.runner.confined", task_file, network, *spec["argv"])
    if step.folder == "worktree":
        base = context.worktree.base if isinstance(context.worktree, Worktree) else None
        spec["argv"] = module_command("fsmcron.runner.in_worktree", base or "", *spec["argv"])
    return spec


def _env_of(home: Home, origin: Origin) -> Mapping[str, str]:
    """With no daemon up, nothing else has read the file of the flow whose run is reopened."""
    file = load_flow(f"{home.flows}/{origin.file}", unsupported_settings) if origin.file else None
    return (file and file.env) or {}


def _state_folder(home: Home, flow: FlowState) -> str:
    return f"{home.state}/{flow.reopens.flow if flow.reopens else flow.id}"


def _payload(home: Home, flow: FlowState, slot: Slot) -> list[str | bytes]:
    taken = set(slot.events)
    payloads = [slot.payload, *(event.payload for event in flow.queue if event.id in taken)]
    return [
        f"{home.payloads}/{each.file}" if each.file else (each.text or "").encode()
        for each in filter(None, payloads)
    ]


def _session_gate(flow: FlowState) -> list[str]:
    """It skips the slot if the session is over, however recently and whoever was watching."""
    session = flow.job.session if flow.job else None
    assert session is not None
    return module_command("fsmcron.runner.session_gate", str(session.pid), session.born)


def _agent_task(
    spec: StepSpec, home: Home, state: State, flow: FlowState, slot: Slot, own: dict[str, str]
) -> AgentTask:
    """`own` are the flow's own variables, which its agent keeps whatever they are."""
    definition, job, pane = slot.spec, flow.job, spec.get("pane")
    step = slot.plan.steps[slot.plan.position_of("run")]
    agent, safety = vendor(definition.agent), replace(definition.safety, tier=step.tier)
    if safety.max_turns is None and not agent.reports_dollars:
        used = slot.usage.turns if slot.usage else 0
        safety = replace(safety, max_turns=max(TURNS_WITH_NO_COST - used, 1))
    # A key that config.json names is there to pay for all flows, and is not for their shells.
    keys = {name for each in vendors() for name in each.key_variables}
    passed = (*set(state.config.pass_env) - keys, *definition.context.pass_env)
    definition = replace(
        definition, agent=step.agent, safety=safety, prompt=slot.prompt or definition.prompt
    )
    host, into = slot.process and slot.process.into, None
    if host and not slot.interrupted and job and job.by.flow and job.by.run:
        terminal = Terminal(home.socket("tmux"), session_name(job.by.flow, home.name_on_disk(host)))
        into = Joined(home.run_folder(job.by.run), home.journal(host), terminal)
    continues = definition.context.resume or (job and slot.trigger == "wakeup")
    unfinished = slot.interrupted.conversation if slot.interrupted else None
    resume = unfinished or (flow.conversation if continues else None)
    named = definition.schedule.timezone if definition.schedule else None
    zone = state.zones.get(named or "", state.zone)
    task = AgentTask(
        definition,
        spec["folder"],
        spec["journal"],
        spec["state_folder"],
        pass_env=state.config.pass_env + definition.context.pass_env + tuple(own),
        terminal=Terminal(pane["socket"], pane["session"]) if pane else None,
        resume=resume,
        fork=job.conversation if job and not resume else None,
        into=into,
        output_bytes=spec["output_bytes"],
        due=zone.iso(slot.due),
        timezone=zone.name,
        was_interrupted=unfinished is not None,
        masked=tuple(from_env_file(definition, own)),
        withheld=tuple(withheld_from_shell(definition, own, passed)),
        is_budgeted=agent.reports_dollars and not slot.force,
    )
    return _reopened(task, flow.reopens) if flow.reopens else task


def _reopened(task: AgentTask, origin: Origin) -> AgentTask:
    """It goes on in the conversation itself, with its flow's cache, for as long as it is wanted."""
    safety = replace(task.flow.safety, max_turns=False, max_cost_usd=False)
    flow = replace(task.flow, id=origin.flow, safety=safety)
    return replace(task, flow=flow, resume=task.conversation, fork=None, is_reopened=True)


def _variables(home: Home, state: State, flow: FlowState, slot: Slot, id: str) -> dict[str, str]:
    folder = home.run_folder(slot.id)
    return {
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
        STEP_MARK: journal.mark_of(home.journal(id)),
    }


def _files(slot: Slot) -> dict[str, bytes | None]:
    if slot.steps_started == 1:
        return {"gate-output": b""}
    if slot.position > slot.plan.position_of("run"):
        return {OUTPUT_FILES[slot.step.kind]: None}
    # What an attempt that failed offered must not be saved by one that succeeds.
    offer = None if slot.cursor is None else slot.cursor.encode()
    return {"cursor": offer, OUTPUT_FILES["gate"]: None}


@cache
def _user_home() -> str:
    return os.path.expanduser("~")
