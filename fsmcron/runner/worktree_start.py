"""The commit that a new worktree is checked out at, where that is other runs' work."""

from msgspec.structs import replace

from fsmcron.base.errors import UserError
from fsmcron.base.git import commit_of, git, is_ancestor
from fsmcron.base.home import Home
from fsmcron.core.values import Leader
from fsmcron.runner.delivery.github import pull_path, repository_of
from fsmcron.runner.snapshot import commit_tree, current_tree
from fsmcron.runner.worktree_base import Base, fetch_base
from fsmcron.runner.worktree_record import Worktree, worktree_at


def from_pull_request(tree: Worktree, url: str) -> Worktree:
    """Its earlier worktree was removed once all was pushed. People may have pushed since."""
    assert tree.remote
    pull = repository_of(tree.remote).call("GET", pull_path(url))
    branch, target = pull["head"]["ref"], pull["base"]["ref"]
    base = tree.base if target == tree.target else fetch_base(".", Base(tree.remote, target))
    head = fetch_base(".", Base(tree.remote, branch))
    local = commit_of(tree.repository, f"refs/heads/{branch}")
    if local and not is_ancestor(tree.repository, local, head):
        raise UserError(f"your branch {branch} has commits that {url} lacks; push or rename it")
    shared = git(tree.repository, "merge-base", head, base)
    return replace(tree, branch=branch, target=target, base=shared, start=head)


def from_leader(home: Home, tree: Worktree, leader: Leader) -> Worktree:
    """The leader's work is part of this one's change, so it is checked and delivered with it."""
    if not leader.place:
        raise UserError(f"inherit is set, and the flow {leader.flow} has no worktree")
    theirs = worktree_at(home.worktree(leader.flow, leader.place))
    if theirs.repository != tree.repository:
        raise UserError(f"inherit is set, and run {leader.run} was in {theirs.repository}")
    content, start = leader.tree or current_tree(theirs), None
    if content != git(tree.repository, "rev-parse", f"{theirs.base}^{{tree}}"):
        message = f"The work of run {leader.run} of {leader.flow}"
        start = commit_tree(tree, content, [theirs.base], message)
    return replace(tree, base=theirs.base, remote=theirs.remote, target=theirs.target, start=start)
