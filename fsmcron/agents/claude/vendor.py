"""What the rest of fsmcron asks of Claude Code."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from fsmcron.agents.checkup import Finding, login, output_of
from fsmcron.agents.claude import command, headless, rules
from fsmcron.agents.run import Run
from fsmcron.agents.stream import Record, record_in
from fsmcron.agents.task import AgentTask
from fsmcron.agents.vendors import Invocation
from fsmcron.core.values import Report
from fsmcron.flow.spec import Flow

TESTED_VERSION = "2.1.358"
INSTALL = "npm install -g @anthropic-ai/claude-code"


def perform(run: Run, prompt: str) -> tuple[int, Report]:
    if not run.task.terminal:
        return headless.perform(run, prompt)
    from fsmcron.agents.claude import interactive

    return interactive.perform(run, prompt)


def preview(task: AgentTask, prompt: str, environment: Mapping[str, str]) -> Invocation:
    found = rules.Surroundings()
    if task.terminal:
        argv = command.interactive_argv(task, found, prompt, None)
    else:
        argv = command.headless_argv(task, found)
    note = "a run first asks claude for your deny rules and MCP servers, and adds those"
    is_confined = task.flow.safety.tier != "elevated"
    return Invocation(argv, command.ENVIRONMENT, note=note if is_confined else "")


def reopen_argv(conversation: str, model: str | None) -> list[str]:
    # The recorded system prompt says that nobody is there.
    argv = ["claude", f"--resume={conversation}", "--system-prompt-snapshot", "off"]
    return [*argv, "--permission-mode", "default", *([f"--model={model}"] if model else [])]


def readiness(flow: Flow, environment: Mapping[str, str]) -> Iterator[Finding]:
    yield login("claude", output_of(["claude", "auth", "status"], environment) is not None)
    if flow.safety.tier == "elevated" and os.getuid() == 0 and not environment.get("IS_SANDBOX"):
        what = "claude refuses the tier elevated to root"
        yield Finding(False, what, "run fsmcron as an ordinary user")
    if flow.interactive:
        yield from _dialogs(flow, environment)


def _dialogs(flow: Flow, environment: Mapping[str, str]) -> Iterator[Finding]:
    """The questions that Claude Code would ask before it took the prompt."""
    home = environment.get("HOME", "/")
    state: Record = {}
    with suppress(OSError):
        path = Path(environment.get("CLAUDE_CONFIG_DIR") or home, ".claude.json")
        state = record_in(path.read_bytes()) or {}
    folder = Path(flow.context.working_directory or home).resolve()
    remedy = f"run claude once in {folder}, and answer its questions"
    if not state.get("hasCompletedOnboarding"):
        yield Finding(False, "claude has not been through its first-run questions", remedy)
    key, answered = environment.get("ANTHROPIC_API_KEY"), state.get("customApiKeyResponses", {})
    if key and key[-20:] not in answered.get("approved", ()):
        yield Finding(False, "claude has not been told to use ANTHROPIC_API_KEY in tmux", remedy)
    if _is_trusted(folder, state.get("projects", {})):
        yield Finding(True, f"claude trusts {folder}")
    else:
        yield Finding(False, f"claude will ask whether to trust {folder}", remedy)


def _is_trusted(folder: Path, projects: Record) -> bool:
    """Trust covers the folders below, but not another repository among them."""
    for each in (folder, *folder.parents):
        if projects.get(str(each), {}).get("hasTrustDialogAccepted"):
            return True
        if (each / ".git").is_dir():
            break
    return False
