"""Who is making this request: a person, a command's run, or an agent's.

A run is known by its variables. A process can drop or change its own, so those of its ancestors
count too, and the outermost wins. This is a guard rail: whatever has a free shell runs as you.
"""

import os
import pwd
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain

import psutil

from fsmcron.base.home import Home
from fsmcron.base.platform import environment_of
from fsmcron.core.values import Caller
from fsmcron.keeper.spec import DETACHED_MARK, is_keeper_command

# macOS gives the last two for a process that is just exiting.
UNREADABLE = (psutil.Error, OSError, SystemError)


def current_caller(home: Home) -> Caller:
    try:
        name = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        name = f"user {os.getuid()}"
    runs = [each for each in (os.environ, *_inherited()) if _is_run_of(home, each)]
    if not runs:
        return Caller(name)
    is_agent = any("FSMCRON_AGENT" in each for each in runs)
    return Caller(name, runs[-1].get("FSMCRON_FLOW"), runs[-1]["FSMCRON_RUN"], is_agent)


def adopt_parents_zone() -> None:
    """A client may give its MCP servers no TZ, and local time must still be the user's."""
    if zone := next((each.get("TZ") for each in _inherited()), None):
        os.environ.setdefault("TZ", zone)


def ancestors() -> Iterator[psutil.Process]:
    """This process's parent, then its parent, and so on."""
    with suppress(*UNREADABLE):
        pid = os.getppid()
        while pid > 1:
            yield (process := psutil.Process(pid))
            pid = process.ppid()


def _inherited() -> Iterator[Mapping[str, str]]:
    """What each ancestor was started with, as far as a keeper or a daemon."""
    for process in chain(ancestors(), _session_leader()):
        with suppress(*UNREADABLE):
            if is_keeper_command(process.cmdline()):
                # A keeper adopts its run's orphans. Its eldest child is the run itself.
                if children := process.children():
                    yield environment_of(min(children, key=lambda it: (it.create_time(), it.pid)))
                return
            if DETACHED_MARK in (environment := environment_of(process)):
                return
            yield environment


def _session_leader() -> Iterator[psutil.Process]:
    """Where a keeper cannot adopt orphans, one still shares its session."""
    with suppress(*UNREADABLE):
        if (leader := os.getsid(0)) not in (0, 1, os.getpid()):
            yield psutil.Process(leader)


def _is_run_of(home: Home, environment: Mapping[str, str]) -> bool:
    run_home = environment.get("FSMCRON_HOME")
    if not run_home or "FSMCRON_RUN" not in environment:
        return False
    return os.path.realpath(run_home) == os.path.realpath(home.path)
