"""Work that goes on beside the daemon's loop: alerts, event sources, pruning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fsmcron.base.home import Home
from fsmcron.base.platform import IS_MAC
from fsmcron.control.home_files import HomeFiles
from fsmcron.core.events import Event
from fsmcron.core.inputs import Input
from fsmcron.core.state import State


@dataclass(frozen=True)
class WorkerContext:
    """`post` hands the core an input, from any thread. It is kept until the log has taken it."""

    home: Home
    files: HomeFiles
    post: Callable[[Input], None]
    logger: Any


class Worker:
    """Its methods run on the loop, so they must return at once and leave slow work to a thread.

    `state` is the loop's own: it must not be kept, or read from another thread.
    """

    def __init__(self, context: WorkerContext) -> None:
        self.context = context

    def start(self, state: State) -> None:
        """The daemon is ready. Take up whatever the state says is under way."""

    def on_events(self, state: State, events: Sequence[Event]) -> None:
        """These have just been logged."""

    def on_chores(self, state: State, now: float) -> None:
        """Called every few seconds."""

    def close(self) -> None:
        """The daemon is stopping."""


def workers(context: WorkerContext) -> list[Worker]:
    from fsmcron.daemon.alerts.dispatcher import Dispatcher
    from fsmcron.daemon.alerts.heartbeat import Heartbeat
    from fsmcron.daemon.cleanup.worker import Cleanup
    from fsmcron.daemon.dark_wake import DarkWake
    from fsmcron.daemon.keep_awake import KeepAwake
    from fsmcron.daemon.pull_requests import PullRequests
    from fsmcron.daemon.session_jobs import SessionJobs
    from fsmcron.daemon.triggers.worker import Triggers

    kinds = [Dispatcher, Heartbeat, Cleanup, Triggers, SessionJobs, KeepAwake, PullRequests]
    return [kind(context) for kind in ([*kinds, DarkWake] if IS_MAC else kinds)]
