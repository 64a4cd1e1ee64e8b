"""What would be lost with a worktree, on the disk or in git's own records of it.

`git status` is only the start: it is blind to much that `git worktree remove` deletes.
"""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from fsmcron.base.errors import UserError
from fsmcron.base.git import WITH_GH_LOGIN, commit_of, git, paths_in
from fsmcron.runner.leftovers import names_in
from fsmcron.runner.nested_repositories import harmless_git, has_own_commits, repositories_under
from fsmcron.runner.worktree_files import harmless_here
from fsmcron.runner.worktree_record import Worktree, is_as_left, is_byproduct, path_in, read_notes

OPERATIONS = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick or revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase or am",
    "BISECT_LOG": "bisect",
}
# To see whether a submodule is dirty, git would run its filters. Its folder is examined instead.
STATUS = ("status", "--porcelain", "-unormal", "--ignore-submodules=dirty")
REFLOG = ("log", "--walk-reflogs", "--no-show-signature")
# The newest entry comes first, and the commit that it names stands for this one.
AMENDED = re.compile(r"^\w+ commit \(amend\).*\n(?=(\w+) commit)", re.MULTILINE)
SUBMODULE_MODE = "160000"
# Each of these lets git take a file as unchanged without reading it.
SHORTCUTS = ("core.ignoreStat", "core.sparseCheckout", "core.fsmonitor", "core.splitIndex")
MISSING = "its folder is missing (run git worktree repair where it is now, or git worktree prune)"


class Entry(NamedTuple):
    """A line of git's index. `flag` is H for a file that git does not take on trust."""

    flag: str
    mode: str
    path: str


def work_in(tree: Worktree) -> str | None:
    """In words. Whatever cannot be examined is taken to hold work."""
    try:
        if os.path.lexists(tree.path):
            # Named outright: were its .git file gone, git would answer for a repository above it.
            records = git(tree.path, "--git-dir=.git", "rev-parse", "--absolute-git-dir")
            if not tree.is_in_repository(records):
                return "another repository has taken its place"
            found = [*_in_records(tree, records), *_on_disk(tree, records)]
        elif left := _records_of_missing(tree):
            staged = git(left, "--git-dir=.", "diff-index", "--cached", "--name-only", "HEAD", "--")
            found = [*_in_records(tree, left), _count(len(staged.splitlines()), "staged file")]
            if names_in(f"{left}/modules"):
                found.append("a submodule's repository")
            found.append(MISSING)  # it may have been moved, with any work in it
        else:
            return None
    except (UserError, OSError) as error:
        return f"it cannot be examined ({error})"
    return ", ".join(filter(None, found)) or None


def unpushed(tree: Worktree, commits: set[str]) -> set[str]:
    """Those of these commits that are not safely on a remote, nor taken up by one that is."""
    notes = read_notes(tree)
    left = commits & _not_in(tree, commits, [tree.base, *notes.proposed, *notes.replaced])
    if not left or left & _not_in(tree, left, [], "--remotes"):
        return left
    # The last fetch says that they are there. The branch may have been deleted since.
    tips: list[str] = []
    for remote in git(tree.repository, "remote").split():
        with suppress(UserError):
            heads = git(tree.repository, *WITH_GH_LOGIN, "ls-remote", "--heads", "--", remote)
            tips += heads.split()[::2]
    return left & _not_in(tree, left, tips)


def pushed_count(tree: Worktree) -> int:
    """How many commits of its branch are on a remote."""
    with suppress(UserError):
        own = git(tree.repository, "rev-list", f"refs/heads/{tree.branch}", f"^{tree.base}", "--")
        return len(set(own.split()) - unpushed(tree, set(own.split())))
    return 0


def _not_in(tree: Worktree, commits: set[str], tips: list[str], *more: str) -> set[str]:
    if not commits:
        return set()
    lines = "".join(f"{each}\n" for each in (*commits, *(f"^{tip}" for tip in tips)))
    options = ("--ignore-missing", "--stdin", "--not", *more, "--")
    return set(git(tree.repository, "rev-list", *options, input=lines).split())


def _in_records(tree: Worktree, records: str) -> Iterator[str]:
    here = (records, "--git-dir=.")
    tips = filter(None, ["HEAD", commit_of(tree.repository, f"refs/heads/{tree.branch}")])
    commits = set(git(*here, "rev-list", *tips, f"^{tree.base}", "--").split())
    # A commit made on a detached HEAD and left behind is known only to this worktree's reflog.
    reflog = git(*here, *REFLOG, "--format=%H %gs", "HEAD", "--")
    visited = {line.partition(" ")[0] for line in reflog.split("\n") if line}
    own_refs = git(*here, "for-each-ref", "--format=%(objectname)", "refs/worktree").split()
    elsewhere = ("--not", tree.base, "--branches", "--remotes", "--tags", "--")
    left = visited - set(AMENDED.findall(reflog))
    commits.update(git(*here, "rev-list", "HEAD", *left, *own_refs, *elsewhere).split())
    yield _count(len(unpushed(tree, commits)), "commit")
    if not commits and not (visited and _has_reflog(here)):
        yield "perhaps commits, since its reflog is gone"
    yield _count(_stashes(tree, reflog, visited), "stash", "stashes")
    yield from _operations(records)


def _operations(records: str) -> Iterator[str]:
    for name, operation in OPERATIONS.items():
        if os.path.lexists(f"{records}/{name}"):
            yield f"a {operation} in progress"


