"""A worktree's files: which the agent changed, and which came from `copy`, `setup` or a check.

Git runs here outside any sandbox, in a tree that an agent wrote, so it is given nothing to run.
"""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path, PurePosixPath

from fsmcron.base.errors import UserError
from fsmcron.base.git import git, paths_in
from fsmcron.runner.submodules import declared_submodules, edited_submodules
from fsmcron.runner.worktree_record import (
    Notes,
    Worktree,
    changing_notes,
    hash_of,
    is_as_left,
    is_byproduct,
    path_in,
    read_notes,
    stamp_of,
)

INCLUDE_FILE = ".worktreeinclude"
FILTER_SETTING = re.compile(r"filter\.(.+?)\.(?:clean|smudge|process)\n(.+)", re.DOTALL)
# Any other filter may load a script or a module from the folder that it runs in.
SAFE_FILTER = re.compile(r"""["']?(/\S*/)?git-(lfs|crypt)["']?( [\w %-]+)?""")
STATUS = ("status", "--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=dirty")
UNTRACKED, IGNORED, DELETED = "?", "!", "D"


class Files:
    """A worktree, as seen through an `index` that is not the agent's."""

    def __init__(self, tree: Worktree, index: str | None = None) -> None:
        self.tree, self._index = tree, index or tree.index
        self._unsafe = _unsafe_filters(tree)
        self._here = (*harmless_here(tree, self._unsafe), "-c", "core.splitIndex=false")
        self.records = self.git("rev-parse", "--absolute-git-dir")
        if not _are_records_of(tree, self.records):
            raise UserError(f"another repository has taken the place of {tree.path}")
        # Repositories inside it, whose files the last `write_tree` could not take.
        self.left_out: list[str] = []
        # Files that it did not take because setup made them, though the agent has changed them.
        self.from_setup: list[str] = []
        with suppress(FileNotFoundError):  # a step was killed, and no two run at once
            os.unlink(f"{self._index}.lock")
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
        # Git then reads a file that was only touched once, and not in every later command.
        self.git("update-index", "-q", "--ignore-submodules", "--refresh")
        changes = dict.fromkeys(filter(self._is_file, staged - tracked), UNTRACKED) | self.changes()
        paths = sorted(path for path in changes if self._is_agents(path, notes))
        made = (path for path in changes.keys() - paths if os.fsencode(path) in notes.setup_edits)
        self.from_setup = sorted(path for path in made if not self._is_leftover(path, notes))
        # A path that ends in a slash is a repository of its own.
        nested = {path.removesuffix("/") for path in paths if path.endswith("/")}
        added = nested and nested & declared_submodules(self.tree)
        present = [it for it in paths if changes[it] != DELETED and not it.endswith("/")]
        self._check_filters(present)
        self._update([path for path in paths if changes[path] == DELETED], "--force-remove")
        self._update([*present, *added], "--add", "--remove", "--replace")
        if unstaged := tracked - staged:  # as by `git rm --cached`, of a file that is now ignored
            ignored = paths_in(self.git("ls-files", "-z", "-c", "-i", "--exclude-standard"))
            self._update([path for path in ignored if path in unstaged], "--force-remove")
        edited = (it for it in edited_submodules(self.tree) if self._is_agents(f"{it}/", notes))
        self.left_out = sorted({*(nested - added), *edited})
        return self.git("write-tree")

    def unresolved(self) -> list[str]:
        """The files in which a merge or a rebase has left its conflict markers."""
        entries = paths_in(git(*self._here, "ls-files", "-z", "--unmerged"))
        paths = filter(self._is_file, sorted({entry.split("\t", 1)[1] for entry in entries}))
        return [it for it in paths if b"\n>>>>>>> " in Path(self.tree.path, it).read_bytes()]

    def filters_of(self, paths: list[str]) -> dict[str, str]:
        listed = "".join(f"{path}\0" for path in paths)
        found = paths_in(self.git("check-attr", "-z", "--stdin", "filter", input=listed))
        return dict(zip(found[::3], found[2::3], strict=True))

    def _is_agents(self, path: str, notes: Notes) -> bool:
        folders = (f"{folder}/" for folder in PurePosixPath(path).parents)
        if notes.excluded and any(os.fsencode(it) in notes.excluded for it in (path, *folders)):
            return False
        return not self._is_leftover(path, notes)

    def _is_leftover(self, path: str, notes: Notes) -> bool:
        tree = self.tree
        return is_byproduct(tree, path, notes) or is_as_left(tree, path, notes.check_edits)

    def _is_file(self, path: str) -> bool:
        """Git's own index may name what is now gone, a folder, or on the far side of a link."""
        whole = Path(os.path.realpath(self.tree.path), path)
        return (whole.is_file() or whole.is_symlink()) and whole.parent.resolve() == whole.parent

    def _check_filters(self, paths: list[str]) -> None:
        """Without its filter, a file that should be encrypted would be committed as it is."""
        for path, name in self.filters_of(paths).items() if self._unsafe else ():
            if name in self._unsafe:
                cause = "which could run the agent's code, so fsmcron cannot commit it"
                raise UserError(f"{path} goes through the git filter {name}, {cause}")

    def _update(self, paths: list[str], *how: str) -> None:
        if paths:
            self.git("update-index", *how, "-z", "--stdin", input="".join(f"{p}\0" for p in paths))


