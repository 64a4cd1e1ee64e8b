"""Say what a run has changed so far. In a worktree that is to be delivered, commit it too.

That is one commit, of fsmcron's own making, on top of the last that it pushed. The agent's commits
are taken up into it, so nothing can reach the remote that the limits have not seen.
"""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from fsmcron.agents.run_files import DIFF_FILE
from fsmcron.base.errors import UserError
from fsmcron.base.git import commit_of, git, taking_turns
from fsmcron.core.values import Change
from fsmcron.runner.delivery.description import commit_message
from fsmcron.runner.delivery.limits import concerns, summary_of, touched_files
from fsmcron.runner.delivery.secrets import check_secrets
from fsmcron.runner.directory_changes import directory_change
from fsmcron.runner.own_task import OwnTask
from fsmcron.runner.worktree_files import Files
from fsmcron.runner.worktree_record import Worktree, changing_notes, worktree_at

PATCH = ("diff-tree", "-r", "-p", "--no-ext-diff", "--no-textconv")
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
    files = Files(tree := worktree_at(task.worktree))
    id = content = files.write_tree()
    if task.flow.deliver:
        check_secrets(task, files, content)
        id = _commit(task, tree, content, task.delivery.parent or tree.base)
        if theirs := task.delivery.theirs:
            merged = _merge(tree, id, theirs)
            files.git("read-tree", "-m", "-u", content, merged)
            id, content = _commit(task, tree, merged, theirs), merged
        _check_out(files, id)
    if task.flow.reviewers:
        patch = git(tree.repository, *PATCH, tree.base, content)
        Path(task.folder, DIFF_FILE).write_bytes(os.fsencode(patch))
    touched = touched_files(tree, content)
    found = concerns(task.flow.deliver, tree, content, touched) if task.flow.deliver else ()
    return Change(id, content, len(touched), summary_of(touched), found)


def _commit(task: OwnTask, tree: Worktree, content: str, parent: str) -> str:
    """The same content keeps its commit, and so its checks and its approval."""
    if git(tree.repository, "rev-parse", f"{parent}^{{tree}}") == content:
        return parent
    last = task.delivery.change
    if last.tree == content and commit_of(tree.repository, f"{last.id}^") == parent:
        return last.id
    command, message = ("commit-tree", "-p", parent, content), commit_message(task)
    try:
        return git(tree.repository, *command, input=message)
    except UserError:  # git has not been told who you are
        return git(tree.repository, *OWN_IDENTITY, *command, input=message)


def _merge(tree: Worktree, ours: str, theirs: str) -> str:
    """The tree of both. The result goes on top of theirs, which is therefore never overwritten."""
    try:
        return git(tree.repository, "merge-tree", "--write-tree", ours, theirs)
    except UserError:
        raise UserError(
            f"someone else has pushed {theirs[:8]} to {tree.branch}, and it conflicts with the "
            f"run's work; make the files in {tree.path} agree with it"
        ) from None


def _check_out(files: Files, commit: str) -> None:
    """Leave the worktree as if the agent had made this commit, wherever it had put HEAD."""
    tree = files.tree
    with changing_notes(tree) as notes:
        head = commit_of(os.path.dirname(files.gits_index), "HEAD")
        # What the agent left on another branch, or dropped, is not taken up, and stays work.
        if head and head not in (commit, tree.base, *notes.replaced):
            notes.replaced.append(head)
    with taking_turns(tree.repository):
        files.git("update-ref", "-m", "fsmcron: snapshot", f"refs/heads/{tree.branch}", commit)
        files.git("symbolic-ref", "HEAD", f"refs/heads/{tree.branch}")
    # By a rename, since the agent may have left a link there.
    with TemporaryDirectory(dir=os.path.dirname(files.gits_index)) as folder:
        os.replace(shutil.copy2(tree.index, folder), files.gits_index)
