"""Work that goes on beside the daemon's loop: alerts, event sources, pruning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fsmcron.core.events import Event
from fsmcron.core.inputs import Input
from fsmcron.core.state import State
from fsmcron.home import Home
from fsmcron.runtime.files import Files


@dataclass(frozen=True)
class Surroundings:
    """`post` hands the core an input, from any thread. It is kept until the log has taken it."""

    home: Home
    files: Files
    post: Callable[[Input], None]
    logger: Any


class Companion:
    """Its methods run on the loop, so they must return at once and leave slow work to a thread.

    `state` is the loop's own: it must not be kept, or read from another thread.
    """

    def __init__(self, around: Surroundings) -> None:
        self.around = around

    def start(self, state: State) -> None:
        """The daemon is ready. Take up whatever the state says is under way."""

    def on_events(self, state: State, events: Sequence[Event]) -> None:
        """These have just been logged."""

    def on_chores(self, state: State, now: float) -> None:
        """Called every few seconds."""

    def close(self) -> None:
        """The daemon is stopping."""


def companions(around: Surroundings) -> list[Companion]:
    from fsmcron.alerts.dispatcher import Dispatcher
    from fsmcron.alerts.heartbeat import Heartbeat
    from fsmcron.runtime.session_jobs import SessionJobs
    from fsmcron.runtime.triggers.companion import Triggers
    from fsmcron.tidy.janitor import Janitor

    return [kind(around) for kind in (Dispatcher, Heartbeat, Janitor, Triggers, SessionJobs)]
