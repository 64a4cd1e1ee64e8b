"""Hold Claude Code's file tools to the policy, and its shell too where there is no sandbox."""

import os
import re
from glob import glob

from fsmcron.agents.claude import rules, shell
from fsmcron.agents.records import Record
from fsmcron.agents.task import AgentTask
from fsmcron.sandbox.denials import how_to_grant
from fsmcron.sandbox.policy import Policy, covers, is_inside, real_path

# These print the files in a folder, and Claude Code runs them unasked.
SEARCHERS = re.compile(r"\b(rg|ag|ack|diff|[ef]?grep\b.* (-\w*[rRd]|--(rec|der|dir)))")
ENVIRONMENT_FILE = re.compile(r"/proc/.+/environ")


def why_closed(task: AgentTask, tool: str, arguments: Record) -> str | None:
    if not (policy := task.policy):
        return None
    path = real_path(rules.path_in(arguments), policy.directory)
    if tool in rules.READS + rules.EDITS and (why := _why_hidden(policy, path)):
        return why
    # No deny rule can keep Grep out of a folder of which a part is open.
    if tool == "Grep" and policy.partly_hidden(path):
        return f"{path} holds hidden files; search a folder inside it"
    if tool in rules.EDITS and policy.access_to(path) == "read":
        # A worktree is inside the home, and the tier's own refusal has the advice for that.
        hidden = () if is_inside(path, policy.directory) else policy.having("none")
        closed = (*policy.protected, *hidden)
        if folder := max((it for it in closed if is_inside(path, it)), key=len, default=None):
            return f"{folder} is protected; {how_to_grant('write', folder)}"
    if tool == "Bash" and task.flow.safety.tier == "readonly":
        return _why_command(task, policy, arguments["command"])
    return None


def why_denied(policy: Policy, command: str) -> str | None:
    """Why a deny rule for a hidden path has kept a command from reaching the sandbox."""
    reasons = (_why_hidden(policy, path) for path in _paths_in(command, policy.directory))
    return next(filter(None, reasons), None)


def _paths_in(command: str, directory: str) -> list[str]:
    words = re.findall(r"[^\s;&|<>()`='\"]+", os.path.expandvars(command))[1:]
    words += [quoted[1:-1] for quoted in shell.QUOTED.findall(command)]
    patterns = (os.path.expanduser(word) for word in words if "\0" not in word)
    return [real_path(it, directory) for each in patterns for it in glob(each, root_dir=directory)]


def _why_hidden(policy: Policy, path: str) -> str | None:
    if ENVIRONMENT_FILE.fullmatch(path):
        return f"{path} holds secrets"
    is_hidden = policy.access_to(path) == "none"
    return f"{path} is hidden; {how_to_grant('read', path)}" if is_hidden else None


def _why_command(task: AgentTask, policy: Policy, line: str) -> str | None:
    """A command in `allowed_tools` may need a credential, as gh does, so it is left alone."""
    allowed = [
        its
        for tool, its in map(rules.split, rules.allow_rules(task, rules.UserSettings()))
        if tool == "Bash"
    ]
    if None in allowed:
        return None
    directory = policy.directory
    for command in shell.simple_commands(line) or [line]:
        is_reader = shell.only_reads(command)
        if not is_reader and any(covers(pattern, command) for pattern in allowed):
            continue
        paths = _paths_in(command, directory)
        if why := next(filter(None, (_why_hidden(policy, path) for path in paths)), None):
            return why
        if command.startswith("cd ") and paths:
            directory = paths[0]
        if SEARCHERS.search(command):
            for folder in filter(policy.hidden_under, paths or [directory]):
                return f"{folder} holds hidden files; search it with the Grep tool"
    return None
