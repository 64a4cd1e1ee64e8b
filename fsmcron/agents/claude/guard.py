"""Close the gaps that permission rules leave. Claude Code asks before each tool call.

A subagent may carry a permission mode of its own. A rule cannot allow one push and deny the rest.
And a hook of the user's that approves calls outranks the rules, so where there is such a hook,
only calls that are plainly within the tier get past.
"""

import os
import re
from fnmatch import fnmatchcase

from fsmcron.agents.claude import rules
from fsmcron.agents.claude.approving_hooks import ApprovingHooks
from fsmcron.agents.claude.pushes import pushes_in
from fsmcron.agents.stream import Record
from fsmcron.agents.task import AgentTask

ASKING_MODES = ("default", "manual", "dontAsk", "plan")
QUOTED = re.compile(r"""'[^'\n]*'|"[^"$`\\\n]*["]""")
SHELL_SYNTAX = re.compile(r"""[&<>`$(){}\\'"\n\r]|--output""")
READERS = ("ls", "cat", "head", "tail", "wc", "grep", "pwd", "git status", "git log", "git diff")


class Guard:
    def __init__(
        self, task: AgentTask, found: rules.UserSettings, approving_hooks: ApprovingHooks
    ) -> None:
        self._task, self._approving_hooks = task, approving_hooks
        self._allowed = [rules.split(rule) for rule in rules.allow_rules(task, found)]
        self._chosen_mode: str | None = None

    def reply(self, event: Record) -> Record:
        """The answer to a PreToolUse event."""
        objection = self._objection(event)
        if not objection:
            return {}
        decision = {"permissionDecision": "deny", "permissionDecisionReason": objection}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}

    def _objection(self, event: Record) -> str | None:
        tier, mode = self._task.flow.safety.tier, event.get("permission_mode")
        if tier == "elevated":
            return None
        if self._task.terminal and not event.get("agent_id"):
            self._chosen_mode = mode  # only a person at the keyboard can change it
        if mode not in ASKING_MODES:
            is_chosen = mode is not None and mode == self._chosen_mode
            return None if is_chosen else f"The mode {mode} is beyond this run's tier, {tier}."
        tool, arguments = event["tool_name"], event["tool_input"]
        if tool in ("Skill", "Agent", "Task"):
            self._approving_hooks.look_in_definitions()
        if tier == "standard" and tool == "Bash" and not self._may_push(arguments["command"]):
            return "This run may not make that git push."
        if self._approving_hooks.may_approve(tool) and not self._is_plainly_allowed(
            tool, arguments
        ):
            return f"That is not plainly within this run's tier, {tier}, and its allowed_tools."
        return None

    def _may_push(self, command: str) -> bool:
        patterns = [rules.split(rule)[1] for rule in rules.push_rules(self._task)]
        return all(any(_covers(p, push) for p in patterns) for push in pushes_in(command))

    def _is_plainly_allowed(self, tool: str, arguments: Record) -> bool:
        if tool in rules.READS + rules.HELPERS:
            return True
        names = (tool, "Edit") if tool in rules.EDITS else (tool,)
        patterns = [
            pattern
            for rule, pattern in self._allowed
            if any(fnmatchcase(name, rule) or name.startswith(f"{rule}__") for name in names)
        ]
        if None in patterns:
            return True
        if tool == "Bash":
            patterns += [f"{reader} *" for reader in READERS]
            commands = _simple_commands(arguments["command"])
            return bool(commands) and all(any(_covers(p, c) for p in patterns) for c in commands)
        if tool in rules.EDITS:
            path = os.path.realpath(os.path.expanduser(rules.path_in(arguments)))
            return any(_holds(pattern or "", path) for pattern in patterns)
        return (
            tool == "WebFetch" and rules.split(rules.entries_for(tool, arguments)[0])[1] in patterns
        )


def _simple_commands(line: str) -> list[str]:
    """The commands of a plain list or pipeline, or none if the line is anything more."""
    bare = QUOTED.sub(lambda text: re.sub(r"[^\w ./:=-]", "_", text[0][1:-1]) or "_", line.strip())
    commands = [command.strip() for command in re.split(r"&&|\|\|?|;", bare)]
    return [] if any(map(SHELL_SYNTAX.search, commands)) else commands


def _covers(pattern: str | None, command: str) -> bool:
    """Whether a Bash rule matches one simple command. A last " *" also matches nothing."""
    words = re.escape(re.sub(r":\*$", " *", pattern or ""))
    expression = re.sub(r"\\ \\\*$", "( .*)?", words).replace(r"\*", ".*")
    return bool(re.fullmatch(expression, command))


def _holds(pattern: str, path: str) -> bool:
    """Whether an Edit rule matches a real path."""
    is_absolute = pattern.startswith("//")
    whole = pattern[1:] if is_absolute else os.path.expanduser(pattern.lstrip("/"))
    whole = re.sub(r"\\(.)", r"[\1]", whole)
    if not whole.startswith("/"):
        whole = re.sub(r"[[*?]", r"[\g<0>]", os.getcwd()) + "/" + whole.removeprefix("./")
    return fnmatchcase(path, whole)
