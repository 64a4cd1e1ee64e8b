"""What would keep Claude Code from taking a prompt: its login, and its start-up dialogs."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from fsmcron.agents.environment import agent_directory
from fsmcron.agents.readiness import Finding, login, output_of
from fsmcron.agents.records import Record, record_in
from fsmcron.base.home import Home
from fsmcron.flow.spec import Flow


def readiness(flow: Flow, environment: Mapping[str, str]) -> Iterator[Finding]:
    yield login("claude", output_of(["claude", "auth", "status"], environment) is not None)
    if flow.interactive:
        yield from _dialogs(flow, environment)


def _dialogs(flow: Flow, environment: Mapping[str, str]) -> Iterator[Finding]:
    """The questions that Claude Code would ask before it took the prompt."""
    home = environment.get("HOME", "/")
    state: Record = {}
    with suppress(OSError):
        path = Path(environment.get("CLAUDE_CONFIG_DIR") or home, ".claude.json")
        state = record_in(path.read_bytes()) or {}
    folder = Path(agent_directory(Home(environment.get("FSMCRON_HOME")), flow)).resolve()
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
