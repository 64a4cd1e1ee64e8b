"""Decide when the home's files and the machine's zone must be read again."""

import os
import time
from collections.abc import Callable
from math import inf

from fsmcron.base.home import Home
from fsmcron.control.home_files import HomeFiles, see_machine_zone
from fsmcron.core.inputs import Input
from fsmcron.core.state import State
from fsmcron.daemon.stamps import Stamps
from fsmcron.daemon.watch import Watcher

# Long enough for an editor to finish saving, short enough to feel immediate.
SETTLE_SECONDS = 0.2
LONGEST_SETTLE_SECONDS = 2.0
RECHECK_SECONDS = 3.0


class Reloader:
    def __init__(self, home: Home, files: HomeFiles, wake: Callable[[], None]) -> None:
        self._home, self._files, self._wake = home, files, wake
        self._watcher = Watcher(self._on_change)
        self._first_change = self._last_change = self._recheck = inf
        self._own, self._needed = self._stamp_own(), Stamps(())
        self._listing = 0
        self._flows_folder = os.path.realpath(home.flows)

    @property
    def deadline(self) -> float:
        """When to read, on the monotonic clock."""
        settled = self._last_change + SETTLE_SECONDS
        return min(settled, self._first_change + LONGEST_SETTLE_SECONDS, self._recheck)

    @property
    def is_stale(self) -> bool:
        return self._first_change != inf

    def read(self, state: State) -> list[Input]:
        """Raises UserError if the folder as a whole cannot be used."""
        self._first_change = self._last_change = inf
        self._recheck = time.monotonic() + RECHECK_SECONDS
        self._own, self._listing = self._stamp_own(), self._stamp_listing()
        self._flows_folder = os.path.realpath(self._home.flows)
        self._watch()  # before reading, so that no change can fall between the two
        seen = [see_machine_zone(), self._files.read_config(), *self._files.read_flows(state)]
        self._needed = Stamps(self._files.needed)
        if self._watch() and not self._files.awaits_machine:
            self._recheck = inf
        return seen

    def look_around(self) -> None:
        """Catch what no watch reports: a new zone, a new config.json, a path that has gone."""
        has_new_file = self._listing != self._stamp_listing()  # its event may still be on its way
        if has_new_file or self._own.have_changed() or self._needed.have_changed():
            self.mark_stale()

    def mark_stale(self) -> None:
        self._last_change = time.monotonic()
        self._first_change = min(self._first_change, self._last_change)

    def close(self) -> None:
        self._watcher.close()

    def _watch(self) -> bool:
        # Not the home itself, whose own log would keep waking the watcher.
        return self._watcher.watch({self._flows_folder, *map(os.path.dirname, self._files.linked)})

    def _on_change(self, path: str) -> None:
        if path in self._files.linked or path.startswith(self._flows_folder):
            was_stale = self.is_stale
            self.mark_stale()
            if not was_stale:
                self._wake()

    def _stamp_own(self) -> Stamps:
        return Stamps((self._home.config, self._home.flows, "/etc/localtime"))

    def _stamp_listing(self) -> int:
        try:
            return os.stat(self._home.flows).st_ctime_ns
        except OSError:
            return 0
