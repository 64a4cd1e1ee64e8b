"""What would be lost with a worktree, on the disk or in git's own records of it.

`git status` is only the start: it is blind to much that `git worktree remove` deletes.
"""

import os
import re
import tempfile
from collections.abc import Iterator

import msgspec

from fsmcron.base.errors import UserError
from fsmcron.base.git import commit_of, git
from fsmcron.runner.leftovers import names_in

OPERATIONS = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick or revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase or am",
    "BISECT_LOG": "bisect",
}
STATUS = ("status", "--porcelain", "-unormal", "--ignore-submodules=none")
REFLOG = ("log", "--walk-reflogs", "--no-show-signature")
SUBMODULE_MODE = "160000"
# Each of these lets git take a file as unchanged without reading it.
SHORTCUTS = ("core.ignoreStat", "core.sparseCheckout", "core.fsmonitor", "core.splitIndex")


class Worktree(msgspec.Struct):
    """`repository` is the git directory that it belongs to, and `base` its first commit."""

    flow: str
    run: str
    path: str
    repository: str
    branch: str
    base: str


def work_in(tree: Worktree) -> str | None:
    """In words. Whatever cannot be examined is taken to hold work."""
    try:
        if os.path.lexists(tree.path):
            # Named outright: were its .git file gone, git would answer for a repository above it.
            records = git(tree.path, "--git-dir=.git", "rev-parse", "--absolute-git-dir")
            found = [*_in_records(tree, records), *_on_disk(tree)]
        elif left := _records_of_missing(tree):
            staged = git(left, "--git-dir=.", "diff-index", "--cached", "--name-only", "HEAD", "--")
            found = [*_in_records(tree, left), _count(len(staged.splitlines()), "staged file")]
        else:
            return None
    except (UserError, OSError) as error:
        return f"it cannot be examined ({error})"
    return ", ".join(filter(None, found)) or None


def _in_records(tree: Worktree, records: str) -> Iterator[str]:
    here = (records, "--git-dir=.")
    tips = filter(None, ["HEAD", commit_of(tree.repository, f"refs/heads/{tree.branch}")])
    commits = set(git(*here, "rev-list", *tips, f"^{tree.base}", "--").split())
    # A commit made on a detached HEAD and left behind is known only to this worktree's reflog.
    reflog = git(*here, *REFLOG, "--format=%H %gs", "HEAD", "--")
    visited = {line.partition(" ")[0] for line in reflog.split("\n") if line}
    own_refs = git(*here, "for-each-ref", "--format=%(objectname)", "refs/worktree").split()
    elsewhere = ("--not", tree.base, "--branches", "--remotes", "--tags", "--")
    commits.update(git(*here, "rev-list", "HEAD", *visited, *own_refs, *elsewhere).split())
    yield _count(len(commits), "commit")
    if not commits and not (visited and _has_reflog(here)):
        yield "perhaps commits, since its reflog is gone"
    yield _count(_stashes(tree, reflog, visited), "stash", "stashes")
    for name, operation in OPERATIONS.items():
        if os.path.lexists(f"{records}/{name}"):
            yield f"a {operation} in progress"
    if names_in(f"{records}/modules"):
        yield "a submodule's repository"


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


def _on_disk(tree: Worktree) -> Iterator[str]:
    here = (tree.path, "--git-dir=.git", "--work-tree=.")
    listing = git(*here, "ls-files", "-z", "-v", "--stage").split("\0")[:-1]
    entries = [(*facts.split()[:2], path) for facts, path in (e.split("\t", 1) for e in listing)]
    changed = len(git(*here, "-c", "core.fsmonitor=", *STATUS).splitlines())
    if not changed and any(flag != "H" for flag, _, _ in entries):
        changed = _hidden_changes(here)
    yield _count(changed, "changed or new file")
    submodules = (f"{tree.path}/{path}" for _, mode, path in entries if mode == SUBMODULE_MODE)
    yield _count(sum(bool(names_in(path)) for path in submodules), "submodule folder")
    nested = sum(map(_has_own_work, _nested_repositories(tree.path)))
    yield _count(nested, "nested repository", "nested repositories")


def _hidden_changes(here: tuple[str, ...]) -> int:
    """A fresh index has no assume-unchanged or skip-worktree. What is absent cannot be lost."""
    plain = [word for name in SHORTCUTS for word in ("-c", f"{name}=")]
    with tempfile.TemporaryDirectory() as folder:
        git(*here, *plain, "read-tree", "HEAD", index=f"{folder}/index")
        changes = git(*here, *plain, *STATUS, index=f"{folder}/index").splitlines()
    return sum(not line.startswith(" D") for line in changes)


def _nested_repositories(top: str) -> Iterator[str]:
    """Git shows none that is in an ignored folder, or in one that has tracked files."""

    def refuse(error: OSError) -> None:
        raise error

    for folder, folders, files in os.walk(top, onerror=refuse):
        if ".git" in folders:
            folders.remove(".git")
        elif ".git" not in files or not os.path.getsize(f"{folder}/.git"):
            continue  # some build tools leave an empty one, to stop git looking further up
        if folder != top:
            yield folder


def _has_own_work(repository: str) -> bool:
    """A dependency that a build cloned, and left as it was, has none."""
    here = (repository, "--git-dir=.git")
    return bool(
        git(*here, *STATUS)
        or git(*here, "rev-list", "-1", "--branches", "--not", "--remotes")
        or git(*here, "rev-list", "-1", "--all", "--not", "--remotes", "--tags")
    )


def _records_of_missing(tree: Worktree) -> str | None:
    """Git's folder about a worktree outlives it, and may be all that knows of a commit."""
    for name in names_in(f"{tree.repository}/worktrees"):
        records = f"{tree.repository}/worktrees/{name}"
        if os.path.isfile(f"{records}/gitdir"):
            with open(f"{records}/gitdir", "rb") as file:
                named = os.path.join(records, os.fsdecode(file.read().removesuffix(b"\n")))
            if os.path.realpath(named) == os.path.realpath(f"{tree.path}/.git"):
                return records
    return None


def _count(number: int, noun: str, nouns: str = "") -> str:
    return f"{number} {noun if number == 1 else nouns or f'{noun}s'}" if number else ""
