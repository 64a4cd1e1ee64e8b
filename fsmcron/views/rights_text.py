"""What a flow may do and spend, in words."""

import os
import re
from collections.abc import Iterable, Iterator

from fsmcron.agents.vendor import vendor
from fsmcron.base.text import plural
from fsmcron.flow.config import Config
from fsmcron.flow.spec import Flow
from fsmcron.sandbox.policy import SHELL_FOLDER, Policy, is_inside, real_path
from fsmcron.views.rights import (
    CheckRights,
    FlowRights,
    Limits,
    check_rights,
    command_line,
    flow_limits,
    flow_rights,
)
from fsmcron.views.terminal import dollars

MOST_NAMED = 8

Lines = Iterator[tuple[str, str]]


def rights_of(flow: Flow) -> str:
    """In one line."""
    if not flow.is_agent:
        return "a shell command, with all of yours"
    rights, words = flow_rights(flow), str(flow.safety.tier)
    if rights.sandbox:
        hosts = "the whole network" if "*" in rights.network else ", ".join(rights.network)
        words += f", in a sandbox with {hosts or 'no network'}"
    elif rights.tier == "standard":
        words += ", with no sandbox"
    for label, entries in (
        (", plus", rights.allowed_tools),
        ("; also writes", flow.safety.grants.write if rights.sandbox else ()),
        ("; also reads", rights.read),
        ("; outside the sandbox:", rights.outside),
        ("; never", rights.denied_tools),
    ):
        words += f"{label} {', '.join(entries)}" if entries else ""
    return words


def in_words(flow: Flow, config: Config, policy: Policy | None = None) -> list[tuple[str, str]]:
    """A label and a phrase for each thing that there is to say."""
    if not flow.is_agent:
        return [("rights", rights_of(flow)), *(line for line in _steps(flow) if line[1])]
    rights = flow_rights(flow, policy)
    lines = [
        *_files(flow, rights, policy),
        *_shell(flow, rights),
        ("also allowed", ", ".join(rights.allowed_tools)),
        ("never allowed", ", ".join(rights.denied_tools)),
        *_steps(flow),
        ("may spend", _spend(flow, flow_limits(flow, config))),
    ]
    return [(label, text) for label, text in lines if text]


def _steps(flow: Flow) -> Lines:
    """What is done before and after the run's own work, in order."""
    for gate in flow.gates:
        yield "preflight", _check_words(CheckRights(command_line(gate.command), False, True))
    if flow.items:
        yield "lists with", _check_words(CheckRights(command_line(flow.items.command), False, True))
    if flow.worktree and (copy := flow.worktree.copy):
        yield "copies in", "what .worktreeinclude names" if copy is True else ", ".join(copy)
    if setup := flow.setup_options:
        yield (
            "setup",
            _check_words(CheckRights(command_line(setup.command), flow.confines(setup), True)),
        )
    for check, rights in zip(flow.checks, check_rights(flow), strict=True):
        yield (
            "verify",
            f"{rights.command}: {check.prompt}" if check.prompt else _check_words(rights),
        )
    for other in map(flow.on_fallback, flow.fallbacks):
        yield "falls back to", " ".join(filter(None, (other.agent, other.context.model)))
    if flow.safety.rounds > 1:
        yield "rounds", f"up to {flow.safety.rounds}"
    yield from _delivery(flow)


def _delivery(flow: Flow) -> Lines:
    if not (deliver := flow.deliver):
        return
    if pull_request := flow.pull_request:
        ends = {
            "open": "",
            "green": ", and follows it until its checks pass",
            "merged": ", and merges it once its checks pass",
        }
        kind = "a draft pull request" if pull_request.draft else "a pull request"
        yield "delivers", f"{kind}, with your gh login{ends[pull_request.until]}"
    if deliver.command:
        yield (
            "delivers with",
            f"{command_line(deliver.command)}  (not confined, with all of your rights)",
        )
    limits = [f"a change outside {', '.join(deliver.paths)}"] if deliver.paths else []
    limits += [f"over {deliver.max_lines} lines"] if deliver.max_lines else []
    if flow.context.worktree and (not flow.is_agent or flow.safety.tier != "readonly"):
        limits.append("a change to CI's or the agents' settings")
    yield "asks before", "every delivery" if deliver.approve else "; ".join(limits)


