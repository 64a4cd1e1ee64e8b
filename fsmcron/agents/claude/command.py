"""Claude Code's command line, for a run and for the questions that come before one."""

import json
import os
import shlex
import sys
from collections.abc import Mapping
from typing import Any

from fsmcron.agents.channel import SOCKET_FILE
from fsmcron.agents.claude import SCHEDULING_TOOLS, rules, sandbox
from fsmcron.agents.prompt import briefing
from fsmcron.agents.task import AgentTask
from fsmcron.agents.vendor import Invocation
from fsmcron.sandbox.policy import SHELL_SCRIPT

ENVIRONMENT = {"CLAUDE_CODE_DISABLE_CRON": "1", "CLAUDE_CODE_STARTUP_FAILURE_RESULTS": "1"}
STATE_EVENTS = {"CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS": "1"}
STREAMING = ["-p", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json"]
WATCHED_EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "PermissionRequest",
    "PostToolBatch",
    "Stop",
    "StopFailure",
)
# Linux allows 128 KiB in one argument. A longer prompt is pasted in.
ARGUMENT_BYTES = 100_000
STATUS_LINE_SECONDS = 2


def permission_mode(task: AgentTask) -> str:
    """A call beyond the tier is refused when headless, and put to a person in tmux."""
    if task.flow.safety.tier == "elevated":
        return "bypassPermissions"
    return "default" if task.terminal else "dontAsk"


def environment(task: AgentTask) -> dict[str, str]:
    if not (task.has_sandbox and task.policy):
        return ENVIRONMENT
    script, scratch = f"{task.folder}/{SHELL_SCRIPT}", task.policy.variables["TMPDIR"]
    return ENVIRONMENT | {"CLAUDE_ENV_FILE": script, "CLAUDE_CODE_TMPDIR": scratch}


def callbacks(task: AgentTask) -> dict[str, list[object]]:
    """On pipes, hooks are requests to the adapter, and a tool call starts no process of ours."""
    if task.terminal:
        return {}
    wanted: dict[str, dict[str, str]] = {}
    if task.flow.safety.tier != "elevated":
        wanted["PreToolUse"] = {"onFailure": "block"}
    if task.has_sandbox:
        wanted["PostToolUse"] = {"matcher": "Bash"}
    if task.has_sandbox or _is_limited(task):
        wanted["PostToolBatch"] = {}
    return {name: [{"hookCallbackIds": [name], **how}] for name, how in wanted.items()}


def _hook_command(task: AgentTask) -> str:
    script = os.path.join(os.path.dirname(__file__), "hook.py")
    return shlex.join([sys.executable, "-I", "-S", script, f"{task.folder}/{SOCKET_FILE}"])


def preview(task: AgentTask, prompt: str, environment: Mapping[str, str]) -> Invocation:
    found = rules.UserSettings()
    if task.terminal:
        argv = interactive_argv(task, found, prompt, None)
    else:
        argv = headless_argv(task, found)
    note = "a run first asks claude for your deny rules and MCP servers, and adds those"
    is_confined = task.flow.safety.tier != "elevated"
    return Invocation(argv, ENVIRONMENT, note=note if is_confined else "")


def headless_argv(task: AgentTask, found: rules.UserSettings) -> list[str]:
    safety = task.flow.safety
    argv = ["claude", *STREAMING, *_options(task, found, _settings(task))]
    if safety.max_turns:
        argv += ["--max-turns", str(safety.max_turns)]
    if safety.max_cost_usd:
        argv += ["--max-budget-usd", f"{safety.max_cost_usd:.9f}".rstrip("0").rstrip(".")]
    return argv


def probe_argv(task: AgentTask, found: rules.UserSettings) -> list[str]:
    """A run in tmux cannot be asked questions, so a headless probe that leaves no trace is."""
    options = _options(task, found, {"disableAllHooks": True})
    is_alone = task.flow.safety.tier != "standard" and not rules.needed_servers(task)
    quiet = ["--no-session-persistence", *(["--strict-mcp-config"] if is_alone else [])]
    return ["claude", *STREAMING, *options, *quiet]


