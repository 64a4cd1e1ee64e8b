"""Where a worktree starts."""

import re
from typing import NamedTuple

from fsmcron.base.errors import UserError
from fsmcron.base.git import WITH_GH_LOGIN, commit_of, git

NO_REMOTE = "has no remote to push to; add one with git remote add"


class Base(NamedTuple):
    """A branch of a `remote`, or with none, whatever `name` means here."""

    remote: str | None
    name: str

    @property
    def ref(self) -> str:
        """As it was last fetched."""
        return f"refs/remotes/{self.remote}/{self.name}" if self.remote else self.name


def remote_of(directory: str, chosen: str | None) -> str | None:
    """The one that `chosen` starts with, or else the usual one."""
    remotes = git(directory, "remote").split()
    named = (chosen or "").partition("/")[0]
    return next((name for name in (named, "origin", *remotes) if name in remotes), None)


def base_of(directory: str, chosen: str | None, *, is_pushed: bool = False) -> Base:
    """Work that `is_pushed` starts on the remote, or it could carry unchecked commits."""
    remote = remote_of(directory, chosen)
    named, _, branch = (chosen or "").partition("/")
    if named == remote and branch != "HEAD" and re.fullmatch(r"[^~^:*{]+", branch):
        return Base(remote, branch)
    if is_pushed and not remote:
        raise UserError(f"{directory} {NO_REMOTE}")
    if remote and (chosen is None or (is_pushed and branch == "HEAD")):
        return _default_branch(directory, remote)
    return Base(remote if is_pushed else None, chosen or "HEAD")


def fetch_base(directory: str, base: Base) -> str:
    """Its commit. A remote's branch is fetched first."""
    name = base.ref
    if base.remote:
        refspec = f"+refs/heads/{base.name}:{name}"
        git(directory, *WITH_GH_LOGIN, "fetch", "--quiet", "--", base.remote, refspec)
    if not (commit := commit_of(directory, name)):
        raise UserError(f"{directory} has no commit named {name}")
    return commit


def _default_branch(directory: str, remote: str) -> Base:
    listing = git(directory, *WITH_GH_LOGIN, "ls-remote", "--symref", "--", remote, "HEAD")
    if not (default := re.match(r"ref: refs/heads/(\S+)", listing)):
        raise UserError(f"{remote} has no default branch; set context.worktree.base")
    return Base(remote, default[1])
