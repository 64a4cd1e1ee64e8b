"""What an agent inherits, and what it does not."""

import os
import shlex
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from hashlib import sha256
from shutil import which

from fsmcron.agents.vendor import vendor, vendors
from fsmcron.base.home import Home, private
from fsmcron.core.values import Logins
from fsmcron.flow.spec import Flow


def agent_environment(inherited: Mapping[str, str], pass_env: Collection[str]) -> dict[str, str]:
    known = {name for each in vendors() for name in each.key_variables + each.child_variables}
    dropped = known.difference(pass_env)
    return {name: value for name, value in inherited.items() if name not in dropped}


def agent_directory(home: Home, flow: Flow) -> str:
    """With none of its own, an empty one: in the user's home it could read all that is there."""
    if flow.context.directory or flow.context.worktree:
        return flow.context.directory or os.path.expanduser("~")
    with suppress(OSError):
        os.mkdir(home.empty, 0o500)
    return home.empty


def without_conversation(environment: Mapping[str, str]) -> dict[str, str]:
    """Whatever names the calling agent's conversation is that agent's, under any name."""
    ids = [id for each in vendors() if (id := os.environ.get(each.conversation_variable or ""))]
    return {name: value for name, value in environment.items() if not any(i in value for i in ids)}


def withheld_keys(agent: str, inherited: Mapping[str, str], pass_env: Collection[str]) -> list[str]:
    keys = vendor(agent).keys_read(inherited)
    return [name for name in keys if inherited.get(name) and name not in pass_env]


def logins_of(flow: Flow, own: Mapping[str, str]) -> Logins:
    """Flows that use one login get the same name for it. The daemon's own login has none."""
    logins = []
    for name in dict.fromkeys(each.agent for each in flow.agent_flows):
        agent = vendor(name)
        names = ("HOME", *agent.key_variables, *agent.folder_variables, *agent.login_variables)
        if chosen := [(it, own.get(it)) for it in names if it in (*own, *flow.context.pass_env)]:
            logins.append((name, sha256(ascii(chosen).encode()).hexdigest()[:8]))
    return tuple(logins)


def how_to_pass(name: str) -> str:
    return (
        f"{name} is set, but agents inherit no API key unless told to; to bill that key, "
        f'add "pass_env": ["{name}"] to config.json or to the flow\'s context'
    )


def path_with_fsmcron(path: str, folder: str) -> str:
    """PATH, with a launcher script first on it if `fsmcron` would not be this installation."""
    found = which("fsmcron", path=path)
    if found and os.path.dirname(os.path.realpath(found)) == os.path.dirname(sys.executable):
        return path
    # Not our own bin folder, whose `python` would take the place of the project's.
    os.makedirs(f"{folder}/bin", 0o700, exist_ok=True)
    with open(f"{folder}/bin/fsmcron", "w", opener=private) as script:
        os.fchmod(script.fileno(), 0o700)
        script.write(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m fsmcron "$@"\n')
    return f"{folder}/bin{os.pathsep}{path}"
