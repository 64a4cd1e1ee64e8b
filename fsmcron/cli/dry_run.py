"""`run --dry-run`: what a run would start, worked out by the code that starts real ones."""

import os
import shlex
import time
from contextlib import chdir
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from fsmcron.agents.environment import agent_environment
from fsmcron.agents.prompt import prompt_of
from fsmcron.agents.refusal import Refusal
from fsmcron.agents.rights import Rights
from fsmcron.agents.task import TASK_FILE, AgentTask
from fsmcron.agents.vendor import vendor
from fsmcron.base.children import argv_of
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.cli.dry_listing import in_lines, would_list
from fsmcron.control.lookup import current_flow
from fsmcron.core.state import FlowState, Slot, State
from fsmcron.core.values import Listed, Payload
from fsmcron.flow.config import Config
from fsmcron.flow.load import load_config
from fsmcron.flow.plan import Plan, StepKind, compile_steps
from fsmcron.flow.spec import Check, Deliver, Flow, PullRequest, Setup
from fsmcron.keeper.spec import StepSpec
from fsmcron.keeper.step import environment_for
from fsmcron.log.reader import Log
from fsmcron.runner.launch import step_spec
from fsmcron.sandbox.policy import Policy, is_inside, real_path
from fsmcron.sandbox.repository import repository_at
from fsmcron.views import terminal
from fsmcron.views.rights import flow_limits, flow_rights
from fsmcron.views.rights_text import in_words

RUN, SCRATCH = "RUN", "/var/tmp/TMPDIR"
# An agent's settings and briefing are each one argument, of thousands of characters.
LONGEST_ARGUMENT, LONGEST_ARGV = 60, 40


class Preview(NamedTuple):
    facts: dict[str, Any]
    policy: Policy | None = None


class UntouchedHome(Home):
    def socket(self, name: str, *, create: bool = False) -> str:
        return super().socket(name)


def show(home: Home, flow_id: str, *, as_json: bool) -> int:
    state = (log := Log.open(home)).state
    state.config = load_config(home.config)
    flow, file = current_flow(home, state, flow_id)
    if file:  # which the log may not have seen yet
        known = state.flows.setdefault(flow_id, FlowState(flow_id))
        known.directory = os.path.dirname(file.real_path)
    env, directories = (file and file.env) or {}, flow.context.directories
    listing, failure = None, None
    if flow.has_items:
        step = _step_spec(home, state, flow_id, flow, env, "list")
        try:
            listing = would_list(log, state.find(flow_id, past=True), flow, step)
        except UserError as error:  # its rights are worth seeing all the same
            failure = error
        if not flow.items:  # each directory's run is much like the first's
            flow = flow.in_directory(next(filter(os.path.isdir, directories), directories[0]))
    try:
        preview = _preview(home, state, flow_id, flow, env)
    except Refusal as refusal:
        raise UserError(f"{flow_id} would be refused: {refusal.detail}") from None
    if listing:
        preview.facts["items"] = listing
    if as_json:
        rights, limits = flow_rights(flow, preview.policy), flow_limits(flow, state.config)
        terminal.print_json(preview.facts | {"rights": rights, "limits": limits})
    else:
        terminal.print_fields(_lines(preview, flow, state.config))
    if failure:
        raise failure
    return 0


def _lines(preview: Preview, flow: Flow, config: Config) -> list[tuple[str, object]]:
    """What it is, then what it may do, and last how it is started."""
    facts, seconds = preview.facts, flow.timeout_seconds
    first = ("flow", "agent", "tier", "directory", "worktree", "interactive")
    lines = [
        *((name, facts.get(name)) for name in first),
        ("timeout_seconds", seconds and f"{seconds:.10g}"),
        *(in_lines(facts["items"]) if "items" in facts else ()),
        *in_words(flow, config, preview.policy),
    ]
    if not flow.is_agent:
        lines.append(("argv", shlex.join(facts["argv"])))
    else:
        lines += [("", ""), ("prompt", facts["prompt"]), ("argv", _abridged(facts["argv"]))]
        lines.append(("note", facts["note"]))
    lines += [(name, " ".join(facts.get(name, ()))) for name in ("environment", "withheld")]
    return [(label, text) for label, text in lines if text or not label]


