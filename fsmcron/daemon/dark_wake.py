"""Hold slots while a Mac is awake only for its own upkeep, since it would sleep under their runs.

A Mac with no display or a closed lid may never report a full wake, so each hold has two limits.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from threading import Thread

from fsmcron.base import platform
from fsmcron.base.children import ChildFailed, run_child
from fsmcron.base.threads import in_background
from fsmcron.core.events import Event, Slept
from fsmcron.core.inputs import Doze
from fsmcron.core.state import State
from fsmcron.daemon.worker import Worker, WorkerContext

ASK_EVERY_SECONDS = 10.0  # well within the time for which one Doze holds
LONGEST_WAKE_SECONDS = 300.0
LONGEST_HOLD_SECONDS = 86400.0


class DarkWake(Worker):
    """It asks only from a wake until that proves full, so a Mac that stays up pays nothing."""

    def __init__(self, context: WorkerContext) -> None:
        super().__init__(context)
        self._woke: float | None = None  # on the clock that stops in sleep
        self._held_since: float | None = None  # on the clock that does not
        self._next_ask = 0.0
        self._asking: Thread | None = None

    def start(self, state: State) -> None:
        if state.settled > time.time():  # the last daemon left in the middle of a wake
            self._on_wake()

    def on_events(self, state: State, events: Sequence[Event]) -> None:
        if any(type(event) is Slept for event in events):
            self._on_wake()

    def on_chores(self, state: State, now: float) -> None:
        woke = self._woke
        if woke is None or time.monotonic() < self._next_ask:
            return
        if not (self._asking and self._asking.is_alive()):
            self._next_ask = time.monotonic() + ASK_EVERY_SECONDS
            self._asking = in_background(lambda: self._ask(woke))

    def _on_wake(self) -> None:
        self._woke, self._next_ask = time.monotonic(), 0.0

    def _ask(self, woke: float) -> None:
        if _is_dark_wake():
            if not (reason := self._reason_to_give_up(woke)):
                self.context.post(Doze())
                return
            self.context.logger.warning("dark_wake_ignored", reason=reason)
        if self._woke == woke:  # or the machine has slept since, and the answer is stale
            self._woke = self._held_since = None

    def _reason_to_give_up(self, woke: float) -> str | None:
        if self._held_since is None:
            self._held_since = platform.seconds_with_sleep()
            self.context.logger.info("dark_wake")
        if time.monotonic() - woke > LONGEST_WAKE_SECONDS:
            return "the machine is staying awake"
        if platform.seconds_with_sleep() - self._held_since > LONGEST_HOLD_SECONDS:
            return "the machine has had no full wake for a day"
        return None


def _is_dark_wake() -> bool:
    """When in doubt, it is not."""
    with suppress(ChildFailed):
        for line in run_child(["pmset", "-g", "systemstate"], 5).splitlines():
            title, _, capabilities = line.partition(b":")
            if b"Capabilities" in title:  # a full wake has Graphics, even with the display off
                return b"CPU" in capabilities and b"Graphics" not in capabilities
    return False
