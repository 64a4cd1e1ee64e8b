"""The agent that is calling fsmcron: its conversation, which a job forks, and its settings."""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from shutil import which
from uuid import UUID

from fsmcron.errors import UserError

SERVER_NAME = "fsmcron"
PATIENCE_SECONDS = 20
SESSION_ID = "CLAUDE_CODE_SESSION_ID"
SETTINGS_FILE = "~/.claude/settings.json"


def current_conversation(parents: Sequence[int]) -> str | None:
    """The conversation of the Claude Code that is among these processes, nearest first."""
    if not (found := os.environ.get(SESSION_ID)):
        return None
    # The variable names the session that started this process, which /clear leaves behind.
    with suppress(UserError, ValueError, LookupError, TypeError):
        live = {each["pid"]: each["sessionId"] for each in json.loads(_claude("agents", "--json"))}
        found = next((live[pid] for pid in parents if pid in live), found)
    try:
        return str(UUID(found))
    except ValueError:
        return None


def without_session(environment: Mapping[str, str]) -> dict[str, str]:
    """Whatever names the calling session is the session's, under any variable's name."""
    id = os.environ.get(SESSION_ID)
    return {name: value for name, value in environment.items() if not id or id not in value}


def register_server(command: Sequence[str]) -> None:
    """Give all of the user's Claude Code sessions this MCP server, in place of any earlier one."""
    with suppress(UserError):
        _claude("mcp", "remove", "--scope", "user", SERVER_NAME)
    _claude("mcp", "add", "--scope", "user", SERVER_NAME, "--", *command)


def suggested_settings(inbox_command: str) -> dict[str, object]:
    """Our tools allowed, the session-only ones off, and answers fetched with each message."""
    return {
        "permissions": {
            "allow": [f"mcp__{SERVER_NAME}__*"],
            "deny": ["CronCreate", "CronDelete", "CronList", "ScheduleWakeup"],
        },
        "hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": inbox_command}]}]},
    }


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
