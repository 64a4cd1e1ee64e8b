"""Find out whether a pull request could be opened, before any work is done for one."""

import os

from fsmcron.base.errors import UserError
from fsmcron.core.values import PullRequestStatus
from fsmcron.flow.spec import Flow
from fsmcron.runner.delivery import remote
from fsmcron.runner.delivery.github import Refused, ask_after, repository_of
from fsmcron.runner.own_task import OwnTask
from fsmcron.runner.worktree_base import NO_REMOTE, base_of, remote_of


def look(task: OwnTask) -> list[PullRequestStatus]:
    """Returns what has become of the pull requests that it is to ask after."""
    check(task.flow)
    return list(map(ask_after, task.open))


def check(flow: Flow) -> None:
    """In the flow's directory. Raises TryLater or UserError, with the remedy."""
    chosen = flow.worktree.base if flow.worktree else None
    if not (name := remote_of(".", chosen)):
        raise UserError(f"{os.getcwd()} {NO_REMOTE}")
    assert flow.pull_request
    repository = repository_of(name)
    try:
        found = repository.call("GET", "")
    except Refused as refusal:
        cause = f"your gh login cannot see {repository.name} ({refusal})"
        raise UserError(f"{cause}; see gh auth status") from None
    if found.get("archived") or found.get("permissions", {}).get("push") is False:
        raise UserError(f"your gh login cannot push to {repository.name}")
    if flow.pull_request.until == "merged" and found.get("allow_squash_merge") is False:
        raise UserError(f'{repository.name} does not allow squash merges; set "until": "green"')
    with remote.over_network():
        branch = base_of(".", chosen, is_pushed=True).name
    if not remote.head_of(name, branch):
        raise UserError(f"{name} has no branch {branch}; correct context.worktree.base")
    # A public repository can be read with no login, so only this shows that git has one.
    remote.push(name, "HEAD", "fsmcron/-", "--dry-run")
