"""Find the repositories inside a worktree, and ask git about them without running their code.

An agent may have written one's settings, and git takes several of those for commands.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from fsmcron.base.errors import UserError
from fsmcron.base.git import git

# Missing objects are fetched through a protocol, and the remote's settings name programs.
NAMES_A_PROGRAM = r"(filter|hook|protocol)\..+\.\w+"


def repositories_under(top: str) -> Iterator[tuple[str, bool]]:
    """Each one's folder, outermost first, and whether it is a checkout and not a bare repository.

    Git shows none that is in an ignored folder, or in one that has tracked files.
    """

    def refuse(error: OSError) -> None:
        raise error

    for folder, folders, files in os.walk(top, onerror=refuse):
        if os.path.basename(folder) == ".git":
            folders[:] = {"modules"} & set(folders)
        elif "HEAD" in files and {"objects", "refs"} <= set(folders):
            folders.remove("objects")
            yield folder, False
        # Some build tools leave an empty file, to stop git looking further up.
        elif folder != top and (
            ".git" in folders or (".git" in files and os.path.getsize(f"{folder}/.git"))
        ):
            yield folder, True


def harmless_git(folder: str, *, is_checkout: bool) -> tuple[str, ...]:
    """The first arguments for `git`, which itself turns off the hooks folder and fsmonitor."""
    here = [folder, f"--git-dir={'.git' if is_checkout else '.'}", "--work-tree=."]
    names = git(*here, "config", "-z", "--name-only", "--list").split("\0")
    for name in (each for each in names if re.fullmatch(NAMES_A_PROGRAM, each, re.DOTALL)):
        if "=" in name:  # git would take the name to end there
            raise UserError(f"{folder} has a setting that cannot be turned off")
        here += ["-c", f"{name}={'never' if name.startswith('protocol') else ''}"]
    return (*here, "-c", "protocol.allow=never")


def has_own_commits(here: tuple[str, ...], records: str, run_began: float) -> bool:
    """Whether any ref or reflog holds a commit that is not known to be on a remote."""
    unpushed = git(*here, "rev-list", "--parents", "--all", "--reflog", "--not", "--remotes", "--")
    lines = [line.split() for line in unpushed.splitlines()]
    tips = {line[0] for line in lines} - {parent for line in lines for parent in line[1:]}
    return bool(tips and tips - _cloned_commits(here, records, run_began))


def _cloned_commits(here: tuple[str, ...], records: str, run_began: float) -> set[str]:
    """Tags, and a bare clone's branches, do not say where they came from.

    Cloning packs them. So does `git gc`, but what was committed here is not older than the clone.
    """
    with suppress(UserError, FileNotFoundError), open(f"{records}/packed-refs", "rb") as file:
        git(*here, "config", "--local", "--get-regexp", r"^remote\..*\.url$")
        packed = set(re.findall(r"^\^?([0-9a-f]+)", os.fsdecode(file.read()), re.MULTILINE))
        made = (os.lstat(f"{records}/{name}").st_mtime for name in os.listdir(records))
        before = int(min(run_began, *made)) - 1
        return packed & set(git(*here, "rev-list", "--all", f"--min-age={before}", "--").split())
    return set()
