"""The real daemon, which kills itself around a run's steps: `python dying_daemon.py MOMENT...`.

    unlogged   the step's journal is prepared, and the log does not have the step
    before     the log has it, and no keeper does
    after      it has ended, and the log does not say so

`before:verify` is for one kind of step. It dies once at each, as `deaths` in the user's home lists.
"""

import os
import signal
import sys
import threading
from pathlib import Path

from fsmcron.cli.main import main
from fsmcron.core.events import StepStarted
from fsmcron.runner import exits
from fsmcron.runner.keepers import Keepers

MOMENTS, DEATHS = sys.argv[1:], Path.home() / "deaths"
real_prepare, real_act, real_wait = Keepers.prepare, Keepers.act, exits.wait_on_journal
started = {}
dying = threading.Lock()


def die(moment, kind, place=""):
    line = f"{moment} {kind} {place}\n"
    with dying, DEATHS.open("a+") as file:
        file.seek(0)
        if {moment, f"{moment}:{kind}"} & set(MOMENTS) and line not in file.readlines():
            file.write(line)
            file.flush()
            os.kill(os.getpid(), signal.SIGKILL)


def prepare(self, events):
    real_prepare(self, events)
    if any(isinstance(event, StepStarted) for event in events):
        die("unlogged", "step")


def act(self, state, events):
    for event in events:
        if isinstance(event, StepStarted):
            slot = state.flows[event.flow].slot(event.slot)
            started[event.step] = slot.step.kind, f"{slot.id} {slot.round} {slot.position}"
            die("before", *started[event.step])
    return real_act(self, state, events)


def wait_on_journal(home, step, *more):
    exit = real_wait(home, step, *more)
    die("after", *started[step])
    return exit


Keepers.prepare, Keepers.act, exits.wait_on_journal = prepare, act, wait_on_journal
sys.argv = ["fsmcron", "daemon", "--background"]
main()
