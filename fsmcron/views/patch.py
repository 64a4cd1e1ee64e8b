"""A run's change as a patch, and as lines that are safe to show."""

import os
from collections.abc import Iterator

from fsmcron.base.git import git
from fsmcron.base.text import encodable, plain
from fsmcron.core.state import Slot
from fsmcron.log.reader import Log
from fsmcron.runner.snapshot import PATCH, current_tree
from fsmcron.runner.worktree_record import worktree_at
from fsmcron.views import terminal
from fsmcron.views.history import find_run

COLOURS = {"+": terminal.GREEN, "-": terminal.RED, "@": terminal.BLUE}
EDITED = (
    "Its files have changed since they were checked. "
    "If you approve, they are checked again, and you are asked again."
)


class WorktreeChange:
    """What a run's worktree holds now, against the commit that it started from."""

    def __init__(self, path: str) -> None:
        self._tree = worktree_at(path)
        self._content = current_tree(self._tree)

    def patch(self, *options: str) -> str:
        return self._compare(*PATCH, *options)

    def stat(self) -> str:
        return self._compare("diff-tree", "-r", "--stat")

    def is_edited(self, slot: Slot | None) -> bool:
        return bool(slot and slot.delivery.checked and slot.delivery.change.tree != self._content)

    def _compare(self, *command: str) -> str:
        tree = self._tree
        names = ("-c", "core.quotePath=false")
        return git(tree.repository, *names, *command, "--find-renames", tree.base, self._content)


def worktree_change(log: Log, run: str) -> WorktreeChange | None:
    row = find_run(log, run)
    return WorktreeChange(path) if row and os.path.isdir(path := row.worktree(log.home)) else None


def harmless(text: str) -> str:
    """A carriage return is marked, not dropped: code that follows one may be a line of its own."""
    return plain(encodable(text).replace("\r\n", "\n").replace("\r", "\ufffd"), lines=True)


def coloured_lines(patch: str) -> Iterator[tuple[str, str | None]]:
    is_header = False
    for line in harmless(patch).split("\n"):
        is_header = line.startswith("diff --git") or (is_header and not line.startswith("@@"))
        yield line, terminal.BOLD if is_header else COLOURS.get(line[:1])
