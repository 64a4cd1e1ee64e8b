"""What an agent inherits, and what it does not."""

import os
import shlex
import sys
from collections.abc import Collection, Mapping
from shutil import which

from fsmcron.home import private

# An inherited key silently moves a subscriber to metered billing. CLAUDE_CODE_OAUTH_TOKEN is not
# here, because it is the subscription's own login.
KEY_VARIABLES = {
    "claude": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    "codex": ("OPENAI_API_KEY", "CODEX_API_KEY"),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
}
# An agent sets these for its children. A run is not the child of whoever started the daemon.
CALLER_VARIABLES = (
    "AI_AGENT",
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_NOTES_DIR",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_EXECPATH",
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_CODE_PERSONS_COREDUMP_FILTER",
    "CLAUDE_CODE_SESSION_ATTENDED",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_SSE_PORT",
    "CLAUDE_CODE_STARTER_READS_FOLDER_SETTINGS",
    "CLAUDE_EFFORT",
    "CLAUDE_ENV_FILE",
    "CLAUDE_PID",
    "CLAUDE_PROJECT_DIR",
    "CODEX_CI",
    "CODEX_SANDBOX",
    "CODEX_SANDBOX_NETWORK_DISABLED",
    "CODEX_SESSION_ID",
    "CODEX_THREAD_ID",
    "GEMINI_CLI",
)


def agent_environment(inherited: Mapping[str, str], pass_env: Collection[str]) -> dict[str, str]:
    keys = {name for names in KEY_VARIABLES.values() for name in names}
    dropped = keys.union(CALLER_VARIABLES).difference(pass_env)
    return {name: value for name, value in inherited.items() if name not in dropped}


def withheld_keys(agent: str, inherited: Mapping[str, str], pass_env: Collection[str]) -> list[str]:
    return [name for name in KEY_VARIABLES[agent] if inherited.get(name) and name not in pass_env]


def how_to_pass(name: str) -> str:
    return (
        f"{name} is set, but agents inherit no API key unless told to; to bill that key, "
        f'add "pass_env": ["{name}"] to config.json or to the flow\'s context'
    )


def path_with_fsmcron(path: str, folder: str) -> str:
    """PATH, with a stand-in first on it if `fsmcron` would not be this installation."""
    found = which("fsmcron", path=path)
    if found and os.path.dirname(os.path.realpath(found)) == os.path.dirname(sys.executable):
        return path
    # Not our own bin folder, whose `python` would take the place of the project's.
    os.makedirs(f"{folder}/bin", 0o700, exist_ok=True)
    with open(f"{folder}/bin/fsmcron", "w", opener=private) as script:
        os.fchmod(script.fileno(), 0o700)
        script.write(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m fsmcron "$@"\n')
    return f"{folder}/bin{os.pathsep}{path}"
