"""Claude Code as fsmcron's caller: its conversation, which a job forks, and its MCP servers."""

import json
import os
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from shutil import which
from uuid import UUID

from fsmcron.agents.claude import CONVERSATION_VARIABLE
from fsmcron.agents.vendor import SERVER_NAME
from fsmcron.base.errors import UserError

PATIENCE_SECONDS = 20


def current_conversation(parents: Sequence[int]) -> str | None:
    """The conversation of the Claude Code that is among these processes, nearest first."""
    if not (found := os.environ.get(CONVERSATION_VARIABLE)):
        return None
    # The variable names the session that started this process, which /clear leaves behind.
    with suppress(UserError, ValueError, LookupError, TypeError):
        live = {each["pid"]: each["sessionId"] for each in json.loads(_claude("agents", "--json"))}
        found = next((live[pid] for pid in parents if pid in live), found)
    try:
        return str(UUID(found))
    except ValueError:
        return None


def register_server(command: Sequence[str]) -> None:
    with suppress(UserError):
        _claude("mcp", "remove", "--scope", "user", SERVER_NAME)
    _claude("mcp", "add", "--scope", "user", SERVER_NAME, "--", *command)


def _claude(*arguments: str) -> str:
    if not which("claude"):
        raise UserError("claude is not on PATH; for another agent, see fsmcron mcp install --print")
    try:
        done = subprocess.run(
            ["claude", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=PATIENCE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UserError(f"claude {arguments[0]} failed: {error}") from None
    if done.returncode:
        raise UserError(f"claude {arguments[0]} failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout
