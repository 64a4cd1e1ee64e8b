"""Each run's git worktree, from its making to its removal. Work is never deleted.

Beside each worktree in the home is its record, whose ending says how far it has come: `.making`
(no step has been in it), `.used`, or `.kept` (its slot is over, and it holds work).
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain, count

import msgspec

from fsmcron.base.disk import sync_folder, write_durably
from fsmcron.base.errors import UserError
from fsmcron.base.git import WITH_GH_LOGIN, commit_of, folder_lock, git
from fsmcron.base.home import Home
from fsmcron.core.state import State
from fsmcron.keeper import journal, strays
from fsmcron.runner.leftovers import WORKTREE_STAGES, names_in
from fsmcron.runner.own_task import WorktreeTask
from fsmcron.runner.worktree_base import base_of, fetch_base
from fsmcron.runner.worktree_files import copy_ignored, without_filters
from fsmcron.runner.worktree_record import (
    Worktree,
    changing_notes,
    forget,
    path_in,
    read_notes,
    read_record,
)
from fsmcron.runner.worktree_work import unpushed, work_in

# Git adds to a reflog that exists, whatever its settings. Without one, commits can go unseen.
WITH_REFLOG = ("-c", "core.logAllRefUpdates=true")
PREFIX = "refs/heads/fsmcron"


def prepare(home: Home, flow: str, directory: str, task: WorktreeTask) -> tuple[Worktree, str]:
    """Make the run's worktree, unless an earlier step has. Also gives `directory`'s path in it."""
    path = home.worktree(flow, task.place)
    if task.is_from_past and os.path.isdir(home.worktrees):
        _take_back(home, path)
    inside = git(directory, "rev-parse", "--show-prefix")
    if not (tree := read_record(f"{path}.used")):
        os.makedirs(home.worktrees, 0o700, exist_ok=True)
        tree = _make(home, flow, directory, task)
        shutil.copy2(f"{path_in(f'{path}/.git')}/index", tree.index)
        if task.options.copy:
            copy_ignored(tree, directory, task.options.copy)
            from fsmcron.runner.copied_secrets import note_secrets  # dotenv is slow to load

            note_secrets(tree)
        os.rename(f"{path}.making", f"{path}.used")
        sync_folder(home.worktrees)
    cwd = os.path.normpath(os.path.join(path, inside))
    if not os.path.isdir(cwd):
        raise UserError(f"there is no {cwd}; is that directory committed on the base?")
    return tree, cwd


def _take_back(home: Home, path: str) -> None:
    """From an earlier run of its item. A sweep that began before this run must finish first."""
    with folder_lock(home.worktrees):
        if tree := read_record(f"{path}.kept"):
            if os.path.isdir(path):
                os.rename(f"{path}.kept", f"{path}.used")
            elif work := _remove_if_unchanged(tree):
                raise UserError(f"{path} is gone, and git still has: {work}")
            else:
                forget(tree, "kept")


def _make(home: Home, flow: str, directory: str, task: WorktreeTask) -> Worktree:
    run, path = task.place, home.worktree(flow, task.place)
    repository = git(directory, "rev-parse", "--git-common-dir")
    repository = os.path.realpath(os.path.join(directory, repository))
    with folder_lock(repository):
        if unfinished := read_record(f"{path}.making"):
            _discard(unfinished)
        if os.path.lexists(path):
            raise UserError(f"{path} is in the way; move it")
        base = base_of(directory, task.options.base, is_pushed=task.is_pushed)
        commit = fetch_base(directory, base)
        branch = _free_branch(directory, f"{flow}-{run}", base.remote if task.is_pushed else None)
        target = base.name if base.remote else None
        tree = Worktree(flow, run, path, repository, branch, commit, base.remote, target)
        if task.pull_request or task.leader:
            tree = _from_earlier_work(home, tree, task)
        forget(tree, "making")
        write_durably(f"{path}.making", msgspec.json.encode(tree))
        how = ("--no-checkout", "--no-track", "-B" if task.pull_request else "-b", tree.branch)
        if tree.start:  # it is safe where it came from, and so is no reason to keep this one
            with changing_notes(tree) as notes:
                notes.replaced = [tree.start]
        git(directory, *WITH_REFLOG, "worktree", "add", *how, path, tree.start or tree.base)
    # As `worktree add` would, but a large checkout then holds up no other run.
    here = (path, "--git-dir=.git", "--work-tree=.")
    git(*here, *WITH_REFLOG, "reset", "--hard", "--quiet", "--no-recurse-submodules")
    return tree


def _from_earlier_work(home: Home, tree: Worktree, task: WorktreeTask) -> Worktree:
    from fsmcron.runner import worktree_start  # few runs need it, and every step would load it

    if task.leader:
        return worktree_start.from_leader(home, tree, task.leader)
    assert task.pull_request
    return worktree_start.from_pull_request(tree, task.pull_request)


def records(home: Home, *stages: str) -> Iterator[tuple[str, Worktree]]:
    folder = home.worktrees
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        stage = name.rpartition(".")[2]
        if stage in (stages or WORKTREE_STAGES) and (tree := read_record(f"{folder}/{name}")):
            yield stage, tree


def sweep(home: Home, *, again: bool = False) -> list[tuple[Worktree, str]]:
    """Remove the worktrees of slots that are over and hold no work, and return the rest, with why.

    Those that were kept earlier are passed over, unless `again` asks for another look.
    """
    from fsmcron.log.reader import Log  # every step in a worktree would load it

    if not os.path.isdir(home.worktrees):
        return []
    kept, marks = [], cache(strays.living_marks)
    with folder_lock(home.worktrees):
        all_records = list(records(home))
        for _, tree in all_records:
            _repair_link(tree)
        found = [
            (stage, tree)
            for stage, tree in all_records
            if again or stage != "kept" or not os.path.exists(tree.path)
        ]
        state = Log.open(home).state
        live = set(_places_in_use(state))
        undelivered = {it.place: it.id for flow in state.flows.values() for it in flow.undelivered}
        for stage, tree in found:
            is_runs = tree.path == home.worktree(tree.flow, tree.run)
            if (is_runs and tree.run in live) or _has_live_step(home, tree, marks):
                continue
            if is_runs and tree.run in undelivered:
                held, run = work_in(tree) or "nothing else", undelivered[tree.run]
                kept.append((tree, f"work that is not delivered (fsmcron approve {run}): {held}"))
            elif stage == "making" and _was_used(tree):  # a backup has brought this record back
                os.unlink(f"{tree.path}.making")
            elif work := _discard(tree) if stage == "making" else _remove_if_unchanged(tree):
                os.rename(f"{tree.path}.{stage}", f"{tree.path}.kept")
                kept.append((tree, work))
            else:
                forget(tree, stage)
    return kept


def _places_in_use(state: State) -> Iterator[str]:
    """By a run, or soon to be: by an item's next run, or by one that follows with its branch."""
    for flow in state.flows.values():
        yield from (slot.place for slot in flow.slots)
        if (origin := flow.reopens) and flow.id in state.open_flows:
            yield origin.place or origin.run
        pasts = (item.listed.past for item in flow.items.values() if not item.is_set_aside)
        yield from (past.place for past in pasts if past)
        yield from (leader.place for leader in flow.leaders if leader.place)


