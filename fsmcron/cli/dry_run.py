"""`run --dry-run`: what a run would start, worked out by the code that starts real ones."""

import os
import shlex
import time
from contextlib import chdir
from typing import Any

import msgspec

from fsmcron.agents.environment import agent_environment
from fsmcron.agents.prompt import prompt_of
from fsmcron.agents.rights import Rights
from fsmcron.agents.stream import Refusal
from fsmcron.agents.task import TASK_FILE, AgentTask
from fsmcron.agents.vendor import vendor
from fsmcron.base.children import argv_of
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import plain
from fsmcron.control.lookup import current_flow
from fsmcron.core.state import FlowState, Slot
from fsmcron.flow.load import load_config
from fsmcron.flow.plan import Plan, compile_steps
from fsmcron.keeper.step import environment_for
from fsmcron.log.reader import Log
from fsmcron.runner.launch import step_spec
from fsmcron.views import terminal

RUN = "RUN"


def show(home: Home, flow_id: str, *, as_json: bool) -> int:
    try:
        shown = _preview(home, flow_id)
    except Refusal as refusal:
        raise UserError(f"{flow_id} would be refused: {refusal.detail}") from None
    if as_json:
        terminal.print_json(shown)
        return 0
    words = {
        "argv": shlex.join,
        "verify": shlex.join,
        "environment": " ".join,
        "withheld": " ".join,
    }
    shown["timeout_seconds"] = f"{limit:.10g}" if (limit := shown["timeout_seconds"]) else None
    shown["preflight"] = "\n".join(map(shlex.join, shown["preflight"]))
    for name, value in shown.items():
        if value:
            text = plain(words[name](value) if name in words else str(value), lines=True)
            print(f"{name:16} " + text.replace("\n", "\n" + " " * 17))
    return 0


def _preview(home: Home, flow_id: str) -> dict[str, Any]:
    state, now = Log.open(home).state, time.time()
    state.config = load_config(home.config)
    flow, file = current_flow(home, state, flow_id)
    known = state.flows.get(flow_id) or FlowState(flow_id)
    plan = Plan(flow, known.version, compile_steps(flow))
    slot = Slot(RUN, "manual", now, 0, plan=plan, position=plan.position_of("run"), steps_started=1)
    spec = step_spec(home, state, known, slot, f"{RUN}.1", (file and file.env) or {})
    environment = environment_for(spec, dict(os.environ))
    shown: dict[str, Any] = {
        "flow": flow_id,
        "directory": spec["cwd"],
        "worktree": bool(flow.context.worktree),
        "interactive": flow.interactive,
        "timeout_seconds": flow.timeout_seconds,
        "preflight": [argv_of(gate.command) for gate in flow.gates],
        "verify": next((argv_of(check.command) for check in flow.checks), None),
    }
    if flow.command is not None:
        return shown | {"argv": argv_of(flow.command), "environment": sorted(environment)}
    task = msgspec.json.decode(spec["files"][TASK_FILE] or b"", type=AgentTask)
    kept = agent_environment(environment, task.pass_env)
    with chdir(spec["cwd"]):
        if flow.safety.tier != "elevated":
            rights = Rights(task, kept, spec["cwd"], "/var/tmp/TMPDIR")
            task = msgspec.structs.replace(task, policy=rights.sandbox().policy)
        prompt = prompt_of(task)
        invocation = vendor(flow.agent).preview(task, prompt, kept)
    return shown | {
        "agent": flow.agent,
        "tier": flow.safety.tier,
        "prompt": prompt,
        "argv": invocation.argv,
        "note": invocation.note,
        "environment": sorted(kept | invocation.env),
        "withheld": sorted(environment.keys() - kept.keys()),
    }
