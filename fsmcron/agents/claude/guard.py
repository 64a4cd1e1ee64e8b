"""Close the gaps that permission rules leave. Claude Code asks before each tool call.

A subagent may carry a permission mode of its own. A rule cannot allow one push and deny the rest.
And a hook of the user's that approves calls outranks the rules, and an organization's policy lets
other allow rules in. Where there is either, only calls that are plainly within the tier get past.
"""

import os
import re
from fnmatch import fnmatchcase

from fsmcron.agents.claude import rules, shell
from fsmcron.agents.claude.approving_hooks import ApprovingHooks
from fsmcron.agents.claude.closed_paths import why_closed
from fsmcron.agents.claude.pushes import pushes_in
from fsmcron.agents.records import Record
from fsmcron.agents.task import AgentTask
from fsmcron.sandbox.policy import covers

ASKING_MODES = ("default", "manual", "dontAsk", "plan")
# By this a refusal is known to be the tier's, and not that of a hook of the user's.
SIGNATURE = "fsmcron refuses this."
CLOSED = "That is closed to this run:"


class Guard:
    def __init__(
        self, task: AgentTask, found: rules.UserSettings, approving_hooks: ApprovingHooks
    ) -> None:
        self._task, self._approving_hooks = task, approving_hooks
        self._allowed = [rules.split(rule) for rule in rules.allow_rules(task, found)]
        self._has_policy = found.has_policy
        self._chosen_mode: str | None = None

    def reply(self, event: Record) -> Record:
        """The answer to a PreToolUse event."""
        closed = why_closed(self._task, event["tool_name"], event["tool_input"])
        objection = f"{CLOSED} {closed}" if closed else self._objection(event)
        if not objection:
            return {}
        if self._can_ask(event) and not closed:
            decision = {"permissionDecision": "ask", "permissionDecisionReason": objection}
        else:
            reason = f"{SIGNATURE} {objection}"
            decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}

    def _can_ask(self, event: Record) -> bool:
        """Whether a person would be the one to answer."""
        tool = event["tool_name"]
        hook_may_answer = self._approving_hooks.may_approve(tool, ("PermissionRequest",))
        is_asking = event.get("permission_mode") in ("default", "manual")
        return bool(self._task.terminal) and is_asking and not hook_may_answer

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
        is_outranked = self._has_policy or self._approving_hooks.may_approve(tool)
        if is_outranked and not self._is_plainly_allowed(tool, arguments):
            return f"That is not plainly within this run's tier, {tier}, and its allowed_tools."
        return None

    def _may_push(self, command: str) -> bool:
        patterns = [rules.split(rule)[1] for rule in rules.push_rules(self._task)]
        return all(_is_covered(push, patterns) for push in pushes_in(command))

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
            commands = shell.simple_commands(arguments["command"])
            return bool(commands) and all(
                shell.only_reads(each) or _is_covered(each, patterns) for each in commands
            )
        if tool in rules.EDITS:
            path = os.path.realpath(os.path.expanduser(rules.path_in(arguments)))
            return any(_holds(pattern or "", path) for pattern in patterns)
        return tool == "WebFetch" and rules.domain_in(arguments) in patterns


def _is_covered(command: str, patterns: list[str | None]) -> bool:
    spellings = (command, shell.unquoted(command))
    return any(covers(pattern, each) for pattern in patterns for each in spellings)


def _holds(pattern: str, path: str) -> bool:
    """Whether an Edit rule matches a real path."""
    is_absolute = pattern.startswith("//")
    whole = pattern[1:] if is_absolute else os.path.expanduser(pattern.lstrip("/"))
    whole = re.sub(r"\\(.)", r"[\1]", whole)
    if not whole.startswith("/"):
        whole = re.sub(r"[[*?]", r"[\g<0>]", os.getcwd()) + "/" + whole.removeprefix("./")
    return fnmatchcase(path, whole)
