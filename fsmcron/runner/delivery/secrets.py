"""Keep the values of secrets out of whatever is sent."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fsmcron.base.errors import UserError
from fsmcron.base.git import LOGIN_IN_URL, git
from fsmcron.flow.secrets import SHORTEST_SECRET, masked_in
from fsmcron.keeper.output import copied_secrets, mask
from fsmcron.runner.delivery.github import addresses_of, repository_of
from fsmcron.runner.delivery.limits import touched_paths
from fsmcron.runner.own_task import OwnTask
from fsmcron.runner.worktree_files import Files
from fsmcron.runner.worktree_record import secrets_file, worktree_at

ADDED = ("diff-tree", "-r", "-p", "-U0", "--text", "--no-ext-diff", "--no-textconv", "--no-renames")
# What is shorter, before the @ of an address, is somebody's name.
SHORTEST_TOKEN = 20


def secrets_of(task: OwnTask) -> list[str]:
    """The flow's own, those that it inherits or has copied in, and GitHub's. Longest first."""
    values = set(masked_in({name: os.environ.get(name, "") for name in task.masked}))
    tree = worktree_at(task.worktree)
    values.update(copied_secrets(secrets_file(tree.path)))
    if task.flow.pull_request and tree.remote:
        with suppress(UserError):  # then nothing can be pushed
            for login in LOGIN_IN_URL.findall(" ".join(addresses_of(tree.remote))):
                user, _, password = login.partition(":")
                values.update([password, user] if len(user) >= SHORTEST_TOKEN else [password])
            values.add(repository_of(tree.remote).token())
    return sorted((it for it in values if len(it) >= SHORTEST_SECRET), key=len, reverse=True)


def check_secrets(task: OwnTask, files: Files, content: str) -> None:
    """Raises UserError. A value that the base has already, such as a host's name, is no secret."""
    tree = files.tree
    # A diff marks each line, so a secret of several is known by its longest.
    secrets = secrets_of(task)
    if not (signs := {max(each.splitlines(), key=len) for each in secrets}):
        return
    for path, text in _additions(files, content):
        for sign in [sign for sign in signs if sign in text]:
            try:
                git(tree.repository, "grep", "-q", "-F", "-f", "-", tree.base, input=sign)
            except UserError:
                place = f"{tree.path}/{mask(path, secrets)}"
                raise UserError(
                    f"nothing was sent, as {place} holds a secret's value; remove it"
                ) from None
            signs.remove(sign)


def _additions(files: Files, content: str) -> Iterator[tuple[str, str]]:
    tree = files.tree
    patch = git(tree.repository, "-c", "core.quotePath=false", *ADDED, tree.base, content)
    for part in patch.removeprefix("diff --git ").split("\ndiff --git ") if patch else ():
        names = part.partition("\n")[0]
        added = "\n".join(re.findall(r"(?m)^\+(.*)", part))
        yield names.rpartition(" b/")[2], f"{names}\n{added}"
    # The commit has only a pointer to each of these, and the push sends the file.
    for path, name in files.filters_of(list(touched_paths(tree, content))).items():
        if name == "lfs" and (file := Path(tree.path, path)).is_file() and not file.is_symlink():
            yield path, os.fsdecode(file.read_bytes())
