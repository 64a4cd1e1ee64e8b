"""A policy: what one run may read, write and reach. Each sandbox is set from it."""

import os
import re
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

Access = Literal["write", "read", "none"]
# In the run's folder: all that a sandbox can write there, and a read-only folder inside that.
OUTBOX, SHELL_FOLDER = "outbox", "outbox/shell"
SHELL_SCRIPT = f"{SHELL_FOLDER}/variables.sh"


class Policy(Struct, frozen=True):
    """`paths` has real paths. The one nearest above a file decides; under none, it can be read.

    `hosts` is all of the network that it has, and `outside` the commands that run unconfined.
    Its shell gets `variables`, which an MCP server must not, and none of those `withheld`.
    """

    directory: str
    paths: dict[str, Access]
    hosts: tuple[str, ...] = ()
    outside: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()
    variables: dict[str, str] = {}

    def access_to(self, path: str) -> Access:
        return access_in(self.paths, real_path(path, self.directory))

    def having(self, access: Access) -> list[str]:
        return sorted(path for path, its in self.paths.items() if its == access)

    def hidden_under(self, folder: str) -> list[str]:
        folder = real_path(folder, self.directory)
        return [path for path in self.having("none") if is_inside(path, folder)]

    def partly_hidden(self, folder: str = "/") -> list[str]:
        """The hidden folders, at or under this one, of which a part is revealed."""
        shown = self.revealed
        return [it for it in self.hidden_under(folder) if any(is_inside(own, it) for own in shown)]

    @property
    def protected(self) -> list[str]:
        """What is read-only, though the folder around it can be written."""
        return [path for path in self.having("read") if self._around(path) == "write"]

    @property
    def revealed(self) -> list[str]:
        """What can be read, though the folder around it cannot."""
        shown = (*self.having("read"), *self.having("write"))
        return [path for path in shown if self._around(path) == "none"]

    def _around(self, path: str) -> Access:
        return access_in(self.paths, os.path.dirname(path))


def access_in(paths: dict[str, Access], path: str) -> Access:
    return next((paths[each] for each in ancestry(path) if each in paths), "read")


def ancestry(path: str) -> list[str]:
    """The path, its folder, and so on up to the root."""
    parent = os.path.dirname(path)
    return [path] if parent == path else [path, *ancestry(parent)]


def is_inside(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def real_path(path: str, directory: str = "/") -> str:
    return os.path.realpath(os.path.join(directory, os.path.expanduser(path)))


def real_paths(paths: Iterable[str | None]) -> list[str]:
    return [real_path(path) for path in dict.fromkeys(paths) if path]


def covers(pattern: str | None, command: str) -> bool:
    """Whether a pattern matches one simple command. A last " *" also matches nothing."""
    words = re.sub(r":\*$", " *", pattern or "")
    rest = "( .*)?" if words.endswith(" *") else ""
    parts = re.sub(r"\\([()])", r"\1", words.removesuffix(" *")).split("*")
    expression = ".*".join(map(re.escape, parts))
    return bool(re.fullmatch(expression + rest, command, re.DOTALL))
