"""Find out whether a pull request could be opened, before any work is done for one."""

from fsmcron.base.errors import UserError
from fsmcron.core.values import PullRequestStatus
from fsmcron.flow.spec import Flow
from fsmcron.runner.delivery import remote
from fsmcron.runner.delivery.github import ask_after, repository_of
from fsmcron.runner.own_task import OwnTask
from fsmcron.runner.worktree_base import base_of


def look(task: OwnTask) -> list[PullRequestStatus]:
    """Returns those of the flow's pull requests that are no longer open."""
    check(task.flow)
    return [status for status in map(ask_after, task.open) if status.state != "open"]


def check(flow: Flow) -> None:
    """In the flow's directory. Raises TryLater or UserError, with the remedy."""
    with remote.over_network():
        base = base_of(".", flow.worktree.base if flow.worktree else None, is_pushed=True)
    assert base.remote and flow.pull_request
    repository = repository_of(base.remote)
    found = repository.call("GET", "")
    if found.get("archived") or found.get("permissions", {}).get("push") is False:
        raise UserError(f"your gh login cannot push to {repository.name}")
    if flow.pull_request.until == "merged" and found.get("allow_squash_merge") is False:
        raise UserError(f'{repository.name} does not allow squash merges; set "until": "green"')
    if not remote.head_of(base.remote, base.name):
        raise UserError(f"{base.remote} has no branch {base.name}; correct context.worktree.base")
    # A public repository can be read with no login, so only this shows that git has one.
    remote.push(base.remote, "HEAD", "fsmcron/-", "--dry-run")
