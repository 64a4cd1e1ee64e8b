"""Slow or heavy work is done by a short-lived child, so that the daemon stays quick and small."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress


class Failed(Exception):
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
    """What it printed. Raises Failed; once it is out of time, its whole process group is killed."""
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
        raise Failed(f"it could not start: {error.strerror}") from None
    with child:
        try:
            printed = child.communicate(stdin, seconds)[0]
        except subprocess.TimeoutExpired:
            with suppress(OSError):
                os.killpg(child.pid, signal.SIGKILL)
            raise Failed(f"it did not finish within {seconds:.0f} s") from None
    if child.returncode:
        raise Failed(f"it exited with status {child.returncode}")
    return printed or b""


def answer_by_child(
    connection: socket.socket, question: bytes, argv: list[str], seconds: float
) -> None:
    """Leave a client to a child, which reads the question and prints the reply."""

    def answer() -> None:
        with connection, suppress(Failed):
            connection.setblocking(True)
            run_child(argv, seconds, question, stdout=connection.fileno())

    in_background(answer)


def in_background(work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread
