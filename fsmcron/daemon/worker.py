"""Work that goes on beside the daemon's loop: alerts, event sources, pruning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fsmcron.base.home import Home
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
