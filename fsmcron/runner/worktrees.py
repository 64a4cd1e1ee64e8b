"""Each run's git worktree, from its making to its removal. Work is never deleted.

Beside each worktree in the home is its record, whose ending says how far it has come: `.making`
(no step has been in it), `.used`, or `.kept` (its slot is over, and it holds work).
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from fsmcron.base.disk import sync_folder, write_durably
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.log.reader import Log
from fsmcron.runner.git import commit_of, git, taking_turns

STAGES = ("making", "used", "kept")


class Worktree(msgspec.Struct):
    """`repository` is the git directory that it belongs to, and `base` its first commit."""

    flow: str
    run: str
    path: str
    repository: str
    branch: str
    base: str


def prepare(home: Home, flow: str, run: str, directory: str, base: str | None) -> str:
    """Make the run's worktree, unless an earlier step has. Returns `directory`'s twin in it."""
    path = home.worktree(flow, run)
    inside = git(directory, "rev-parse", "--show-prefix")
    if not os.path.exists(f"{path}.used"):
        repository = git(directory, "rev-parse", "--git-common-dir")
        repository = os.path.realpath(os.path.join(directory, repository))
        os.makedirs(home.worktrees, 0o700, exist_ok=True)
        with taking_turns(repository):
            if unfinished := _read(f"{path}.making"):
                _discard(unfinished)
            if os.path.lexists(path):
                raise UserError(f"{path} is in the way; move it")
            branch = _free_branch(directory, f"fsmcron/{flow}-{run}")
            tree = Worktree(flow, run, path, repository, branch, _start(directory, base))
            with suppress(FileNotFoundError):
                os.unlink(f"{path}.making")
            write_durably(f"{path}.making", msgspec.json.encode(tree))
            git(directory, "worktree", "add", "--no-track", "-b", branch, path, tree.base)
        os.rename(f"{path}.making", f"{path}.used")
        sync_folder(home.worktrees)
    place = os.path.normpath(os.path.join(path, inside))
    if not os.path.isdir(place):
        raise UserError(f"there is no {place}; is that directory committed on the base?")
    return place


def records(home: Home, *stages: str) -> Iterator[tuple[str, Worktree]]:
    folder = home.worktrees
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        stage = name.rpartition(".")[2]
        if stage in (stages or STAGES) and (tree := _read(f"{folder}/{name}")):
            yield stage, tree


def sweep(home: Home, *, again: bool = False) -> list[tuple[Worktree, str]]:
    """Remove the unchanged worktrees of slots that are over, and return the rest, with why.

    Those that were kept earlier are passed over, unless `again` asks for another look.
    """
    if not os.path.isdir(home.worktrees):
        return []
    kept = []
    with taking_turns(home.worktrees):
        found = [
            (stage, tree)
            for stage, tree in records(home)
            if again or stage != "kept" or not os.path.exists(tree.path)
        ]
        state = Log.open(home).state
        live = {slot.id for id in state.open_flows for slot in state.flows[id].slots}
        for stage, tree in found:
            if tree.run in live:
                continue
            if work := _discard(tree) if stage == "making" else _remove_if_unchanged(tree):
                os.rename(f"{tree.path}.{stage}", f"{tree.path}.kept")
                kept.append((tree, work))
            else:
                os.unlink(f"{tree.path}.{stage}")
    return kept


def work_in(tree: Worktree) -> str | None:
    """What would be lost with it. Whatever cannot be examined is taken to hold work."""
    try:
        # Named outright: were its .git file gone, git would answer for some repository above it.
        here = (tree.path, f"--git-dir={tree.path}/.git")
        files = git(*here, "status", "--porcelain", "-unormal", "--ignore-submodules=none")
        tips = filter(None, ["HEAD", commit_of(tree.repository, f"refs/heads/{tree.branch}")])
        commits = set(git(*here, "rev-list", *tips, f"^{tree.base}", "--").split())
        # A commit made on a detached HEAD and left behind is known only to this worktree's reflog.
        visited = set(git(*here, "log", "--walk-reflogs", "--format=%H", "HEAD", "--").split())
        elsewhere = ("--not", tree.base, "--branches", "--remotes", "--tags", "--")
        commits.update(git(*here, "rev-list", *visited, *elsewhere).split())
    except UserError as error:
        return f"it cannot be examined ({error})"
    counts = {"commit": len(commits), "changed or new file": len(files.splitlines())}
    return ", ".join(f"{n} {noun}{'s' * (n > 1)}" for noun, n in counts.items() if n) or None


def _remove_if_unchanged(tree: Worktree) -> str | None:
    exists = os.path.exists(tree.path)
    if exists and (work := work_in(tree)):
        return work
    try:
        with taking_turns(tree.repository):
            git(tree.repository, "worktree", "remove", tree.path)  # git checks again, unforced
    except (UserError, OSError) as error:
        if exists:
            return f"it cannot be removed ({error})"
    _drop_branch(tree)
    return None


def _discard(tree: Worktree) -> str | None:
    """Its checkout was cut short, so what looks like changes is nobody's work."""
    shutil.rmtree(tree.path, ignore_errors=True)
    with suppress(UserError):
        git(tree.repository, "worktree", "remove", "--force", "--force", tree.path)
    _drop_branch(tree)
    return "it cannot be removed" if os.path.exists(tree.path) else None


def _drop_branch(tree: Worktree) -> None:
    if commit_of(tree.repository, f"refs/heads/{tree.branch}") == tree.base:
        with suppress(UserError):
            git(tree.repository, "branch", "-D", tree.branch)


def _start(directory: str, base: str | None) -> str:
    """The commit to start from. A remote's branch is fetched first."""
    remotes = git(directory, "remote").split()
    if base is None and remotes:
        remote = "origin" if "origin" in remotes else remotes[0]
        listing = git(directory, "ls-remote", "--symref", "--", remote, "HEAD")
        if not (default := re.match(r"ref: refs/heads/(\S+)", listing)):
            raise UserError(f"{remote} has no default branch; set context.worktree.base")
        base = f"{remote}/{default[1]}"
    remote, _, branch = (base or "").partition("/")
    if remote in remotes and branch != "HEAD" and re.fullmatch(r"[^~^:*{]+", branch):
        base = f"refs/remotes/{remote}/{branch}"
        git(directory, "fetch", "--quiet", "--", remote, f"+refs/heads/{branch}:{base}")
    if not (commit := commit_of(directory, base or "HEAD")):
        raise UserError(f"{directory} has no commit named {base or 'HEAD'}")
    return commit


def _free_branch(directory: str, wanted: str) -> str:
    """Another home may have used the name in this repository."""
    name, number = wanted, 1
    while commit_of(directory, f"refs/heads/{name}"):
        number += 1
        name = f"{wanted}-{number}"
    return name


def _read(path: str) -> Worktree | None:
    try:
        with open(path, "rb") as file:
            tree = msgspec.json.decode(file.read(), type=Worktree)
    except (OSError, ValueError):
        return None
    tree.path = path.rpartition(".")[0]  # the home may have been moved or copied
    return tree
