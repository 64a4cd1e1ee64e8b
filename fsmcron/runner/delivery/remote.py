"""Reach a remote through git. It runs in the user's own checkout, never in the agent's worktree."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from fsmcron.base.errors import UserError
from fsmcron.base.git import WITH_GH_LOGIN, folder_lock, git
from fsmcron.runner.worktree_base import Base, fetch_base
from fsmcron.runner.worktree_record import Worktree

# Whatever else git says of a remote may be the network's fault, and is tried again.
REFUSED = re.compile(
    r"rejected|declined|denied|authentication failed|could not read (username|password)|not found"
    r"|protected branch|host key verification|error: 40[134]|no remote|no default branch"
    r"|not on PATH|not a git repository \(|not a git command|src refspec|not allowed"
    r"|couldn't find remote ref",
    re.IGNORECASE,
)
# A push is also "rejected" when it loses a race with a person's, or GitHub has a bad moment.
TRANSIENT = re.compile(
    r"\((fetch first|non-fast-forward|failure|failed to update ref|internal server error)\)"
    r"|rate limit",
    re.IGNORECASE,
)


class TryLater(UserError):
    """It may work later, though not before `retry_at`."""

    def __init__(self, message: str, retry_at: float | None = None) -> None:
        super().__init__(message)
        self.retry_at = retry_at


@contextmanager
def over_network() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        if REFUSED.search(str(error)) and not TRANSIENT.search(str(error)):
            raise
        raise TryLater(str(error)) from None


def transfer(*arguments: str) -> str:
    with over_network():
        return git(".", *WITH_GH_LOGIN, *arguments)


def head_of(remote: str, branch: str) -> str | None:
    words = transfer("ls-remote", "--", remote, ref := f"refs/heads/{branch}").split()
    return dict(zip(words[1::2], words[::2], strict=True)).get(ref)


def fetch_theirs(tree: Worktree) -> None:
    """Someone else's commits on the run's branch, which may be a merge of its target."""
    assert tree.remote
    alone = ("--quiet", "--no-recurse-submodules", "--no-tags")
    with folder_lock(tree.repository):
        transfer("fetch", *alone, "--", tree.remote, f"refs/heads/{tree.branch}")
    fetch_target(tree)


def fetch_target(tree: Worktree) -> str:
    assert tree.target
    with over_network(), folder_lock(tree.repository):
        return fetch_base(".", Base(tree.remote, tree.target))


def push(remote: str, commit: str, branch: str, *options: str) -> None:
    """Never forced, and with nothing else that the user's settings would send along."""
    alone = ("--no-follow-tags", "--recurse-submodules=no", "--quiet", *options)
    not_mirror = ("-c", f"remote.{remote}.mirror=false")
    transfer(*not_mirror, "push", *alone, "--", remote, f"{commit}:refs/heads/{branch}")
