"""Start and stop a daemon from outside, through its service if it has one. Each waits for it."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.control.protocol import daemon_pid, ping
from fsmcron.control.requests import submit
from fsmcron.core.inputs import Stop
from fsmcron.core.values import Caller
from fsmcron.keeper.spec import DETACHED_MARK
from fsmcron.ops.service import Service, daemon_command, installed_service

START_SECONDS = 300.0
STOP_SECONDS = 30.0
SERVICE_SECONDS = 10.0


class NotYet(UserError):
    """A service manager says that the daemon is running, and there is no sign of it so far."""


def start(home: Home, environment: Mapping[str, str] = os.environ) -> int:
    """The pid of a daemon that is ready, whether or not one was running already."""
    home.create()
    service, process, launched = installed_service(home), None, None
    deadline = time.monotonic() + STOP_SECONDS
    while time.monotonic() < deadline:
        if pong := ping(home):
            return pong.pid
        if daemon_pid(home) is not None:
            pass  # it is starting, or else on its way out
        elif launched is None:
            if service:
                _start_service(home, service)
            else:
                process = _spawn(home, environment)
            launched = time.monotonic()
            deadline = launched + START_SECONDS
        elif process and process.poll() is not None and process.stdout:
            said = process.stdout.read().decode(errors="replace").strip()
            raise UserError(said or f"the daemon did not start; see {home.daemon_log}")
        elif service and time.monotonic() > launched + SERVICE_SECONDS:
            if service.is_active():
                raise NotYet(f"{service.name} has started, and the daemon does not answer yet")
            raise UserError(f"{service.name} did not start; see {home.daemon_log}")
        time.sleep(0.01)
    raise UserError(f"the daemon does not answer; see {home.daemon_log}, or try fsmcron restart")


def stop(home: Home, by: Caller, *, kill: bool = False) -> bool:
    """False if none was running. With `kill`, live runs are ended either way."""
    pid = daemon_pid(home)
    if pid and not by.agent and not ping(home, 10):
        # It is stuck. Killing it loses nothing, and its lock vouches for the pid.
        if daemon_pid(home) == pid:
            os.kill(pid, signal.SIGKILL)
        _wait_until(lambda: daemon_pid(home) != pid)
    if kill or daemon_pid(home) is not None:
        submit(home, Stop(by, kill))
    if pid is not None:
        _wait_until(lambda: daemon_pid(home) not in (pid, 0))
    if not by.agent and (service := installed_service(home)):
        # Its manager would bring back a daemon that was killed, or that had just failed.
        with suppress(UserError):
            service.stop()
    return pid is not None


def _start_service(home: Home, service: Service) -> None:
    from fsmcron.flow.load import load_config

    load_config(home.config)  # the manager would only restart it, again and again
    try:
        service.start()
    except UserError as error:
        raise UserError(f"{error}\nTo do without the service: fsmcron service uninstall") from None


def _spawn(home: Home, environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    # Started from inside a run, it must not pass for a part of that run.
    own = {name: value for name, value in environment.items() if not name.startswith("FSMCRON_")}
    return subprocess.Popen(
        daemon_command(home),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env=own | {DETACHED_MARK: "1"},
        start_new_session=True,
    )


def _wait_until(is_so: Callable[[], bool]) -> None:
    deadline = time.monotonic() + STOP_SECONDS
    while not is_so():
        if time.monotonic() > deadline:
            raise UserError(f"the daemon has not stopped after {STOP_SECONDS:.0f} s")
        time.sleep(0.01)
