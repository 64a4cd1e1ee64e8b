"""Wait for every live step at once: a thread each, asleep on the step's lock.

A lock is the one thing that says "its keeper is gone" to a process that is not the keeper's
parent, on Linux and macOS alike, and with no trust in a pid.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable

from fsmcron.base.home import Home
from fsmcron.core.events import Event, HealthAsked, StepStarted
from fsmcron.core.inputs import Exit, Input
from fsmcron.core.state import State
from fsmcron.runner import exits


class StepWatch:
    def __init__(self, home: Home, post: Callable[[Input], None]) -> None:
        self._home, self._post = home, post
        self._watched: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._watched)

    def watch_new(self, events: Iterable[Event], failures: Iterable[Exit]) -> None:
        """`failures` are the steps among them that could not be started."""
        for failure in failures:
            self._watched.add(failure.step)
            self._post(failure)
        for event in events:
            if isinstance(event, StepStarted):
                self._watch(event.step, event.flow)
            elif isinstance(event, HealthAsked):
                self._watch(event.step, None)

    def adopt(self, state: State) -> None:
        """Watch the steps that the log says are alive, and clear away the journals of the rest."""
        expected = dict(exits.expected_steps(state))
        for step, flow in expected.items():
            self._watch(step, flow)
        for step in set(os.listdir(self._home.live)) - expected.keys():
            exits.file_away(self._home, step)

    def forget(self, logged: Iterable[Input]) -> None:
        for input in logged:
            if isinstance(input, Exit):
                self._watched.discard(input.step)
                exits.file_away(self._home, input.step)

    def _watch(self, step: str, flow: str | None) -> None:
        if step not in self._watched:
            self._watched.add(step)
            threading.Thread(target=self._report_exit, args=(step, flow), daemon=True).start()

    def _report_exit(self, step: str, flow: str | None) -> None:
        while True:
            try:
                return self._post(exits.wait_for_exit(self._home, step, flow))
            except OSError:  # out of descriptors; giving up would leave the flow running for ever
                time.sleep(1)
