"""Where a worktree starts."""

import re
from typing import NamedTuple

from fsmcron.base.errors import UserError
from fsmcron.base.git import commit_of, git


class Base(NamedTuple):
    """A branch of a `remote`, or with none, whatever `name` means here."""

    remote: str | None
    name: str


def base_of(directory: str, chosen: str | None, *, is_pushed: bool = False) -> Base:
    """Work that `is_pushed` starts on the remote, or it could carry unchecked commits."""
    remotes = git(directory, "remote").split()
    main = "origin" if "origin" in remotes else next(iter(remotes), None)
    remote, _, branch = (chosen or "").partition("/")
    if remote in remotes and branch != "HEAD" and re.fullmatch(r"[^~^:*{]+", branch):
        return Base(remote, branch)
    if is_pushed and not main:
        raise UserError(f"{directory} has no remote to push to; add one with git remote add")
    if main and (chosen is None or (is_pushed and branch == "HEAD")):
        return _default_branch(directory, remote if remote in remotes else main)
    return Base(main if is_pushed else None, chosen or "HEAD")


def fetch_base(directory: str, base: Base) -> str:
    """Its commit. A remote's branch is fetched first."""
    name = base.name
    if base.remote:
        name = f"refs/remotes/{base.remote}/{base.name}"
        git(directory, "fetch", "--quiet", "--", base.remote, f"+refs/heads/{base.name}:{name}")
    if not (commit := commit_of(directory, name)):
        raise UserError(f"{directory} has no commit named {name}")
    return commit


def _default_branch(directory: str, remote: str) -> Base:
    listing = git(directory, "ls-remote", "--symref", "--", remote, "HEAD")
    if not (default := re.match(r"ref: refs/heads/(\S+)", listing)):
        raise UserError(f"{remote} has no default branch; set context.worktree.base")
    return Base(remote, default[1])
