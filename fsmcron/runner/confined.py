"""Run a check, or a setup, in its agent's sandbox.

    python -m fsmcron.runner.confined TASK KIND NETWORK ARGV...

The check runs code that the agent wrote. What it prints is passed on, with any denial last.
"""

import os
import re
import signal
import sys

from msgspec import json, structs

from fsmcron.agents.environment import path_with_fsmcron
from fsmcron.agents.rights import Rights, all_mount_points
from fsmcron.agents.task import AgentTask
from fsmcron.base.errors import UserError
from fsmcron.core.verdicts import NOT_PREPARED
from fsmcron.flow.secrets import secrets_in
from fsmcron.keeper import journal
from fsmcron.keeper.output import excerpt
from fsmcron.runner.relay import relay
from fsmcron.sandbox.denials import denials_in
from fsmcron.sandbox.session import scratch_folder
from fsmcron.sandbox.wrapper import obstacle

# A path to be mounted on, such as another run's socket, can go between the look and the mount.
NEVER_BEGAN = re.compile(r"bwrap: Can't .*\n")
TRIES = 3


def main(task_file: str, kind: str, network: str, *argv: str) -> int:
    with open(task_file, "rb") as file:
        task = json.decode(file.read(), type=AgentTask)
    path = path_with_fsmcron(os.environ.get("PATH", os.defpath), task.folder)
    environment = {**os.environ, "PATH": path}
    if why := obstacle(environment):
        if kind == "setup":  # its agent would have been refused for this, and its slot held
            report = {"cause": "sandbox", "detail": why}
            journal.append_to(task.journal, findings={"report": report})
        raise UserError(why)
    with scratch_folder() as scratch:
        rights = Rights(task, environment, os.getcwd(), scratch)
        hosts, outside = ("*",) if network else (), task.flow.safety.grants.outside
        sandbox = rights.sandbox(structs.replace(rights.policy, hosts=hosts, outside=outside))
        with sandbox.opened(all_mount_points):
            for _ in range(TRIES):
                command, _, variables = sandbox.launch(argv, os.getcwd())
                status, said = relay(command, variables)
                if not (status == 1 and NEVER_BEGAN.fullmatch(said)):
                    break
            denials = denials_in(said, sandbox.policy, is_check=True) if status else []
    for denial in denials:
        print(f"\nfsmcron: {denial}")
    if denials:
        denial = excerpt(denials[0], secrets_in({n: os.environ.get(n, "") for n in task.masked}))
        journal.append_to(task.journal, findings={"denial": denial})
    return status


if __name__ == "__main__":
    # The keeper signals the check too. This process stays, to clear up after it.
    signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        sys.exit(main(*sys.argv[1:]))
    except (UserError, OSError) as error:
        print(f"fsmcron: it could not be confined: {error}")
        sys.exit(NOT_PREPARED)
