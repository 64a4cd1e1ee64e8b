"""Each run's git worktree, from its making to its removal. Work is never deleted.

Beside each worktree in the home is its record, whose ending says how far it has come: `.making`
(no step has been in it), `.used`, or `.kept` (its slot is over, and it holds work).
"""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache

import msgspec

from fsmcron.base.disk import sync_folder, write_durably
from fsmcron.base.errors import UserError
from fsmcron.base.git import commit_of, git, taking_turns
from fsmcron.base.home import Home
from fsmcron.keeper import journal, strays
from fsmcron.log.reader import Log
from fsmcron.runner.leftovers import WORKTREE_STAGES, names_in
from fsmcron.runner.worktree_work import Worktree, path_in, work_in

# Git adds to a reflog that exists, whatever its settings. Without one, commits can go unseen.
WITH_REFLOG = ("-c", "core.logAllRefUpdates=true")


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
            add = ("worktree", "add", "--no-track", "-b", branch, path, tree.base)
            git(directory, *WITH_REFLOG, *add)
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
        if stage in (stages or WORKTREE_STAGES) and (tree := _read(f"{folder}/{name}")):
            yield stage, tree


def sweep(home: Home, *, again: bool = False) -> list[tuple[Worktree, str]]:
    """Remove the unchanged worktrees of slots that are over, and return the rest, with why.

    Those that were kept earlier are passed over, unless `again` asks for another look.
    """
    if not os.path.isdir(home.worktrees):
        return []
    kept, marks = [], cache(strays.living_marks)
    with taking_turns(home.worktrees):
        all_records = list(records(home))
        for _, tree in all_records:
            _repair_link(tree)
        found = [
            (stage, tree)
            for stage, tree in all_records
            if again or stage != "kept" or not os.path.exists(tree.path)
        ]
        state = Log.open(home).state
        live = {slot.id for id in state.open_flows for slot in state.flows[id].slots}
        live |= {origin.run for id in state.open_flows if (origin := state.flows[id].reopens)}
        for stage, tree in found:
            is_open = tree.run in live and tree.path == home.worktree(tree.flow, tree.run)
            if is_open or _has_live_step(home, tree, marks):
                continue
            if stage == "making" and _was_used(tree):  # a backup has brought this record back
                os.unlink(f"{tree.path}.making")
            elif work := _discard(tree) if stage == "making" else _remove_if_unchanged(tree):
                os.rename(f"{tree.path}.{stage}", f"{tree.path}.kept")
                kept.append((tree, work))
            else:
                os.unlink(f"{tree.path}.{stage}")
    return kept


def _repair_link(tree: Worktree) -> None:
    """Once the home has moved, git must learn the new path. A copy leaves the original its link."""
    with suppress(UserError, OSError, ValueError):
        records = path_in(f"{tree.path}/.git")
        is_ours = os.path.samefile(os.path.dirname(records), f"{tree.repository}/worktrees")
        if is_ours and not os.path.lexists(path_in(f"{records}/gitdir")):
            with taking_turns(tree.repository):
                git(tree.repository, "worktree", "repair", tree.path)


def _has_live_step(home: Home, tree: Worktree, marks: Callable[[], set[str | None]]) -> bool:
    """A home that was restored from a backup does not know of every run that is alive."""
    name = os.path.basename(tree.path).removeprefix(f"{tree.flow}-")
    steps = (step for step in names_in(home.live) if step.startswith(f"{name}."))
    if any(journal.is_alive(f"{home.live}/{step}") for step in steps):
        return True
    marked = (mark.partition("@")[0] for mark in marks() if mark and mark.startswith(f"{name}."))
    return any(journal.mark_of(f"{home.live}/{step}") in marks() for step in marked)


def _was_used(tree: Worktree) -> bool:
    return any(os.path.exists(f"{tree.path}.{stage}") for stage in ("used", "kept"))


def _remove_if_unchanged(tree: Worktree) -> str | None:
    exists = os.path.exists(tree.path)
    if work := work_in(tree):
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
    """Its checkout was cut short, so what looks like changes is nobody's work. A commit is."""
    if os.path.isfile(f"{tree.path}/.git") and commit_of(tree.path, "HEAD") not in (
        None,
        tree.base,
    ):
        return _remove_if_unchanged(tree)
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
