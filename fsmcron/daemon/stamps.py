"""Notice changes that no watch reports, such as a link retargeted or a directory removed."""

import os
import stat
from collections import deque
from collections.abc import Collection, Iterable

from fsmcron.base.threads import ask_each

# So that an idle daemon's work does not grow with its flows. More than this take turns.
PATHS_A_LOOK = 200

Stamp = tuple[int, int, int] | None


class Stamps:
    """A path that blocks is left out, and `are_complete` is then False.

    `directories` never wait for a turn. Where there are many, their parents speak for them.
    `listings` are folders in which a new name is a change.
    """

    def __init__(
        self, paths: Iterable[str], directories: Collection[str] = (), listings: Iterable[str] = ()
    ) -> None:
        stamps = ask_each(_stamp, [*paths, *directories])
        self._stamps = {p: each for p, each in stamps.items() if not isinstance(each, Exception)}
        self._turns = deque(self._stamps)
        self._children: dict[str, list[str]] = {}
        if len(self._turns) > PATHS_A_LOOK:
            for path, parents in ask_each(_parents, self._stamps.keys() & directories).items():
                for parent in () if isinstance(parents, Exception) else parents:
                    self._children.setdefault(parent, []).append(path)
        self._parents: dict[str, Stamp] = {}
        listed = ask_each(_listing, listings)
        self._listings = {p: each for p, each in listed.items() if not isinstance(each, Exception)}
        self.are_complete = (len(self._stamps), len(self._listings)) == (len(stamps), len(listed))

    def are_all_there(self) -> bool:
        return self.are_complete and all(self._stamps.values())

    def have_changed(self) -> bool:
        """It blocks if a path has died since it was stamped."""
        suspects = []
        for parent, children in self._children.items():
            if (stamp := _listing(parent)) is None or stamp != self._parents.get(parent):
                self._parents[parent] = stamp
                suspects += children
        for _ in range(min(len(self._turns), PATHS_A_LOOK)):
            suspects.append(self._turns[0])
            self._turns.rotate(-1)
        return any(stamp != _listing(path) for path, stamp in self._listings.items()) or any(
            self._stamps[path] != _stamp(path) for path in suspects
        )


def _stamp(path: str, *, with_content: bool = False) -> Stamp:
    """Of a directory, only which one it is: what is in it changes all the time."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    is_volatile = stat.S_ISDIR(status.st_mode) and not with_content
    return status.st_dev, status.st_ino, 0 if is_volatile else status.st_ctime_ns


def _listing(path: str) -> Stamp:
    return _stamp(path, with_content=True)


def _parents(path: str) -> set[str]:
    return {os.path.dirname(path), os.path.dirname(os.path.realpath(path))}
