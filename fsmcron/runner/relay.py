"""Run a command for a step that has more to do once it ends."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from select import select

from fsmcron.base.exit_status import shell_status
from fsmcron.sandbox.denials import SCANNED_CHARS

POLL_SECONDS, PIPE_BYTES = 0.2, 2**20


def relay(command: Sequence[str], env: Mapping[str, str]) -> tuple[int, str]:
    """What it prints is passed on. Returns its status, as a shell would, and the end of that."""
    pipe, merged, tail = subprocess.PIPE, subprocess.STDOUT, b""
    with subprocess.Popen(command, env=env, bufsize=0, stdout=pipe, stderr=merged) as child:
        assert child.stdout
        os.set_blocking(child.stdout.fileno(), False)
        is_over = False
        # Not until the pipe closes: a server that it has left running may hold that open.
        while not is_over:
            select([child.stdout], [], [], POLL_SECONDS)
            is_over = child.poll() is not None
            if data := child.stdout.read(PIPE_BYTES):
                sys.stdout.buffer.write(data)
                sys.stdout.flush()
                tail = (tail + data)[-SCANNED_CHARS:]
            is_over |= data == b""
    return shell_status(child.returncode), tail.decode(errors="replace")