def _repair_link(tree: Worktree) -> None:
    """Once the home has moved, git must learn the new path. A copy leaves the original its link."""
    with suppress(UserError, OSError, ValueError):
        records = path_in(f"{tree.path}/.git")
        if tree.is_in_repository(records) and not os.path.lexists(path_in(f"{records}/gitdir")):
            with folder_lock(tree.repository):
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
        with folder_lock(tree.repository):
            # Unforced, git checks again. But it takes what setup has left for work, and submodules.
            is_forced = read_notes(tree).has_leftovers or os.path.exists(f"{tree.path}/.gitmodules")
            harmless = without_filters(tree) if exists else []
            force = ["-f"] if is_forced else []
            git(tree.repository, *harmless, "worktree", "remove", *force, tree.path)
    except (UserError, OSError) as error:
        if exists:
            return f"it cannot be removed ({error})"
    _drop_branch(tree)
    return None


def _discard(tree: Worktree) -> str | None:
    """Its checkout was cut short, so what looks like changes is nobody's work. A commit is."""
    if os.path.isfile(f"{tree.path}/.git") and commit_of(tree.path, "HEAD") not in (
        None,
        tree.start or tree.base,
    ):
        return _remove_if_unchanged(tree)
    shutil.rmtree(tree.path, ignore_errors=True)
    with suppress(UserError):
        git(tree.repository, "worktree", "remove", "--force", "--force", tree.path)
    _drop_branch(tree)
    return "it cannot be removed" if os.path.exists(tree.path) else None


def _drop_branch(tree: Worktree) -> None:
    with suppress(UserError):
        tip = commit_of(tree.repository, f"refs/heads/{tree.branch}")
        if tip and (tip == tree.base or not unpushed(tree, {tip})):
            git(tree.repository, "branch", "-D", tree.branch)


def _free_branch(directory: str, name: str, remote: str | None) -> str:
    """Another home may have used the name in this repository, or on the remote that it goes to."""
    patterns = (PREFIX, f"{PREFIX}[-/]{name}*")
    taken = git(directory, "for-each-ref", "--format=%(refname)", *patterns).split()
    if remote:
        taken += git(directory, *WITH_GH_LOGIN, "ls-remote", "--", remote, *patterns).split()
    # A branch that is itself called fsmcron leaves no room for any under that name.
    wanted = f"{PREFIX}{'-' if PREFIX in taken else '/'}{name}"
    refs = chain([wanted], (f"{wanted}-{number}" for number in count(2)))
    return next(ref for ref in refs if ref not in taken).removeprefix("refs/heads/")