def _files(flow: Flow, rights: FlowRights, policy: Policy | None) -> Lines:
    if rights.tier == "elevated":
        yield "rights", "all of yours: it may read, write and reach anything, with no sandbox"
        return
    if rights.tier == "readonly":
        more = ", and what its allowed tools write" if rights.allowed_tools else ""
        yield "may write", f"only its state folder{more}"
    elif not rights.sandbox:
        yield "may write", "anything that you can, since its shell has no sandbox"
    else:
        directory = _short(flow.context.directory or "its directory")
        place = f"a new worktree of {directory}" if flow.context.worktree else directory
        own = "its state folder, build cache and TMPDIR"
        yield "may write", ", ".join((place, *map(_short, flow.safety.grants.write), own))
    if policy and rights.sandbox:
        theirs = (path for path in policy.protected if not path.endswith(f"/{SHELL_FOLDER}"))
        yield "protected", _some(theirs, policy.directory)
    hidden = "credential stores, flows' env files and fsmcron's home"
    if policy:
        hidden = _some(policy.having("none"))
    if rights.tier == "standard" and not rights.sandbox:
        hidden += "; but not from its shell"
    yield "hidden", hidden
    yield "may also read", ", ".join(map(_short, rights.read))


def _shell(flow: Flow, rights: FlowRights) -> Lines:
    if rights.tier == "readonly":
        has_more = bool(rights.allowed_tools)
        yield "network", "only through its allowed tools" if has_more else "none"
        if any(rule.startswith("Bash") for rule in rights.allowed_tools):
            yield "runs outside", "the commands that it is allowed, with all of your rights"
    elif rights.sandbox:
        yield "network", _network(flow, rights)
        yield "runs outside", ", ".join((*rights.outside, "your hooks and MCP servers"))
        yield "shell lacks", " ".join(rights.withheld_from_shell or ())
    elif rights.tier == "standard":
        yield "network", "all of it"


def _network(flow: Flow, rights: FlowRights) -> str:
    if "*" not in rights.network:
        return f"only {', '.join(rights.network)}" if rights.network else "none for its shell"
    if "*" in flow.safety.grants.network:
        return "all of it"
    return f"all of it: with {flow.agent}, any entry in sandbox.network opens the whole network"


def _check_words(check: CheckRights) -> str:
    how = "not confined, with all of your rights"
    if check.confined:
        how = f"confined, with {'the whole network' if check.network else 'no network'}"
    return f"{check.command}  ({how})"


def _spend(flow: Flow, limits: Limits) -> str:
    each = (
        (limits.max_cost_usd, dollars, "a run"),
        (limits.max_turns, lambda turns: plural(turns, "turn"), "a run"),
        (limits.daily_budget_usd, dollars, "in 24 hours"),
        (limits.overall_daily_budget_usd, dollars, "in 24 hours, shared with all other flows"),
        (limits.quota_percent, "up to {:g}%".format, "of a subscription's allowance"),
    )
    words = "; ".join(f"{spell(limit)} {span}" for limit, spell, span in each if limit)
    if not vendor(flow.agent).reports_dollars:
        return f"{words or 'without limit'}; no dollar budget covers {flow.agent}"
    return words or "without limit"


def _some(paths: Iterable[str], directory: str | None = None) -> str:
    """Those in the directory come first, and are given from there."""
    names = [
        os.path.relpath(path, directory) if directory and is_inside(path, directory) else path
        for path in paths
    ]
    names = [_short(name) for name in sorted(names, key=os.path.isabs)]
    rest = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f", and {rest} more (see --json)" if rest > 0 else "")


def _short(path: str) -> str:
    return re.sub(f"^{re.escape(real_path('~'))}(?=/|$)", "~", path)
