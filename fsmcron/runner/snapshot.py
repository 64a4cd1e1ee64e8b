"""Say what a run has changed so far. In a worktree that is to be delivered, commit it too.

That is one commit, of fsmcron's own making, on top of the last that it pushed. The agent's commits
are taken up into it, so nothing can reach the remote that the limits have not seen.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from fsmcron.agents.run_files import DIFF_FILE
from fsmcron.base.errors import UserError
from fsmcron.base.git import commit_of, folder_lock, git, is_ancestor
from fsmcron.core.values import Change
from fsmcron.runner.delivery import remote
from fsmcron.runner.delivery.description import commit_message
from fsmcron.runner.delivery.limits import Touched, concerns, some_of, summary_of, touched_files
from fsmcron.runner.delivery.secrets import check_secrets
from fsmcron.runner.directory_changes import directory_change
from fsmcron.runner.own_task import OwnTask
from fsmcron.runner.submodules import check_submodules
from fsmcron.runner.worktree_files import Files
from fsmcron.runner.worktree_record import (
    Worktree,
    changing_notes,
    move_base,
    read_notes,
    worktree_at,
)

PATCH = ("diff-tree", "-r", "-p", "--no-ext-diff", "--no-textconv")
IN_REPOSITORY = "the work in {}, which is another git repository"
FROM_SETUP = "the edit to {}, which setup made (commit such a file, or have git ignore it)"
OWN_IDENTITY = ("-c", "user.name=fsmcron", "-c", "user.email=fsmcron@localhost")


def snapshot(task: OwnTask) -> Change:
    flow = task.flow
    try:
        return _of_worktree(task) if flow.context.worktree else directory_change(task)
    except (UserError, OSError):
        if flow.deliver or flow.reviewers:
            raise
        return Change()  # it was wanted only to tell whether the rounds make progress


def current_tree(tree: Worktree) -> str:
    """What a snapshot would hold now. The worktree and its records stay as they are."""
    with TemporaryDirectory(prefix="fsmcron-") as folder:
        if os.path.exists(tree.index):
            shutil.copy2(tree.index, f"{folder}/index")
        return Files(tree, f"{folder}/index").write_tree()


def _of_worktree(task: OwnTask) -> Change:
    tree, deliver = worktree_at(task.worktree), task.flow.deliver
    files = Files(tree)
    id = content = files.write_tree()
    if deliver:
        id, content = _commit_work(task, files, content)
    if task.flow.reviewers:
        patch = git(tree.repository, *PATCH, tree.base, content)
        Path(task.folder, DIFF_FILE).write_bytes(os.fsencode(patch))
    touched = touched_files(tree, content)
    summary = summary_of(touched)
    found = concerns(deliver, tree, content, touched) if deliver else ()
    if task.flow.pull_request:
        check_submodules(tree, set(touched))
        if files.left_out:
            found += (_leaving_out(tree, IN_REPOSITORY, files.left_out, touched),)
        if files.from_setup:
            summary += f"; {_leaving_out(tree, FROM_SETUP, files.from_setup, touched)}"
    if files.from_setup:
        with changing_notes(tree) as notes:
            notes.agents_edits.update(map(os.fsencode, files.from_setup))
    return Change(id, content, len(touched), summary, found)


def _leaving_out(tree: Worktree, what: str, paths: list[str], touched: Touched) -> str:
    """Raises UserError if that is all of the work."""
    loss = what.format(some_of(paths))
    if not touched:
        raise UserError(f"a pull request cannot hold {loss}; it is kept in {tree.path}")
    return f"it leaves out {loss}"


def _commit_work(task: OwnTask, files: Files, content: str) -> tuple[str, str]:
    """The commit, and its tree, which also has whatever someone else has pushed."""
    tree, parent, theirs = files.tree, task.delivery.parent, task.delivery.theirs
    if parent in read_notes(tree).unsent:
        parent = None
    if parent and tree.start and not is_ancestor(tree.repository, tree.start, parent):
        parent = tree.start  # someone pushed between its item's runs
    if unresolved := files.unresolved():
        raise UserError(
            f"a conflict is unresolved in {some_of(unresolved)}; mend it in {tree.path}"
        )
    if head := commit_of(files.records, "HEAD"):
        _follow_base(task, tree, head)
        if theirs and is_ancestor(tree.repository, theirs, head):  # it was merged by hand
            parent, theirs = theirs, None
    check_secrets(task, files, content)
    commit = _commit(task, tree, content, parent)
    if theirs:
        merged = _merge(tree, commit, theirs)
        _follow_base(task, tree, theirs)
        files.git("read-tree", "-m", "-u", content, merged)
        commit, content = _commit(task, tree, merged, theirs), merged
    _check_out(files, commit, head)
    return commit, content


def _follow_base(task: OwnTask, tree: Worktree, commit: str) -> None:
    """What a merge or a rebase has brought in from the target branch is no part of the change."""
    if not (task.flow.pull_request and tree.remote and tree.target):
        return
    seems_newer = _newer_base(tree, commit, f"refs/remotes/{tree.remote}/{tree.target}")
    # The agent can write that ref, so the remote has the last word.
    if seems_newer and (newer := _newer_base(tree, commit, remote.fetch_target(tree))):
        move_base(tree, newer)


def _newer_base(tree: Worktree, commit: str, target: str) -> str | None:
    with suppress(UserError):  # they have nothing in common
        shared = git(tree.repository, "merge-base", commit, target)
        if is_ancestor(tree.repository, tree.base, shared):
            return shared if shared != tree.base else None
        if not any(is_ancestor(tree.repository, tree.base, each) for each in (commit, target)):
            return shared  # the target was rewritten, and the work has been moved onto it
    return None


def _commit(task: OwnTask, tree: Worktree, content: str, parent: str | None) -> str:
    """The same content keeps its commit, and so its checks and its approval."""
    parents = [parent or tree.base]
    if parent and not is_ancestor(tree.repository, tree.base, parent):
        parents.append(tree.base)
    elif git(tree.repository, "rev-parse", f"{parents[0]}^{{tree}}") == content:
        return parents[0]
    last = task.delivery.change
    if last.tree == content and _parents_of(tree, last.id) == parents:
        return last.id
    return commit_tree(tree, content, parents, commit_message(task))


def commit_tree(tree: Worktree, content: str, parents: list[str], message: str) -> str:
    command = ("commit-tree", *(word for each in parents for word in ("-p", each)), content)
    try:
        return git(tree.repository, *command, input=message)
    except UserError:  # git has not been told who you are
        return git(tree.repository, *OWN_IDENTITY, *command, input=message)


def _parents_of(tree: Worktree, commit: str) -> list[str]:
    line = git(tree.repository, "rev-list", "--ignore-missing", "-1", "--parents", commit)
    return line.split()[1:]


def _merge(tree: Worktree, ours: str, theirs: str) -> str:
    """The tree of both. The result goes on top of theirs, which is therefore never overwritten."""
    try:
        return git(tree.repository, "merge-tree", "--write-tree", ours, theirs)
    except UserError:
        raise UserError(
            f"someone else has pushed {theirs[:8]} to {tree.branch}, and it conflicts with the "
            f"run's work; run git merge {theirs[:8]} in {tree.path}, and commit the result"
        ) from None


def _check_out(files: Files, commit: str, head: str | None) -> None:
    """Leave the worktree as if the agent had made this commit, wherever it had put `head`."""
    tree = files.tree
    with folder_lock(tree.repository):
        files.git("update-ref", "-m", "fsmcron: snapshot", f"refs/heads/{tree.branch}", commit)
        files.git("symbolic-ref", "HEAD", f"refs/heads/{tree.branch}")
    # By a rename, since the agent may have left a link there.
    with TemporaryDirectory(dir=files.records) as folder:
        os.replace(shutil.copy2(tree.index, folder), f"{files.records}/index")
    with changing_notes(tree) as notes:
        # What the agent left on another branch, or dropped, is not taken up, and stays work.
        if head and head not in (commit, tree.base, *notes.replaced):
            notes.replaced.append(head)
