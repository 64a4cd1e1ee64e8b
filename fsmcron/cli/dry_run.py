"""`run --dry-run`: what a run would start, worked out by the code that starts real ones."""

import os
import shlex
import time
from contextlib import chdir
from typing import Any

import msgspec

from fsmcron.agents.environment import agent_environment
from fsmcron.agents.prompt import prompt_of
from fsmcron.agents.stream import Refusal
from fsmcron.agents.task import TASK_FILE, AgentTask
from fsmcron.agents.vendor import vendor
from fsmcron.base.children import argv_of
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import plain
from fsmcron.control.lookup import current_flow
from fsmcron.core.state import FlowState, Slot, Step
from fsmcron.flow.load import load_config
from fsmcron.keeper.step import environment_for
from fsmcron.log.reader import Log
from fsmcron.runner.launch import step_spec
from fsmcron.views import terminal

RUN = "RUN"


def show(home: Home, flow_id: str, *, as_json: bool) -> int:
    try:
        plan = _plan(home, flow_id)
    except Refusal as refusal:
        raise UserError(f"{flow_id} would be refused: {refusal.detail}") from None
    if as_json:
        terminal.print_json(plan)
        return 0
    words = {
        "argv": shlex.join,
        "verify": shlex.join,
        "environment": " ".join,
        "withheld": " ".join,
    }
    plan["timeout_seconds"] = f"{limit:.10g}" if (limit := plan["timeout_seconds"]) else None
    plan["preflight"] = "\n".join(map(shlex.join, plan["preflight"]))
    for name, value in plan.items():
        if value:
            text = plain(words[name](value) if name in words else str(value), lines=True)
            print(f"{name:16} " + text.replace("\n", "\n" + " " * 17))
    return 0


def _plan(home: Home, flow_id: str) -> dict[str, Any]:
    state, now = Log.open(home).state, time.time()
    state.config = load_config(home.config)
    flow, file = current_flow(home, state, flow_id)
    known = state.flows.get(flow_id) or FlowState(flow_id)
    slot, step = Slot(RUN, "manual", now, 0, steps=1), Step(f"{RUN}.1", "run", 0, now, flow)
    spec = step_spec(home, state, known, slot, step, (file and file.env) or {})
    environment = environment_for(spec, dict(os.environ))
    plan: dict[str, Any] = {
        "flow": flow_id,
        "directory": spec["cwd"],
        "worktree": bool(flow.context.worktree),
        "interactive": flow.interactive,
        "timeout_seconds": flow.timeout_seconds,
        "preflight": [argv_of(gate.command) for gate in flow.gates],
        "verify": flow.verify and argv_of(flow.verify),
    }
    if flow.command is not None:
        return plan | {"argv": argv_of(flow.command), "environment": sorted(environment)}
    task = msgspec.json.decode(spec["files"][TASK_FILE] or b"", type=AgentTask)
    kept = agent_environment(environment, task.pass_env)
    with chdir(spec["cwd"]):
        prompt = prompt_of(task)
        invocation = vendor(flow.agent).preview(task, prompt, kept)
    return plan | {
        "agent": flow.agent,
        "tier": flow.safety.tier,
        "prompt": prompt,
        "argv": invocation.argv,
        "note": invocation.note,
        "environment": sorted(kept | invocation.env),
        "withheld": sorted(environment.keys() - kept.keys()),
    }
