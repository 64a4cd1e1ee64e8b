"""Read the home's files and the machine's zone again when they change, and never on the loop.

A *look* compares stamps, and a *reading* makes a survey. One thread does either at a time. A look
that hangs is left behind: the reading that follows finds the path to blame, and passes over it.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from math import inf
from typing import Any

from msgspec import Struct

from fsmcron.base.errors import UserError
from fsmcron.base.home import Home, is_flow_file
from fsmcron.base.threads import Blocked, NoThread, ask, in_spare_thread
from fsmcron.control.home_files import HomeFiles, Survey, see_machine_zone
from fsmcron.control.lookup import owners
from fsmcron.core.inputs import Input
from fsmcron.core.state import State
from fsmcron.daemon import watch
from fsmcron.daemon.stamps import Stamps
from fsmcron.flow.config import Config

# Long enough for an editor to finish saving, short enough to feel immediate.
SETTLE_SECONDS = 0.2
LONGEST_SETTLE_SECONDS = 2.0
RECHECK_SECONDS = 3.0
# The loop waits the first for a look, which spares it another wake. It gives up after the second.
USUAL_LOOK_SECONDS, LONGEST_LOOK_SECONDS = 0.002, 0.5
# Nothing reports that a file has gained a hard link, so up to this many are stamped in any case.
STAMPED_FILES = 50
WATCHES = "the watches on flow files"  # in place of a path, since setting one can block too


class Reading(Struct):
    """Unless it `is_settled`, something may come right that neither a watch nor a stamp shows."""

    zone: Input
    config: Config | UserError
    survey: Survey
    stamps: list[Stamps]
    is_settled: bool


class _Task:
    """A look, whose result is whether anything has changed, or a reading."""

    def __init__(self, *, is_look: bool) -> None:
        self.is_look, self.began = is_look, time.monotonic()
        self.result: Reading | bool | None = None
        self.done = threading.Event()
        self.is_awaited = False


class Reloader:
    """Whatever was saved before `current_at` is known to the core, or else is in `reading`.

    Times are on the monotonic clock.
    """

    def __init__(self, home: Home, files: HomeFiles, wake: Callable[[], None], logger: Any) -> None:
        self._home, self._files, self._wake, self._logger = home, files, wake, logger
        self._watcher = watch.Watcher(self._on_change)
        self._first_change = self._last_change = self._recheck = inf
        self._stamps: list[Stamps] = []
        self._flows_folder = home.flows
        self._linked: set[str] = set()
        self._task: _Task | None = None
        self._is_looking = False
        self.current_at = -inf
        self.reading: Reading | None = None

    @property
    def deadline(self) -> float:
        """When to call `attend`, if nothing wakes the loop before."""
        if task := self._task:
            return task.began + LONGEST_LOOK_SECONDS if task.is_look else inf
        settled = self._last_change + SETTLE_SECONDS
        return min(settled, self._first_change + LONGEST_SETTLE_SECONDS, self._recheck)

    def attend(self, state: State, asked_at: float) -> None:
        """Start what is due. A file saved before `asked_at` must count, settled or not."""
        self._collect()
        if asked_at > self.current_at and not (self._is_stale or self._task):
            self._begin(_Task(is_look=True), self._have_stamps_changed)
        is_due = self.deadline <= time.monotonic()
        if not self._task and (is_due or (asked_at > self.current_at and self._is_stale)):
            self._first_change = self._last_change = inf
            known = owners(state)
            self._begin(_Task(is_look=False), lambda: self._read(known))

    def read_now(self, state: State) -> None:
        """At start-up, when there is nothing else for the loop to do."""
        self._take(self._read(owners(state)))

    def inputs(self, reading: Reading, state: State) -> list[Input]:
        config = self._files.take_config(reading.config)
        return [reading.zone, config, *self._files.changes(state, reading.survey)]

    def look_around(self) -> None:
        """Catch what no watch reports: a new zone, a new config.json, a path that has gone.

        Nothing waits for this look, so it wakes the loop only if it finds a change.
        """

        def look() -> None:
            if self._have_stamps_changed():
                self._on_change(self._flows_folder)
            self._is_looking = False

        if self._is_looking:  # still, since the last time
            self._is_looking = False
            self.mark_stale()
        elif not self._task:
            with suppress(NoThread):
                self._is_looking = True
                in_spare_thread(look)

    def mark_stale(self) -> None:
        self._last_change = time.monotonic()
        self._first_change = min(self._first_change, self._last_change)

    def close(self) -> None:
        with suppress(Blocked):
            ask(lambda _: self._watcher.close(), WATCHES)

    @property
    def _is_stale(self) -> bool:
        return self._first_change != inf

    def _have_stamps_changed(self) -> bool:
        return any(each.have_changed() for each in self._stamps)

    def _begin(self, task: _Task, work: Callable[[], Reading | bool]) -> None:
        def run() -> None:
            try:
                task.result = work()
            except Exception:
                self._logger.error("reload_failed", exc_info=True)
            task.done.set()
            if task.is_awaited:
                self._wake()

        self._task = task
        try:
            in_spare_thread(run)
        except NoThread:
            task.done.set()
        if task.is_look:
            task.done.wait(USUAL_LOOK_SECONDS)
        task.is_awaited = True
        self._collect()

    def _collect(self) -> None:
        if not (task := self._task):
            return
        if not task.done.is_set():
            if self.deadline <= time.monotonic():
                self._task = None
                self.mark_stale()
            return
        self._task = None
        if isinstance(task.result, Reading):
            self._take(task.result)
        elif task.result is None:  # requests must go on: one may be the kill that frees a thread
            self._recheck = time.monotonic() + RECHECK_SECONDS
        elif self._is_stale:
            return
        elif task.result:
            self.mark_stale()
            return
        self.current_at = task.began

    def _take(self, reading: Reading) -> None:
        self.reading, self._stamps = reading, reading.stamps
        self._recheck = inf if reading.is_settled else time.monotonic() + RECHECK_SECONDS

    def _read(self, owners: dict[str, str]) -> Reading:
        home, files = self._home, self._files
        own = Stamps((home.config, "/etc/localtime", *_unheard_files(home)), listings=[home.flows])
        self._watch()  # before reading, so that no change can fall between the two
        config = files.load_config()
        survey = files.survey(owners, files.config if isinstance(config, UserError) else config)
        self._linked = survey.linked
        needed = Stamps(survey.needed, survey.directories)
        # One that is missing may have gone since the survey found it.
        is_whole = self._watch() and own.are_complete and needed.are_all_there()
        is_settled = is_whole and not survey.awaits_machine and not isinstance(config, Blocked)
        return Reading(see_machine_zone(), config, survey, [own, needed], is_settled)

    def _watch(self) -> bool:
        with suppress(UserError):
            self._flows_folder = ask(watch.true_path, self._home.flows)
            # Not the home itself, whose own log would keep waking the watcher.
            holders = map(os.path.dirname, () if watch.IS_ALWAYS_RECURSIVE else self._linked)
            folders = {self._flows_folder, *holders}
            return ask(lambda _: self._watcher.watch(folders, renew=True), WATCHES)
        return False

    def _on_change(self, path: str) -> None:
        if path in self._linked or path.startswith(self._flows_folder):
            was_stale = self._is_stale
            self.mark_stale()
            if not was_stale:
                self._wake()


def _unheard_files(home: Home) -> list[str]:
    """All the flow files if they are few, since any may be given a hard link and edited by it."""
    with suppress(OSError, Blocked):
        names = ask(os.listdir, home.flows)
        if len(names) <= STAMPED_FILES:
            return [f"{home.flows}/{name}" for name in filter(is_flow_file, names)]
    return []
