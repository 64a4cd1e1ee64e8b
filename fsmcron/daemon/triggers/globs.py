"""Which files a flow's globs name, and which folders must be watched to hear of them."""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from glob import escape
from itertools import takewhile

from fsmcron.daemon.watch import true_path

_has_wildcard = re.compile(r"[*?[]").search


class Globs:
    """As in a shell, `**` crosses folders and no wildcard matches a leading dot.

    A plain name that is a folder stands for all that is in it. The home changes with every run, so
    it is left out, but for a glob that starts in its flows folder, as a relative one may.
    """

    def __init__(self, globs: Sequence[str], home: str) -> None:
        self._home = f"{true_path(home)}/"
        self._plain = {true_path(glob) for glob in globs if not _has_wildcard(glob)}
        self._patterns = [(path, ["**"]) for path in self._plain]
        for glob in filter(_has_wildcard, globs):
            fixed = fixed_part(glob)
            self._patterns.append(
                (true_path(fixed), glob.removeprefix(fixed).strip("/").split("/"))
            )
        self._in_parents = [
            (os.path.dirname(p), [escape(os.path.basename(p))]) for p in self._plain
        ]
        self._patterns += self._in_parents

    def folders(self, *, recursive: bool, with_parents: bool = True) -> set[str]:
        """The watch on its parent hears of a plain name, and when that becomes a folder."""
        return {
            root
            for root, rest in self._patterns
            if recursive == (len(rest) > 1 or "**" in rest)
            and not self._is_ignored(root, root)
            and (root not in self._plain or os.path.isdir(root))
            and (with_parents or (root, rest) not in self._in_parents)
        }

    def has_single_files(self) -> bool:
        return not all(map(os.path.isdir, self._plain))

    def is_root(self, path: str) -> bool:
        """Whether it is, or might have been, a folder that is watched."""
        return any(path == root for root, _ in self._patterns) and not os.path.isfile(path)

    def match(self, path: str) -> bool:
        return any(not rest or rest == ["**"] for rest in self._left_after(path))

    def may_hold(self, path: str) -> bool:
        """Whether files under `path` could match, if it is or was a folder."""
        return any(self._left_after(path))

    def files(self) -> Iterator[str]:
        """The matching files that exist. Links to folders are not followed."""
        for top in {root for root, _ in self._patterns}:
            for folder, folders, names in os.walk(top):
                folders[:] = [name for name in folders if self.may_hold(os.path.join(folder, name))]
                yield from filter(self.match, (os.path.join(folder, name) for name in names))

    def _left_after(self, path: str) -> Iterator[list[str]]:
        """What remains of each pattern, in each way that `path` can match its start."""
        for root, pattern in self._patterns:
            prefix = root.rstrip("/") + "/"
            if path.startswith(prefix) and not self._is_ignored(path, root):
                places = {0}
                for name in filter(None, path[len(prefix) :].split("/")):
                    places = {after for at in places for after in _step(pattern, at, name)}
                yield from (pattern[at:] for at in places)

    def _is_ignored(self, path: str, root: str) -> bool:
        in_flows = f"{root}/".startswith(f"{self._home}flows/")
        return f"{path}/".startswith(self._home) and not in_flows


def fixed_part(glob: str) -> str:
    """The path before the first name that has a wildcard."""
    return "/".join(takewhile(lambda part: not _has_wildcard(part), glob.split("/"))) or "/"


def location_of(glob: str) -> tuple[str, int, int]:
    """It changes when a folder or a link on the way is moved, which no watch on the end hears."""
    path = os.path.realpath(fixed_part(glob))
    try:
        status = os.stat(path if os.path.isdir(path) else os.path.dirname(path))
    except OSError:
        return path, 0, 0
    return path, status.st_dev, status.st_ino


def _step(pattern: list[str], at: int, name: str) -> Iterator[int]:
    """The places in `pattern` that follow from matching `name` at `at`."""
    if at == len(pattern):
        return
    part = pattern[at]
    is_visible = not name.startswith(".") or part.startswith(".")
    if part == "**":
        yield from [at] if is_visible else []
        yield from _step(pattern, at + 1, name)
    elif is_visible and fnmatchcase(name, part):
        yield at + 1
