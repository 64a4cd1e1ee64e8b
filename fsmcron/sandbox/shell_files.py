"""The scripts that set up a sandboxed shell, and that hand some commands to the broker."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from fsmcron.flow.secrets import CREDENTIAL_NAME
from fsmcron.sandbox import client
from fsmcron.sandbox.policy import OUTBOX, SHELL_FOLDER, SHELL_SCRIPT, Policy
from fsmcron.sandbox.repository import write_programs

BASH_SCRIPT = f"{SHELL_FOLDER}/functions.sh"
# Codex ends a whole command when its proxy refuses one request, such as an update check.
NO_PROXIES = "unset $(compgen -e -X '!*_[Pp][Rr][Oo][Xx][Yy]')\n"


def write_shell_files(
    policy: Policy, run_folder: str, environment: Mapping[str, str], *, has_git: bool
) -> None:
    """PATH leads to a forwarder for each program. For one that is a path, a function does."""
    conditions: dict[str, list[str]] = {"git": ["*push*"]} if has_git else {}
    for name, _, rest in (pattern.partition(" ") for pattern in policy.outside):
        first_word = re.split(r"[^\w-]", rest)[0]
        conditions.setdefault(name, []).append(f"*{first_word}*")
    programs, functions = {}, ""
    for name, its in conditions.items():
        script = forwarder(name, "|".join(its), run_folder, environment)
        if "/" in name:
            functions += f"function {os.path.expanduser(name)} {{ (\n{script}) }}\n"
        else:
            programs[name] = script
    write_programs(f"{run_folder}/{SHELL_FOLDER}/bin", programs)
    exports = "".join(f"export {k}={shlex.quote(v)}\n" for k, v in policy.variables.items())
    for path, text in (
        (BASH_SCRIPT, functions if policy.hosts else NO_PROXIES + functions),
        (SHELL_SCRIPT, _unsetting(policy, environment) + exports + functions),
    ):
        Path(run_folder, path).write_bytes(os.fsencode(text))


def forwarder(name: str, condition: str, run_folder: str, environment: Mapping[str, str]) -> str:
    """A script that asks the broker to run `name`, if its arguments match a shell pattern."""
    # A bare name that is not installed would lead back to this script.
    unfound = os.path.expanduser(name) if "/" in name else f"/usr/bin/{name}"
    real = shutil.which(name, path=environment.get("PATH")) or unfound
    ask = shlex.join([sys.executable, "-I", "-S", client.__file__, f"{run_folder}/{OUTBOX}", real])
    return (
        f'#!/bin/sh\ncase "$*" in {condition}) exec {ask} {shlex.quote(name)} "$@";; esac\n'
        f'exec {shlex.quote(real)} "$@"\n'
    )


def _unsetting(policy: Policy, environment: Mapping[str, str]) -> str:
    """A shell that has read the user's start-up files may have got credentials from them."""
    given = (name for name in environment if re.search(CREDENTIAL_NAME, name))
    # Claude Code sets the first, for its own proxy.
    kept = ("CLOUDSDK_PROXY_PASSWORD", *(it for it in given if it not in policy.withheld))
    spared = "|".join(filter(str.isidentifier, kept))
    edits = f"/^[A-Z0-9_]+=/!d; s/=.*//; /^({spared})$/d; /{CREDENTIAL_NAME}/p"
    found = f"env | LC_ALL=C sed -nE {shlex.quote(edits)}"
    return f"unset {' '.join(filter(str.isidentifier, policy.withheld))} $({found})\n"