def interactive_argv(
    task: AgentTask, found: rules.UserSettings, prompt: str, own_status_line: str | None
) -> list[str]:
    hook = _hook_command(task)
    settings = _settings(task)
    settings["hooks"] = {event: _hook(f"{hook} || true") for event in WATCHED_EVENTS}
    # A hook that fails in any other way lets the call through.
    settings["hooks"]["PreToolUse"] = _hook(f"{hook} || exit 2")
    # Only the status line is told the cost. The user's own is still drawn.
    line = f"{hook} >/dev/null"
    if own_status_line:
        line = f'i=$(cat); printf %s "$i" | {line}; printf %s "$i" | (\n{own_status_line}\n)'
    settings["statusLine"] = {"type": "command", "command": line}
    if _is_limited(task):  # a subagent's replies do not redraw it
        settings["statusLine"]["refreshInterval"] = STATUS_LINE_SECONDS
    if task.flow.safety.tier == "elevated":  # the flow's file is the user's consent
        settings["skipDangerousModePermissionPrompt"] = True
    argv = ["claude", *_options(task, found, settings)]
    if not prompt or not fits_in_argv(prompt):
        return argv
    return [*argv, "--", f"Task: {prompt}" if prompt.startswith("!") else prompt]


def fits_in_argv(prompt: str) -> bool:
    return len(prompt.encode()) <= ARGUMENT_BYTES and "\0" not in prompt


def _options(
    task: AgentTask, found: rules.UserSettings, settings: Mapping[str, object]
) -> list[str]:
    options = ["--permission-mode", permission_mode(task)]
    options += ["--disallowedTools", ",".join(SCHEDULING_TOOLS)]
    if task.flow.safety.tier != "elevated":
        managed = {
            "allowManagedPermissionRulesOnly": True,
            "permissions": rules.permissions(task, found),
        }
        if task.has_sandbox and task.policy:
            managed["sandbox"] = sandbox.settings(task.policy, task.flow.safety.grants, found)
            settings = {**settings, "sandbox": managed["sandbox"]}
        options += ["--tools", ",".join(rules.tools(task))]
        options += ["--managed-settings", json.dumps(managed)]
        if found.has_policy:  # the guard then holds it to these rules
            settings = {**settings, "permissions": managed["permissions"]}
            if task.flow.safety.tier == "readonly":  # no hook is asked about a command's !`line`
                settings = {**settings, "disableSkillShellExecution": True}
    elif denied := task.flow.safety.denied_tools:
        settings = {**settings, "permissions": {"deny": denied}}
    options += ["--settings", json.dumps(settings)]
    if not task.is_reopened:  # it says that nobody is there
        options += ["--append-system-prompt", briefing(task)]
    if model := task.flow.context.model:
        options.append(f"--model={model}")
    if effort := task.flow.context.effort:
        options.append(f"--effort={effort}")
    if task.conversation:
        # The recorded system prompt would name another run's files.
        options += [f"--resume={task.conversation}", "--system-prompt-snapshot", "off"]
        options += [] if task.resume else ["--fork-session"]
    return options


def _settings(task: AgentTask) -> dict[str, Any]:
    tier = task.flow.safety.tier
    if tier == "elevated" and not task.terminal:
        return {}
    settings: dict[str, Any] = {"disableAllHooks": False}
    if tier == "readonly":
        settings["sandbox"] = {"autoAllowBashIfSandboxed": False}
    return settings


def _is_limited(task: AgentTask) -> bool:
    safety = task.flow.safety
    return bool(task.is_budgeted or safety.max_cost_usd or safety.max_turns)


def _hook(command: str) -> list[object]:
    return [{"hooks": [{"type": "command", "command": command}]}]
