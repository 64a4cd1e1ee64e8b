"""A tier, as Claude Code's permission rules.

They go in as managed settings, the only kind that overrides the allow rules of the user, the
project and a slash command. That also drops the user's deny rules, so those are repeated.
"""

import os
import re
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from fsmcron.agents.claude import PUSH_RULE
from fsmcron.agents.task import AgentTask
from fsmcron.sandbox.policy import Policy

READS = ("Read", "Glob", "Grep")
EDITS = ("Edit", "Write", "NotebookEdit")
# These do nothing by themselves; whatever they lead to is checked in its turn.
HELPERS = ("Agent", "Task", "Skill", "ToolSearch", "TaskStop", "TodoWrite", "AskUserQuestion")
TOOLS = (*READS, *EDITS, *HELPERS, "Bash", "WebFetch", "WebSearch")
WAKEUP = ("Bash(fsmcron wakeup *)", "mcp__fsmcron__ScheduleWakeup")
# The guard finds the other spellings. A wider rule would refuse `git -C . stash push` too.
PUSH = ("Bash(git push *)",)


class UndoneGrants(NamedTuple):
    """For paths that the user's settings open: a `copy` without them, or those to be `closed`."""

    copy: str | None = None
    closed: tuple[str, ...] = ()


class UserSettings(NamedTuple):
    """What only Claude Code can tell us about the user's own settings.

    If it `has_policy`, an organization's has displaced the tier's managed rules or added to them.
    """

    deny: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    servers: tuple[str, ...] = ()
    has_policy: bool = False
    grants: UndoneGrants = UndoneGrants()


def permissions(task: AgentTask, found: UserSettings) -> dict[str, list[str]]:
    deny = [*found.deny, *task.flow.safety.denied_tools]
    deny += (f"Read({literal(path)}{end})" for path in _hidden(task) for end in ("", "/**"))
    # In tmux the guard puts a push to a person, which a deny rule would not leave room for.
    if task.flow.safety.tier == "standard" and not push_rules(task) and not task.terminal:
        deny += PUSH
    return {"allow": allow_rules(task, found), "deny": deny, "ask": list(found.ask)}


def _hidden(task: AgentTask) -> list[str]:
    """With a deny rule, Grep passes over a file. But it beats an allow; the guard has the rest."""
    policy = task.policy or Policy("", {})
    return sorted({*policy.having("none")} - {*policy.partly_hidden()})


def allow_rules(task: AgentTask, found: UserSettings) -> list[str]:
    safety = task.flow.safety
    own = [*_spellings(task.cursor_file), *(f"{p}/**" for p in _spellings(task.state_folder))]
    inputs = (task.payload_file, task.item_file, task.gate_output_file)
    given = [spelling for path in inputs for spelling in _spellings(path)]
    given += (f"{literal(path)}{end}" for path in _readable(task) for end in ("", "/**"))
    given += (f"{literal(folder)}/**" for folder in (task.policy.revealed if task.policy else ()))
    rules = [f"Read({path})" for path in given + own] + [f"Edit({path})" for path in own]
    if safety.tier == "standard":
        rules += (
            f"Edit({literal(path)}{end})" for path in safety.grants.write for end in ("", "/**")
        )
        rules += ["Edit(./**)", "Bash", *(f"mcp__{server}__*" for server in found.servers)]
    return [*rules, *WAKEUP, *safety.allowed_tools]


def _readable(task: AgentTask) -> list[str]:
    grants = task.flow.safety.grants
    return [*grants.read, *(grants.write if task.flow.is_sandboxed else ())]


def tools(task: AgentTask) -> list[str]:
    named = (split(rule)[0] for rule in task.flow.safety.allowed_tools)
    return list(dict.fromkeys([*TOOLS, *(n for n in named if not n.startswith("mcp__"))]))


def push_rules(task: AgentTask) -> list[str]:
    """The flow's entries that speak of pushing, or of all that git does."""
    safety = task.flow.safety
    entries = (*safety.allowed_tools, *(f"Bash({each})" for each in safety.grants.outside))
    return list(filter(PUSH_RULE.fullmatch, entries))


def split(rule: str) -> tuple[str, str | None]:
    """A rule's tool, and what it has in brackets."""
    tool, bracket, rest = rule.partition("(")
    return tool, rest.removesuffix(")") if bracket else None


def needed_servers(task: AgentTask) -> set[str]:
    rules = task.flow.safety.allowed_tools
    return {rule.split("__")[1] for rule in rules if rule.startswith("mcp__")}


def server_name(name: str) -> str:
    """A server's name as it appears in the names of its tools."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def anchored(rule: str, folder: str) -> str:
    """A path with one leading slash starts at its settings' folder, which a copy would lose."""
    tool, path = split(rule)
    if tool in READS + EDITS and path and path.startswith("/") and not path.startswith("//"):
        return f"{tool}({literal(folder)}{path})"
    return rule


def domain_in(arguments: dict[str, Any]) -> str | None:
    """What a WebFetch rule for this call has in brackets."""
    with suppress(ValueError):
        if host := urlsplit(str(arguments.get("url"))).hostname:
            return f"domain:{host}"
    return None


def path_in(arguments: dict[str, Any]) -> str:
    names = ("file_path", "notebook_path", "path")
    return next((str(arguments[name]) for name in names if arguments.get(name)), "")


def _spellings(path: str) -> list[str]:
    return [literal(each) for each in dict.fromkeys((path, os.path.realpath(path)))]


def literal(path: str) -> str:
    return "/" + re.sub(r"[][*?\\]", r"\\\g<0>", path)
