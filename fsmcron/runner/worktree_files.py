"""A worktree's files: which the agent changed, and which came from `copy`, `setup` or a check.

Git runs here outside any sandbox, in a tree that an agent wrote, so it is given nothing to run.
"""

import os
import re
import shutil
from contextlib import suppress
from pathlib import PurePosixPath

from fsmcron.base.errors import UserError
from fsmcron.base.git import git, paths_in
from fsmcron.runner.worktree_record import (
    Notes,
    Worktree,
    changing_notes,
    is_as_left,
    read_notes,
    stamp_of,
)

INCLUDE_FILE = ".worktreeinclude"
FILTER_SETTING = re.compile(r"filter\.(.+?)\.(?:clean|smudge|process)\n(.+)", re.DOTALL)
# Any other filter may load a script or a module from the folder that it runs in.
SAFE_FILTER = re.compile(r"""["']?(/\S*/)?git-(lfs|crypt)["']?( [\w %-]+)?""")
STATUS = ("status", "--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=dirty")
UNTRACKED, IGNORED = "?", "!"


class Files:
    """A worktree, as seen through an `index` that is not the agent's."""

    def __init__(self, tree: Worktree, index: str | None = None) -> None:
        self.tree, self._index = tree, index or tree.index
        self._unsafe = _unsafe_filters(tree)
        self._here = (*harmless_here(tree, self._unsafe), "-c", "core.splitIndex=false")
        records = self.git("rev-parse", "--absolute-git-dir")
        if os.path.dirname(os.path.realpath(records)) != os.path.realpath(
            f"{tree.repository}/worktrees"
        ):
            raise UserError(f"another repository has taken the place of {tree.path}")
        self.gits_index = f"{records}/index"
        if not os.path.exists(self._index):
            self.git("read-tree", tree.base)

    def git(self, *arguments: str, input: str = "") -> str:
        return git(*self._here, *arguments, index=self._index, input=input)

    def changes(self, *options: str) -> dict[str, str]:
        """Each path that differs from the index, with git's letter for how."""
        return {it[3:]: it[1] for it in paths_in(self.git(*STATUS, *options)) if it[1] != " "}

    def write_tree(self) -> str:
        """Take the agent's changes into the index, and return the id of the tree that results."""
        notes, tracked = read_notes(self.tree), set(paths_in(self.git("ls-files", "-z")))
        staged = set(paths_in(git(*self._here, "ls-files", "-z")))
        # A path that ends in a slash is a repository of its own, which a commit cannot hold.
        paths = [it for it in {*self.changes(), *(staged - tracked)} if not it.endswith("/")]
        paths = sorted(path for path in paths if self._is_agents(path, notes))
        self._check_filters(paths)
        self._update(paths, "--add", "--remove", "--replace")
        if unstaged := tracked - staged:  # as by `git rm --cached`, of a file that is now ignored
            ignored = paths_in(self.git("ls-files", "-z", "-c", "-i", "--exclude-standard"))
            self._update([path for path in ignored if path in unstaged], "--force-remove")
        return self.git("write-tree")

    def filters_of(self, paths: list[str]) -> dict[str, str]:
        listed = "".join(f"{path}\0" for path in paths)
        found = paths_in(self.git("check-attr", "-z", "--stdin", "filter", input=listed))
        return dict(zip(found[::3], found[2::3], strict=True))

    def _is_agents(self, path: str, notes: Notes) -> bool:
        folders = (f"{folder}/" for folder in PurePosixPath(path).parents)
        if notes.excluded and any(os.fsencode(it) in notes.excluded for it in (path, *folders)):
            return False
        return not any(
            is_as_left(self.tree, path, it) for it in (notes.byproducts, notes.check_edits)
        )

    def _check_filters(self, paths: list[str]) -> None:
        """Without its filter, a file that should be encrypted would be committed as it is."""
        present = [path for path in paths if os.path.lexists(f"{self.tree.path}/{path}")]
        for path, name in self.filters_of(present).items() if self._unsafe else ():
            if name in self._unsafe:
                cause = "which could run the agent's code, so fsmcron cannot commit it"
                raise UserError(f"{path} goes through the git filter {name}, {cause}")

    def _update(self, paths: list[str], *how: str) -> None:
        if paths:
            self.git("update-index", *how, "-z", "--stdin", input="".join(f"{p}\0" for p in paths))


def harmless_here(tree: Worktree, unsafe: set[str] | None = None) -> tuple[str, ...]:
    """The first arguments for `git`. Named outright, its repository cannot be one further up."""
    names = _unsafe_filters(tree) if unsafe is None else unsafe
    settings = ("clean=", "smudge=", "process=", "required=false")
    off = (word for name in names for it in settings for word in ("-c", f"filter.{name}.{it}"))
    return (tree.path, "--git-dir=.git", "--work-tree=.", *off)


def _unsafe_filters(tree: Worktree) -> set[str]:
    settings = paths_in(git(tree.path, "--git-dir=.git", "config", "--list", "-z"))
    filters = filter(None, map(FILTER_SETTING.fullmatch, settings))
    return {each[1] for each in filters if not SAFE_FILTER.fullmatch(each[2])}


def copy_ignored(tree: Worktree, directory: str, wanted: bool | tuple[str, ...]) -> None:
    """From the checkout that `directory` is in. Patterns are those of a .gitignore."""
    top = git(directory, "rev-parse", "--show-toplevel")
    if isinstance(wanted, tuple):
        patterns = [f"--exclude={pattern}" for pattern in wanted]
    elif os.path.isfile(f"{top}/{INCLUDE_FILE}"):
        patterns = [f"--exclude-from={top}/{INCLUDE_FILE}"]
    else:
        raise UserError(f"context.worktree.copy is true, and there is no {top}/{INCLUDE_FILE}")
    listing = ("ls-files", "-z", "--others", "--ignored")
    matching = paths_in(git(top, *listing, *patterns))
    ignored = set(paths_in(git(top, *listing, "--exclude-standard"))) if matching else set()
    with changing_notes(tree) as notes:
        for path in (path for path in matching if path in ignored and not path.endswith("/")):
            if not os.path.lexists(copy := f"{tree.path}/{path}"):
                os.makedirs(os.path.dirname(copy), exist_ok=True)
                shutil.copy2(f"{top}/{path}", copy, follow_symlinks=False)
                notes.copied.add(name := os.fsencode(path))
                notes.excluded.add(name)
                notes.byproducts[name] = stamp_of(tree, path)


def note_setup(tree: Worktree) -> None:
    with changing_notes(tree) as notes:
        for path, how in Files(tree).changes("--ignored=matching").items():
            if how in (UNTRACKED, IGNORED):
                notes.excluded.add(os.fsencode(path))
            if how != IGNORED:
                notes.byproducts[os.fsencode(path)] = stamp_of(tree, path)


def note_check(tree: Worktree) -> None:
    """A snapshot came just before it, so whatever differs from that is the check's doing."""
    with changing_notes(tree) as notes:
        for path, how in Files(tree).changes().items():
            if not is_as_left(tree, path, notes.byproducts):
                stamps = notes.byproducts if how == UNTRACKED else notes.check_edits
                stamps[os.fsencode(path)] = stamp_of(tree, path)


def adopt_check_edits(tree: Worktree) -> None:
    """The next check will pass or fail with a formatter's edits, so they join the work."""
    with suppress(UserError):
        if read_notes(tree).check_edits:
            with changing_notes(tree) as notes:
                notes.check_edits.clear()
