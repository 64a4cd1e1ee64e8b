"""A commit holds only the id of a submodule's commit, so work inside one is not sent with it."""

import os
from contextlib import suppress

from fsmcron.base.errors import UserError
from fsmcron.base.git import git, paths_in
from fsmcron.runner.leftovers import names_in
from fsmcron.runner.nested_repositories import harmless_git
from fsmcron.runner.worktree_record import Worktree

EDITS = ("status", "--porcelain", "-uno", "--ignore-submodules=dirty")


def declared_submodules(tree: Worktree) -> set[str]:
    if os.path.isfile(file := f"{tree.path}/.gitmodules"):
        with suppress(UserError):  # it names none
            query = ("config", "-z", "--file", file, "--get-regexp", r"^submodule\..*\.path$")
            return {each.partition("\n")[2] for each in paths_in(git(tree.repository, *query))}
    return set()


def edited_submodules(tree: Worktree) -> list[str]:
    return [path for path in declared_submodules(tree) if _is_edited(f"{tree.path}/{path}")]


def check_submodules(tree: Worktree, touched: set[str]) -> None:
    """Raises UserError if the change moves one to a commit that nobody else could fetch."""
    for path in declared_submodules(tree) & touched:
        folder = f"{tree.path}/{path}"
        if os.path.lexists(f"{folder}/.git"):
            here = harmless_git(folder, is_checkout=True)
            if git(*here, "rev-list", "-1", "HEAD", "--not", "--remotes", "--tags", "--"):
                raise UserError(
                    f"the submodule {folder} is at a commit that is not pushed; push it"
                )


def _is_edited(folder: str) -> bool:
    if not os.path.lexists(f"{folder}/.git"):
        return bool(names_in(folder))
    return bool(git(*harmless_git(folder, is_checkout=True), *EDITS))
