"""Keep the machine from idle sleep while runs are at work, with one inhibitor for them all."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from threading import Event as Flag

from fsmcron.base import platform
from fsmcron.base.threads import in_background
from fsmcron.core.events import Event
from fsmcron.core.state import State
from fsmcron.daemon.worker import Worker, WorkerContext
from fsmcron.keeper import journal

AFTER_SECONDS = 1.0  # so that a short run costs no process
CHECK_SECONDS = 5.0


class KeepAwake(Worker):
    """Each spell of work gets one try. A machine with no inhibitor to give goes without."""

    def __init__(self, context: WorkerContext) -> None:
        super().__init__(context)
        self._since: float | None = None
        self._over: Flag | None = None
        self._steps: list[str] = []

    def on_events(self, state: State, events: Sequence[Event]) -> None:
        if self._since is not None and not any(_working_steps(state)):
            self.close()

    def on_chores(self, state: State, now: float) -> None:
        self._steps = list(_working_steps(state))
        if not self._steps:
            self.close()
        elif self._since is None:
            self._since = time.monotonic()
        elif not self._over and time.monotonic() - self._since >= AFTER_SECONDS:
            self._over = over = Flag()
            in_background(lambda: self._inhibit(over))

    def close(self) -> None:
        if self._over:
            self._over.set()
        self._since = self._over = None

    def _inhibit(self, over: Flag) -> None:
        with (
            suppress(OSError),
            subprocess.Popen(
                platform.keep_awake_command(),
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
            ) as inhibitor,
        ):
            try:
                self._wait_for_end(over)
            finally:
                os.killpg(inhibitor.pid, signal.SIGKILL)

    def _wait_for_end(self, over: Flag) -> None:
        """A loop that cannot write its log tells us nothing, so the keepers are asked too."""
        misses = 0
        while misses < 2 and not over.wait(CHECK_SECONDS):  # one miss may fall between two steps
            journals = map(self.context.home.journal, self._steps)
            misses = 0 if any(map(journal.is_alive, journals)) else misses + 1
        if self._over is over:
            self._over = None


def _working_steps(state: State) -> Iterator[str]:
    """A run that waits for a person loses nothing by a sleep."""
    return (each.id for _, _, each in state.live_slots() if each.progress.activity != "waiting")
