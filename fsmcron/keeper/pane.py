"""Hand a step over to a keeper that tmux starts, with no moment in which neither holds its lock.

The spec goes through a named pipe, so that no secret touches the disk or a command line.
"""

import fcntl
import marshal
import os
import signal
import sys
import time
from contextlib import suppress

from fsmcron.keeper import journal, step
from fsmcron.keeper.screen import Screen
from fsmcron.keeper.spec import DETACHED_MARK, KEEPER_OPTIONS, StepSpec

HANDOVER_SECONDS = 20
SERVER_VARIABLES = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "PYTHONPATH")
TERMINAL_VARIABLES = ("TERM", "TMUX", "TMUX_PANE", "TERM_PROGRAM", "TERM_PROGRAM_VERSION")


def keeper_command(module: str, *arguments: str) -> list[str]:
    """Run a keeper module's `main` in the smallest Python there is, that can still find psutil."""
    root = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    paths = [root, *(path for path in sys.path if path.endswith("-packages"))]
    code = f"import sys; sys.path += {paths!r}; from fsmcron.keeper.{module} import main; main()"
    return [sys.executable, *KEEPER_OPTIONS, code, *arguments]


def hand_over(
    spec: StepSpec, journal_fd: int, environment: dict[str, str], inherited: dict[str, str]
) -> None:
    """In a process forked by the launcher, which holds the lock until the pane's keeper has it."""
    import subprocess

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    folder, pane = spec["folder"], spec["pane"]
    pipes = [f"{folder}/spec.pipe", f"{folder}/screen.pipe"]
    server_environment = {name: inherited[name] for name in SERVER_VARIABLES if name in inherited}
    spec["umask"] = os.umask(0o077)
    try:
        step.lay_out(spec)
        _remove(pipes)
        for path in pipes:
            os.mkfifo(path, 0o600)
        command = keeper_command("pane", spec["journal"], pipes[0])
        started = subprocess.Popen(
            [*pane["starter"], pane["socket"], pane["session"], pipes[1], *command],
            env=server_environment | {DETACHED_MARK: "1"},
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
        )
        try:
            complaint = started.communicate(timeout=HANDOVER_SECONDS)[1]
        except subprocess.TimeoutExpired:
            os.killpg(started.pid, signal.SIGKILL)
            raise OSError(f"tmux did not answer within {HANDOVER_SECONDS} s") from None
        if started.returncode:
            raise OSError(f"tmux: {complaint.strip()}")
        _send(pipes[0], marshal.dumps((spec, environment)))  # type: ignore[arg-type]
    except OSError as error:
        _remove(pipes)
        step.write_result(journal_fd, step.cannot_start(spec, error))
    except Exception as error:
        step.write_crash(spec, journal_fd, error)


def main() -> None:
    """The pane's own process."""
    journal_path, spec_pipe = sys.argv[1:]
    journal_fd = journal.open_existing(journal_path)
    fcntl.flock(journal_fd, fcntl.LOCK_SH)
    signal.alarm(HANDOVER_SECONDS)  # nobody is left to send the spec
    with open(spec_pipe, "rb") as pipe:
        spec, environment = marshal.loads(pipe.read())
    signal.alarm(0)
    os.umask(spec["umask"])
    environment |= {name: os.environ[name] for name in TERMINAL_VARIABLES if name in os.environ}
    screen_pipe = f"{spec['folder']}/screen.pipe"
    screen = Screen(spec["pane"], screen_pipe)
    step.keep(spec, journal_fd, environment, screen)
    _remove([spec_pipe, screen_pipe])
    screen.close()


def _send(pipe: str, data: bytes) -> None:
    deadline = time.monotonic() + HANDOVER_SECONDS
    while True:
        try:
            fd = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
            break
        except OSError:  # nobody is reading yet
            if time.monotonic() > deadline:
                raise OSError("the keeper in the tmux pane did not start") from None
            time.sleep(0.005)
    os.set_blocking(fd, True)
    with open(fd, "wb") as file:
        file.write(data)


def _remove(paths: list[str]) -> None:
    for path in paths:
        with suppress(OSError):
            os.unlink(path)
