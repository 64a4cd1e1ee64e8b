"""Whether a flow can enter its directory, and would find the programs that its commands name."""

import os
import re
import shlex
from collections.abc import Iterator
from functools import cache

from fsmcron.agents.readiness import output_of
from fsmcron.base.children import argv_of
from fsmcron.base.errors import UserError
from fsmcron.base.git import git
from fsmcron.flow.spec import Flow
from fsmcron.flow.variables import own_variables

ANOTHER_DIRECTORY = "set context.working_directory to a folder of yours"


def unmet_needs(flow: Flow, env: dict[str, str], path_remedy: str) -> Iterator[tuple[str, str]]:
    """Each with its remedy. `path_remedy` says how the daemon gets a new PATH."""
    directory = flow.context.directory or os.path.expanduser("~")
    path = own_variables(flow, env).get("PATH")
    if not os.access(directory, os.R_OK | os.X_OK):
        is_ours = os.path.isdir(directory) and os.stat(directory).st_uid == os.getuid()
        remedy = f"run chmod u+rx {shlex.quote(directory)}" if is_ours else ANOTHER_DIRECTORY
        yield f"{flow.id}: {directory} cannot be entered", remedy
    elif flow.context.worktree:
        try:
            git(directory, "rev-parse", "--git-dir")
        except UserError as error:
            yield f"{flow.id}: {error}", f"{ANOTHER_DIRECTORY}, inside a git repository"
    for command in flow.commands:
        program = _program_of(command) if isinstance(command, str) else argv_of(command)[0]
        if program and "/" not in program and not _can_run(program, path):
            then = "then add its folder to the PATH that the flow sets" if path else path_remedy
            yield f"{flow.id}: {program} is not on PATH", f"install it; {then}"


def _program_of(script: str) -> str | None:
    """The first word, where that can only be a command's name."""
    found = re.match(r"\s*(\w[\w.+-]*)(?:\s+[^\s(]|\s*$)", script)
    return found[1] if found else None


@cache
def _can_run(program: str, path: str | None) -> bool:
    """The shell is asked, since it also knows its own words."""
    environment = {**os.environ, "PATH": path} if path else os.environ
    return output_of(["/bin/sh", "-c", 'command -v "$0"', program], environment) is not None
