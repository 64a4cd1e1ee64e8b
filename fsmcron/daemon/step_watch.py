"""Wait for every live step at once: a thread each, asleep on the step's lock.

A lock is the one thing that says "its keeper is gone" to a process that is not the keeper's
parent, on Linux and macOS alike, and with no trust in a pid.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress

from fsmcron.base.home import Home
from fsmcron.base.threads import NoThread, in_background
from fsmcron.core.events import Event, HealthAsked, StepStarted
from fsmcron.core.inputs import Exit, Input
from fsmcron.core.state import State
from fsmcron.keeper import journal
from fsmcron.runner import exits


class StepWatch:
    """`journals` are held open, so that results and orders get through even if live/ is deleted."""

    def __init__(self, home: Home, post: Callable[[Input], None]) -> None:
        self._home, self._post = home, post
        self._watched: set[str] = set()
        self._unattended: dict[str, str | None] = {}
        self.journals: dict[str, int] = {}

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
        for step, flow in exits.expected_steps(state):
            self._watch(step, flow)
        for step in exits.unfiled_steps(self._home, state):
            exits.file_away(self._home, step)

    def poll(self) -> None:
        """Look at the steps for which there was no thread or descriptor."""
        for step in list(self._unattended):
            self._attend(step, self._unattended.pop(step))

    def forget(self, logged: Iterable[Input]) -> None:
        for input in logged:
            if isinstance(input, Exit):
                self._watched.discard(input.step)
                self._unattended.pop(input.step, None)
                fd = self.journals.pop(input.step, None)
                exits.file_away(self._home, input.step, fd)
                if fd is not None:
                    os.close(fd)

    def _watch(self, step: str, flow: str | None) -> None:
        if step not in self._watched:
            self._watched.add(step)
            self._attend(step, flow)

    def _attend(self, step: str, flow: str | None) -> None:
        try:
            if step not in self.journals:
                with suppress(FileNotFoundError):
                    self.journals[step] = journal.open_existing(self._home.journal(step))
            fd = self.journals.get(step)
            try:
                in_background(lambda: self._report_exit(step, flow, fd))
            except NoThread:
                if not (exit := exits.ready_exit(self._home, step, flow, fd)):
                    raise
                self._post(exit)
        except OSError:
            self._unattended[step] = flow

    def _report_exit(self, step: str, flow: str | None, fd: int | None) -> None:
        try:
            self._post(exits.wait_on_journal(self._home, step, flow, fd))
        except Exception:  # giving up would leave the flow running for ever
            self._unattended[step] = flow