def _are_records_of(tree: Worktree, records: str) -> bool:
    """Their link back leads nowhere if the home has just been moved."""
    if not tree.is_in_repository(records):
        return False
    link = path_in(f"{records}/gitdir")
    return not os.path.exists(link) or os.path.samefile(link, f"{tree.path}/.git")


def harmless_here(tree: Worktree, unsafe: set[str] | None = None) -> tuple[str, ...]:
    """The first arguments for `git`. Named outright, its repository cannot be one further up."""
    return (tree.path, "--git-dir=.git", "--work-tree=.", *without_filters(tree, unsafe))


def without_filters(tree: Worktree, unsafe: set[str] | None = None) -> list[str]:
    names = _unsafe_filters(tree) if unsafe is None else unsafe
    settings = ("clean=", "smudge=", "process=", "required=false")
    return [word for name in names for it in settings for word in ("-c", f"filter.{name}.{it}")]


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
                _copy(top, path, copy)
                notes.copied.add(name := os.fsencode(path))
                notes.excluded.add(name)
                notes.byproducts[name] = stamp_of(tree, path)


def _copy(top: str, path: str, copy: str) -> None:
    """A relative link that leads out of the checkout would lead nowhere from the worktree."""
    if os.path.islink(original := f"{top}/{path}"):
        target = os.path.normpath(os.path.join(os.path.dirname(original), os.readlink(original)))
        if not target.startswith(f"{top}/"):
            os.symlink(target, copy)
            return
    shutil.copy2(original, copy, follow_symlinks=False)


def note_setup(tree: Worktree) -> None:
    with changing_notes(tree) as notes:
        for path, how in Files(tree).changes("--ignored=matching").items():
            name = os.fsencode(path)
            if how in (UNTRACKED, IGNORED):
                notes.excluded.add(name)
            if how == UNTRACKED:
                notes.byproducts[name] = stamp_of(tree, path)
            if how != IGNORED and os.path.isdir(f"{tree.path}/{path}"):  # another repository
                notes.excluded.add(name)
            elif how != IGNORED:
                notes.setup_edits[name] = hash_of(f"{tree.path}/{path}")
        notes.excluded.update(os.fsencode(f"{path}/") for path in edited_submodules(tree))


def note_check(tree: Worktree) -> list[str]:
    """A snapshot came just before it, so whatever differs from that is the check's doing.

    Returns the files of the run's own change that it has edited.
    """
    files = Files(tree)
    with changing_notes(tree) as notes:
        edited = set()
        for path, how in files.changes().items():
            if not (is_byproduct(tree, path, notes) or os.fsencode(path) in notes.agents_edits):
                stamps = notes.byproducts if how == UNTRACKED else notes.check_edits
                stamps[os.fsencode(path)] = stamp_of(tree, path)
                if how != UNTRACKED:
                    edited.add(path)
    touched = ("diff-index", "--cached", "--name-only", "-z", tree.base, "--")
    return sorted(edited.intersection(paths_in(files.git(*touched)))) if edited else []


def adopt_check_edits(tree: Worktree) -> None:
    """The next check will pass or fail with a formatter's edits, so they join the work."""
    with suppress(UserError):
        if read_notes(tree).check_edits:
            with changing_notes(tree) as notes:
                notes.check_edits.clear()
