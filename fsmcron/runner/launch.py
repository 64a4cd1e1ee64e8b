"""Turn a step that the core has ordered into what its keeper needs."""

import os
from collections.abc import Mapping
from functools import cache
from shutil import which

import msgspec

from fsmcron.agents.task import TASK_FILE, AgentTask, Joined, Terminal
from fsmcron.base.children import argv_of, module_command
from fsmcron.base.fields import Command
from fsmcron.base.home import Home
from fsmcron.core import health, verdicts
from fsmcron.core.state import FlowState, Slot, State, Step
from fsmcron.flow.spec import Worktree
from fsmcron.flow.variables import credentials_in, own_variables, secrets_in
from fsmcron.keeper.spec import DETACHED_MARK, OUTPUT_FILES, STEP_MARK, Pane, StepSpec
from fsmcron.runner.sessions import session_name

AGENT_MARK = "FSMCRON_AGENT"
# They describe the terminal that the daemon was started from, which no run is in.
NOT_INHERITED = dict.fromkeys((DETACHED_MARK, AGENT_MARK, "TMUX", "TMUX_PANE", "OLDPWD"))


def health_spec(home: Home, command: Command, step: str) -> StepSpec:
    journal = home.journal(step)
    return StepSpec(
        kind="health",
        journal=journal,
        argv=argv_of(command),
        cwd=_user_home(),
        env={**NOT_INHERITED, "FSMCRON_HOME": home.path, STEP_MARK: journal},
        timeout=health.TIMEOUT_SECONDS,
        secrets=secrets_in({}),
        credentials=[],
    )


def step_spec(
    home: Home, state: State, flow: FlowState, slot: Slot, step: Step, env: Mapping[str, str]
) -> StepSpec:
    """`env` holds the values of the flow's own `env`. Raises UserError for a bad `env_file`."""
    context = step.spec.context
    own = own_variables(step.spec, env)
    megabytes = state.config.retention.run_mb
    cwd = context.working_directory or _user_home()
    spec = StepSpec(
        kind=step.kind,
        journal=home.journal(step.id),
        cwd=cwd,
        env={**NOT_INHERITED, "PWD": cwd, **own, **_variables(home, state, flow, slot, step)},
        folder=home.run_folder(slot.id),
        state_folder=f"{home.state}/{flow.id}",
        files=_files(slot, step),
        output_bytes=megabytes * 2**20 if megabytes else None,
        secrets=secrets_in(own),
        credentials=credentials_in(own),
    )
    if step.kind != "verify" and step.index == 0:
        signals = [*filter(None, [slot.payload]), *flow.queue[: slot.events]]
        spec["payload"] = [
            f"{home.payloads}/{each.file}" if each.file else (each.text or "").encode()
            for each in signals
        ]
    if step.kind == "gate":
        gate = step.spec.gates[step.index]
        spec["argv"], spec["timeout"] = argv_of(gate.command), gate.timeout_seconds or None
        spec["skip_when"] = gate.skip_when
    elif step.kind == "verify":
        assert step.spec.verify is not None
        spec["argv"], spec["timeout"] = argv_of(step.spec.verify), verdicts.VERIFY_SECONDS
    else:
        _add_run(spec, home, step, flow.id)
        if step.spec.is_agent:
            task = _agent_task(spec, home, state, flow, slot, step)
            spec["files"][TASK_FILE] = msgspec.json.encode(
                msgspec.structs.replace(task, pass_env=(*task.pass_env, *own))
            )
    if context.worktree and step.kind != "gate":
        base = context.worktree.base if isinstance(context.worktree, Worktree) else None
        spec["argv"] = module_command("fsmcron.runner.in_worktree", base or "", *spec["argv"])
    return spec


def _add_run(spec: StepSpec, home: Home, step: Step, flow_id: str) -> None:
    patterns = step.spec.failure_patterns
    spec["timeout"] = step.spec.timeout_seconds
    spec["patterns"] = None if patterns is None else list(patterns)
    if step.spec.command is not None:
        spec["argv"] = argv_of(step.spec.command)
    else:
        task = f"{spec['folder']}/{TASK_FILE}"
        spec["argv"] = module_command("fsmcron.agents.adapter", task)
        spec["is_agent"], spec["env"][AGENT_MARK] = True, "1"
    if step.spec.interactive:
        socket = home.socket("tmux", create=True)
        program = which("tmux") or "tmux"
        spec["pane"] = Pane(
            program=program,
            socket=socket,
            session=session_name(flow_id, step.id),
            starter=module_command("fsmcron.runner.tmux"),
        )


def _agent_task(
    spec: StepSpec, home: Home, state: State, flow: FlowState, slot: Slot, step: Step
) -> AgentTask:
    definition, job, pane = step.spec, flow.job, spec.get("pane")
    if slot.prompt:
        definition = msgspec.structs.replace(definition, prompt=slot.prompt)
    into = None
    if step.into and job and job.by.flow and job.by.run:
        terminal = Terminal(home.socket("tmux"), session_name(job.by.flow, step.into))
        into = Joined(home.run_folder(job.by.run), home.journal(step.into), terminal)
    continues = definition.context.resume or (job and slot.trigger == "wakeup")
    resume = flow.conversation if continues else None
    return AgentTask(
        definition,
        spec["folder"],
        spec["journal"],
        spec["state_folder"],
        pass_env=state.config.pass_env + definition.context.pass_env,
        terminal=Terminal(pane["socket"], pane["session"]) if pane else None,
        resume=resume,
        fork=job.conversation if job and not resume else None,
        into=into,
        output_bytes=spec["output_bytes"],
    )


def _variables(home: Home, state: State, flow: FlowState, slot: Slot, step: Step) -> dict[str, str]:
    folder = home.run_folder(slot.id)
    return {
        "FSMCRON_HOME": home.path,
        "FSMCRON_FLOW": flow.id,
        "FSMCRON_FLOW_DIR": flow.directory,
        "FSMCRON_RUN": slot.id,
        "FSMCRON_DUE": state.zone.iso(slot.due),
        "FSMCRON_STATE_DIR": f"{home.state}/{flow.id}",
        "FSMCRON_PAYLOAD": f"{folder}/payload",
        "FSMCRON_GATE_OUTPUT": f"{folder}/gate-output",
        "FSMCRON_CURSOR": flow.cursor or "",
        "FSMCRON_CURSOR_FILE": f"{folder}/cursor",
        STEP_MARK: home.journal(step.id),
    }


def _files(slot: Slot, step: Step) -> dict[str, bytes | None]:
    if slot.steps == 1:
        return {"gate-output": b""}
    if step.kind == "verify":
        return {OUTPUT_FILES["verify"]: None}
    # What an attempt that failed offered must not be saved by one that succeeds.
    offer = None if slot.cursor is None else slot.cursor.encode()
    return {"cursor": offer, OUTPUT_FILES["gate"]: None}


@cache
def _user_home() -> str:
    return os.path.expanduser("~")
