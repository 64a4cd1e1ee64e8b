"""Call git, unattended."""

import fcntl
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from fsmcron.base.errors import UserError

TIMEOUT_SECONDS = 1800
# A git hook exports these, and they would aim every command at the hook's own checkout.
CHECKOUT_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
# A hook may be a file of the project's, or call one, and an agent may have written that.
NO_HOOKS = {"core.hooksPath": os.devnull, "core.fsmonitor": "false"}

# An agent can write a replacement, and git would then show one commit and push another.
UNATTENDED = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_REPLACE_OBJECTS": "1"}
# Git tries the user's own credential helpers first.
WITH_GH_LOGIN = ("-c", "credential.helper=!gh auth git-credential")
# A remote's address may hold a token, as its user or as its password.
LOGIN_IN_URL = re.compile(r"(?<=://)([^/\s]+)@")


def git(
    folder: str, *arguments: str, index: str | None = None, hooks: bool = False, input: str = ""
) -> str:
    """What it printed. Raises UserError with its complaint. Hooks run only with `hooks`."""
    settings = {} if hooks else NO_HOOKS
    options = [word for name, value in settings.items() for word in ("-c", f"{name}={value}")]
    env = {name: value for name, value in os.environ.items() if name not in CHECKOUT_VARIABLES}
    if index:
        env["GIT_INDEX_FILE"] = index
    command = next((word for word in arguments if word[:1] != "-" and "=" not in word), "")
    try:
        done = subprocess.run(
            ["git", "-C", folder, *options, *arguments],
            env=env | UNATTENDED,
            input=os.fsencode(input),
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
            start_new_session=True,  # with no terminal, ssh fails where it would have asked
        )
    except FileNotFoundError:
        raise UserError("git is not on PATH") from None
    except subprocess.TimeoutExpired:
        raise UserError(f"git {command} did not finish in {TIMEOUT_SECONDS} s") from None
    if done.returncode:
        said = LOGIN_IN_URL.sub("", done.stderr.decode(errors="replace"))
        raise UserError(f"git {command}: {said.strip()}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def commit_of(folder: str, ref: str) -> str | None:
    try:
        return git(folder, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    except UserError:
        return None


def is_ancestor(folder: str, older: str, newer: str) -> bool:
    """False, too, if git does not have one of them."""
    try:
        git(folder, "merge-base", "--is-ancestor", older, newer)
    except UserError:
        return False
    return True


def paths_in(listing: str) -> list[str]:
    """Of a command that was given -z."""
    return listing.split("\0")[:-1]


@contextmanager
def folder_lock(folder: str) -> Iterator[None]:
    """Wait for a lock on the folder. Git does not wait: it fails if two commands want one ref."""
    fd = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX)
        yield
    finally:
        os.close(fd)
