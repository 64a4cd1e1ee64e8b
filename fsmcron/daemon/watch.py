"""Hear of changes to files, without polling."""

import os
from collections.abc import Callable, Iterable

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

# Opening and reading are left out, or a scan would set off the next one.
CHANGES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileAttribEvent,  # all that `touch` and `chmod` send
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
]


class Watcher(events.FileSystemEventHandler):
    """Calls `changed` with each path that changes, from a thread of its own."""

    def __init__(self, changed: Callable[[str], None], *, recursive: bool = False) -> None:
        self._changed, self._recursive = changed, recursive
        self._watches: dict[tuple[str, int], ObservedWatch] = {}
        self._observer = Observer()
        self._observer.start()

    def watch(self, folders: Iterable[str]) -> bool:
        """Watch just these from now on. False if one is missing, or the system has no room."""
        wanted, complete = set(), True
        for folder in folders:
            try:
                wanted.add((folder, os.stat(folder).st_ino))  # one made anew needs a new watch
            except OSError:
                complete = False
        for gone in self._watches.keys() - wanted:
            self._observer.unschedule(self._watches.pop(gone))
        for new in wanted - self._watches.keys():
            try:
                self._watches[new] = self._observer.schedule(
                    self, new[0], recursive=self._recursive, event_filter=CHANGES
                )
            except OSError:
                complete = False
        return complete

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        for path in filter(None, (event.src_path, event.dest_path)):
            self._changed(os.fsdecode(path))

    def close(self) -> None:
        self._observer.stop()
