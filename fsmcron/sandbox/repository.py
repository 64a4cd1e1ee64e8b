"""Git in a sandbox: commits work, and nothing that git would later run can be changed."""

import os
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from glob import escape, glob
from pathlib import Path

from msgspec import Struct

from fsmcron.base.errors import UserError
from fsmcron.base.git import git

# Git has no way to keep a worktree from its repository's other branches, so a hook does.
KEEP_BRANCHES = """#!/bin/sh
[ "$1" = prepared ] && taken=$(cut -d' ' -f3 | grep -Fx -f {listed}) || exit 0
echo "fsmcron: a run in a worktree may not change $taken" >&2
exit 1
"""


class Repository(Struct, frozen=True):
    """`own` is this checkout's git directory, and `common` the one that all its worktrees share."""

    root: str
    own: str
    common: str
    hooks: str

    @property
    def is_worktree(self) -> bool:
        return self.own != self.common

    def protected(self) -> Iterator[str]:
        """Only what outlasts a run: where a listed path has gone, a sandbox puts a file."""
        yield self.hooks
        yield from (f"{self.common}/{name}" for name in ("hooks", "config"))
        for pattern in ("config.worktree", "modules/**/hooks", "modules/**/config"):
            yield from glob(f"{escape(self.common)}/{pattern}", recursive=True)
        listed = git(self.root, "config", "--show-origin", "--name-only", "--list", "-z")
        files = {each for each in listed.split("\0") if each.startswith("file:")}
        yield from (os.path.join(self.root, each.removeprefix("file:")) for each in files)
        if os.path.isfile(pointer := f"{self.root}/.git"):
            yield pointer
        if self.is_worktree:
            names = ("HEAD", "index", "packed-refs", "info", "modules")
            own = (f"{self.own}/{name}" for name in ("commondir", "gitdir", "config.worktree"))
            yield from filter(os.path.exists, (*(f"{self.common}/{n}" for n in names), *own))
            yield from set(glob(f"{escape(self.common)}/worktrees/*")) - {self.own}
        elif os.path.isdir(others := f"{self.common}/worktrees"):
            yield others

    def shell_variables(
        self, folder: str, ignored: Iterable[str], environment: Mapping[str, str]
    ) -> dict[str, str]:
        """Settings for this checkout alone, in files that are written to `folder`.

        `ignored` are mount points, at which `git add -A` would otherwise die.
        """
        inside = (os.path.relpath(path, self.root) for path in ignored)
        lines = [f"/{_literal(path)}" for path in inside if not path.startswith("../")]
        ignore = Path(folder, "git-ignore")
        ignore.write_bytes(self._users_ignore(environment) + os.fsencode("\n".join(["", *lines])))
        settings = {"core.excludesFile": str(ignore), "gc.auto": "0", "maintenance.auto": "false"}
        if self.is_worktree:
            settings["core.hooksPath"] = self._write_hooks(folder)
        for name, value in settings.items():
            git(folder, "config", "--file", "git-config", name, value)
        include = f"includeIf.gitdir:{_literal(self.own)}.path"
        return config_variables({include: f"{folder}/git-config"}, environment)

    def _users_ignore(self, environment: Mapping[str, str]) -> bytes:
        folder = environment.get("XDG_CONFIG_HOME") or "~/.config"
        default = f"--default={folder}/git/ignore"
        path = git(self.root, "config", "--type=path", default, "core.excludesFile")
        with suppress(OSError):
            return Path(self.root, path).read_bytes()
        return b""

    def _write_hooks(self, folder: str) -> str:
        """The repository's own, and one more. A run's first step lists the others' branches."""
        if not (listed := Path(folder, "git-branches")).exists():
            marked = "--format=%(if)%(HEAD)%(then)%(else)%(refname)%(end)"
            refs = git(self.root, "for-each-ref", marked, "refs/heads", "refs/tags")
            listed.write_bytes(os.fsencode("\n".join(refs.split())))
        real = (path for path in glob(f"{escape(self.hooks)}/*") if os.access(path, os.X_OK))
        hooks = {Path(it).name: f'#!/bin/sh\nexec {shlex.quote(it)} "$@"\n' for it in real}
        hooks["reference-transaction"] = KEEP_BRANCHES.format(listed=shlex.quote(str(listed)))
        write_programs(f"{folder}/git-hooks", hooks)
        return f"{folder}/git-hooks"


def repository_at(directory: str) -> Repository | None:
    parts = ("--show-toplevel", "--git-dir", "--git-common-dir", "--git-path", "hooks")
    try:
        paths = git(directory, "rev-parse", *parts, hooks=True).split("\n")
    except UserError:
        return None
    if len(paths) != len(Repository.__struct_fields__):  # one of them holds a newline
        return None
    return Repository(*(os.path.realpath(os.path.join(directory, path)) for path in paths))


def config_variables(settings: Mapping[str, str], environment: Mapping[str, str]) -> dict[str, str]:
    """They give git these settings, after any that `environment` gives it in the same way."""
    first = int(environment.get("GIT_CONFIG_COUNT") or 0)
    variables = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (name, value) in enumerate(settings.items(), first):
        variables |= {f"GIT_CONFIG_KEY_{number}": name, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


def write_programs(folder: str, programs: Mapping[str, str]) -> None:
    os.makedirs(folder, 0o700, exist_ok=True)
    for name in os.listdir(folder):
        os.unlink(f"{folder}/{name}")
    for name, text in programs.items():
        Path(folder, name).write_bytes(os.fsencode(text))
        os.chmod(f"{folder}/{name}", 0o700)


def _literal(path: str) -> str:
    return "".join(f"\\{c}" if c in "*?[\\" else c for c in path)