def _has_reflog(here: tuple[str, ...]) -> bool:
    """Where HEAD has none, git quietly shows its branch's instead."""
    try:
        git(*here, "reflog", "exists", "HEAD")
    except UserError:
        return False
    return True


def _stashes(tree: Worktree, reflog: str, visited: set[str]) -> int:
    """All worktrees share one list, in which each entry names its branch."""
    moves = re.findall(r" checkout: moving from \S+ to (\S+)", reflog)
    branches = {tree.branch, *moves, *(["(no branch)"] if moves else [])}
    if not commit_of(tree.repository, "refs/stash"):
        return 0
    listing = git(tree.repository, *REFLOG, "--format=%P %s", "refs/stash", "--")
    entries = re.findall(r"^(\w+) [0-9a-f ]+ (?:WIP on|On) ([^:]+):", listing, re.MULTILINE)
    return sum(parent in visited and branch in branches for parent, branch in entries)


def _on_disk(tree: Worktree, records: str) -> Iterator[str]:
    here = (tree.path, "--git-dir=.git", "--work-tree=.")
    entries = _index(here)
    yield _count(_own_changes(tree, entries), "changed or new file")
    yield _count(len(_filled_submodules(entries)), "submodule folder")
    nested = _nested_with_work(tree, records, entries)
    yield _count(len(nested), "nested repository", "nested repositories")


def _own_changes(tree: Worktree, entries: list[Entry]) -> int:
    """What setup and the checks have left is no work, for as long as nobody has changed it."""
    here, notes = harmless_here(tree), read_notes(tree)
    if not notes.has_leftovers or any(it.flag != "H" for it in entries):
        return _changes(here, entries)
    listed = {it[3:] for it in paths_in(git(*here, *STATUS, "-z", "-uall", "--no-renames"))}
    if by_checks := {path for path in listed if is_as_left(tree, path, notes.check_edits)}:
        # Under a formatter's edit there may be the agent's, which then is in the snapshot.
        beyond_head = ("diff-index", "--cached", "--name-only", "-z", "HEAD", "--")
        listed -= by_checks - set(paths_in(git(*here, *beyond_head, index=tree.index)))
    return sum(not is_byproduct(tree, path, notes) for path in listed)


def _index(here: tuple[str, ...]) -> list[Entry]:
    listing = git(*here, "ls-files", "-z", "-v", "--stage").split("\0")[:-1]
    rows = ((facts.split(), path) for facts, path in (each.split("\t", 1) for each in listing))
    return [Entry(facts[0], facts[1], f"{here[0]}/{path}") for facts, path in rows]


def _changes(here: tuple[str, ...], entries: list[Entry]) -> int:
    changed = len(git(*here, "-c", "core.fsmonitor=", *STATUS).splitlines())
    if not changed and any(entry.flag != "H" for entry in entries):
        return _hidden_changes(here)
    return changed


def _filled_submodules(entries: list[Entry]) -> list[str]:
    """Those that have files, and no repository to answer for them."""
    paths = (each.path for each in entries if each.mode == SUBMODULE_MODE)
    return [path for path in paths if names_in(path) and not os.path.lexists(f"{path}/.git")]


def _hidden_changes(here: tuple[str, ...]) -> int:
    """A fresh index has no assume-unchanged or skip-worktree. What is absent cannot be lost."""
    plain = [word for name in SHORTCUTS for word in ("-c", f"{name}=")]
    with tempfile.TemporaryDirectory() as folder:
        git(*here, *plain, "read-tree", "HEAD", index=f"{folder}/index")
        changes = git(*here, *plain, *STATUS, index=f"{folder}/index").splitlines()
    return sum(not line.startswith(" D") for line in changes)


def _nested_with_work(tree: Worktree, own_records: str, outer: list[Entry]) -> set[str]:
    """Their git directories. A dependency that a build cloned, and left as it was, has none."""
    found, began = set(), os.path.getmtime(f"{tree.path}/.git")
    tracked = {entry.path for entry in outer}
    tops = filter(os.path.isdir, (tree.path, f"{own_records}/modules"))
    for folder, is_checkout in chain.from_iterable(map(repositories_under, tops)):
        if not is_checkout and f"{folder}/HEAD" in tracked:
            continue  # such as a test's fixture, whose files `git status` has answered for
        here = harmless_git(folder, is_checkout=is_checkout)
        records = git(*here, "rev-parse", "--absolute-git-dir")
        entries = _index(here) if is_checkout else []
        tracked.update(entry.path for entry in entries)
        if (
            (is_checkout and _changes(here, entries))
            or _filled_submodules(entries)
            or any(_operations(records))
            or has_own_commits(here, records, began)
        ):
            found.add(records)
    return found


def _records_of_missing(tree: Worktree) -> str | None:
    """Git's folder about a worktree outlives it, and may be all that knows of a commit."""
    for name in names_in(f"{tree.repository}/worktrees"):
        records = f"{tree.repository}/worktrees/{name}"
        if os.path.isfile(f"{records}/gitdir"):
            named = path_in(f"{records}/gitdir")
            if os.path.realpath(named) == os.path.realpath(f"{tree.path}/.git"):
                return records
    return None


def _count(number: int, noun: str, nouns: str = "") -> str:
    return f"{number} {noun if number == 1 else nouns or f'{noun}s'}" if number else ""
