"""Hear of changes to files, without polling."""

import os
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver, ObservedWatch

from fsmcron.base.threads import ask_each

# macOS streams every change below a folder, so a single file there is polled instead.
IS_ALWAYS_RECURSIVE = "FSEvents" in getattr(Observer, "__name__", "")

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
        self._watches: dict[tuple[str, int, int], ObservedWatch] = {}
        self._observer: BaseObserver | None = None

    def watch(self, folders: Iterable[str], *, renew: bool = False) -> bool:
        """Watch just these from now on. False if one is missing, or the system has no room.

        A folder made anew needs a new watch, and may have its old inode. With `renew`, any change
        to a folder's listing is taken for that, and the caller must then look at it afresh.
        """
        found = ask_each(os.stat, folders)
        wanted = {
            (folder, status.st_ino, status.st_ctime_ns if renew else 0)
            for folder, status in found.items()
            if not isinstance(status, Exception)
        }
        for gone in self._watches.keys() - wanted:
            with suppress(KeyError, OSError):
                self._started().unschedule(self._watches.pop(gone))
        for new in wanted - self._watches.keys():
            with suppress(OSError, RuntimeError):  # the second is for want of a thread
                self._watches[new] = self._started().schedule(
                    self, new[0], recursive=self._recursive, event_filter=CHANGES
                )
        return len(self._watches) == len(found)

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        for path in filter(None, (event.src_path, event.dest_path)):
            self._changed(os.fsdecode(path))

    def close(self) -> None:
        if self._observer:
            self._observer.stop()

    def _started(self) -> BaseObserver:
        if not self._observer:
            observer = Observer()
            observer.start()
            self._observer = observer
        return self._observer


def true_path(path: str) -> str:
    """The real path, spelt as the disk has it, which is how its events will spell it."""
    found = "/"
    for name in filter(None, os.path.realpath(path).split("/")):
        found = os.path.join(found, _true_name(found, name))
    return found


def _true_name(folder: str, name: str) -> str:
    def folded(text: str) -> str:
        return unicodedata.normalize("NFD", text).casefold()

    with suppress(OSError):
        typed, swapped = (os.path.join(folder, each) for each in (name, name.swapcase()))
        if os.path.samefile(typed, swapped) and name not in (names := os.listdir(folder)):
            return next((each for each in names if folded(each) == folded(name)), name)
    return name