def _abridged(argv: list[str]) -> str:
    words = [shlex.quote(word) if len(word) <= LONGEST_ARGUMENT else "..." for word in argv]
    shown = " ".join([*words[:LONGEST_ARGV], "..."] if len(words) > LONGEST_ARGV else words)
    return shown if shown == shlex.join(argv) else f"{shown}\n(--json has it in full)"


def _preview(home: Home, state: State, id: str, flow: Flow, env: dict[str, str]) -> Preview:
    spec = _step_spec(home, state, id, flow, env)
    environment = environment_for(spec, dict(os.environ))
    facts: dict[str, Any] = {
        "flow": id,
        "directory": spec["cwd"],
        "worktree": bool(flow.context.worktree),
        "interactive": flow.interactive,
        "timeout_seconds": flow.timeout_seconds,
        "preflight": [argv_of(gate.command) for gate in flow.gates],
        "verify": next((argv_of(check.command) for check in flow.checks if check.command), None),
        "copy": flow.worktree.copy if flow.worktree else False,
        "setup": _in_full(flow.setup_options),
        "checks": list(map(_in_full, flow.checks)),
        "rounds": flow.safety.rounds,
        "deliver": _in_full(flow.deliver),
    }
    if flow.command is not None:
        return Preview(facts | {"argv": argv_of(flow.command), "environment": sorted(environment)})
    task = msgspec.json.decode(spec["files"][TASK_FILE] or b"", type=AgentTask)
    kept, directory = agent_environment(environment, task.pass_env), spec["cwd"]
    # The empty folder may not be there yet. It adds no settings to those of the folders above it.
    with chdir(home.path if directory == home.empty else directory):
        if flow.safety.tier != "elevated":
            policy = Rights(task, kept, directory, SCRATCH).sandbox().policy
            if flow.context.worktree:
                policy = _in_worktree(policy, real_path(home.worktree(id, RUN)))
            task = replace(task, policy=policy)
        prompt = prompt_of(task)
        invocation = vendor(flow.agent).preview(task, prompt, kept)
    facts |= {
        "agent": flow.agent,
        "tier": flow.safety.tier,
        "prompt": prompt,
        "argv": invocation.argv,
        "note": invocation.note,
        "environment": sorted(kept | invocation.env),
        "withheld": sorted(environment.keys() - kept.keys()),
    }
    return Preview(facts, task.policy)


def _in_full(options: Setup | Check | Deliver | PullRequest | None) -> dict[str, Any] | None:
    """With its defaults spelled out, and its command as the arguments that would be run."""
    if options is None:
        return None
    fields = asdict(options)
    if fields.get("command"):
        fields["command"] = argv_of(fields["command"])
    if chosen := fields.get("pull_request"):
        fields["pull_request"] = _in_full(PullRequest() if chosen is True else chosen)
    return fields


def _step_spec(
    home: Home, state: State, id: str, flow: Flow, env: dict[str, str], kind: StepKind = "run"
) -> StepSpec:
    is_run = kind == "run"
    if is_run and flow.is_agent and not (flow.context.working_directory or flow.context.worktree):
        # Once it is named, the empty folder is not made.
        flow = replace(flow, context=replace(flow.context, working_directory=home.empty))
    known = state.flows.get(id) or FlowState(id)
    plan = Plan(flow, known.version, compile_steps(flow))
    position = plan.position_of(kind)
    slot = Slot(
        RUN,
        "manual",
        time.time(),
        0,
        plan=plan,
        position=position,
        steps_started=1,
        state="running",
        item=Listed("KEY", payload=Payload("item", "")) if is_run and flow.has_items else None,
    )
    return step_spec(UntouchedHome(home.path), state, known, slot, f"{RUN}.1", env)


def _in_worktree(policy: Policy, worktree: str) -> Policy:
    """There is none yet, so the checkout's policy is moved to where it would be."""
    if not (repository := repository_at(policy.directory)):
        return policy

    def moved(path: str) -> str:
        is_copied = is_inside(path, repository.root) and not is_inside(path, repository.common)
        return worktree + path.removeprefix(repository.root) if is_copied else path

    paths = {(it if access == "none" else moved(it)): access for it, access in policy.paths.items()}
    paths[worktree] = policy.paths[policy.directory]
    return replace(policy, directory=moved(policy.directory), paths=paths)
