"""Slow or heavy work is done by a short-lived child, so that the daemon stays quick and small."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

from fsmcron.base.fields import Command


class ChildFailed(Exception):
    """A child did not do its work. The message quotes nothing that it was given or printed."""


def module_command(module: str, *arguments: str) -> list[str]:
    # -P: a module in the working directory must not stand in for one of ours.
    return [sys.executable, "-P", "-m", module, *arguments]


def run_child(
    argv: Sequence[str],
    seconds: float,
    stdin: bytes = b"",
    *,
    stdout: int = subprocess.PIPE,
    env: Mapping[str, str] | None = None,
    cwd: str = "/",
) -> bytes:
    """What it printed. Raises ChildFailed. Out of time, its whole process group is killed."""
    try:
        child = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=subprocess.DEVNULL,
            env=env,
            cwd=cwd,
            start_new_session=True,
        )
    except OSError as error:
        raise ChildFailed(f"it could not start: {error.strerror}") from None
    with child:
        try:
            printed = child.communicate(stdin, seconds)[0]
        except subprocess.TimeoutExpired:
            with suppress(OSError):
                os.killpg(child.pid, signal.SIGKILL)
            raise ChildFailed(f"it did not finish within {seconds:.0f} s") from None
    if child.returncode:
        raise ChildFailed(f"it exited with status {child.returncode}")
    return printed or b""


def argv_of(command: Command) -> list[str]:
    if isinstance(command, str):
        return ["/bin/sh", "-c", command]
    return [os.path.expanduser(command[0]), *command[1:]]
