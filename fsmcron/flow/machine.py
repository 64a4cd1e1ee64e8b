"""What a flow needs from this machine: its directory, its files and its programs."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from shutil import which
from typing import Any, TypeVar

from fsmcron.base.errors import UserError
from fsmcron.base.threads import ask_each
from fsmcron.flow.config import DESKTOP, Config
from fsmcron.flow.env_file import read_env_file
from fsmcron.flow.load import FlowFile, problem_of
from fsmcron.flow.markdown import with_line
from fsmcron.flow.spec import Flow

T = TypeVar("T")


class Machine:
    """One look at the machine. Answers are remembered, since many flows ask the same."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._answers: dict[Callable[[str], Any], dict[str, Any]] = {}
        self._has = cache(self._is_on_path)

    def look_ahead(self, files: Iterable[FlowFile]) -> None:
        """Ask about many flows at once. It is quicker, and the paths that block share one wait."""
        flows = {file.real_path: file.flow for file in files if file.flow}
        contexts = [flow.context for flow in flows.values()]
        self._ask_each(os.path.isdir, (it for context in contexts for it in context.directories))
        self._ask_each(read_env_file, (context.env_file for context in contexts))
        self._ask_each(os.path.isfile, (flow.prompt_file for flow in flows.values()))
        self._ask_each(_others_can_enter, folders := set(map(_folder_of, flows)))
        if open := {each for each in folders if self._answers[_others_can_enter][each] is True}:
            self._ask_each(_exposure, (path for path in flows if _folder_of(path) in open))

    def problems(self, file: FlowFile) -> list[str]:
        """Each as `field: cause`."""
        if not file.flow:
            return []
        found = [*self.flow_problems(file.flow, file.env or {}), *self.exposure(file.real_path)]
        return [with_line(problem, file.lines) for problem in found]

    def variables(self, flow: Flow, env: dict[str, str]) -> dict[str, str]:
        """What its `env_file` and `env` set. Raises UserError."""
        path = flow.context.env_file
        return self._ask(read_env_file, path) | env if path else env

    def flow_problems(self, flow: Flow, env: dict[str, str]) -> Iterator[str]:
        context = flow.context
        if context.working_directory:
            yield from self._directory_problems(context.directories)
        if flow.prompt_file:
            yield from self._lack("prompt_file", "file", os.path.isfile, flow.prompt_file)
        try:
            env = self.variables(flow, env)
        except UserError as error:
            yield f"context.env_file: {error}"
        for agent in {each.agent: None for each in flow.agent_flows}:
            if not self._has(agent, env.get("PATH")):
                yield f"agent: {agent} is not on PATH; install it, then restart the daemon"
        if flow.pull_request and not self._has("gh", env.get("PATH")):
            yield "deliver.pull_request: gh is not on PATH; install it, then restart the daemon"
        if flow.interactive and not self._has("tmux"):
            yield "interactive: tmux is not on PATH; install it, or run the flow headless"
        if context.worktree and not self._has("git"):
            yield "context.worktree: git is not on PATH"
        for name in flow.notify.to or ():
            if name != DESKTOP and name not in self._config.destinations:
                yield f"notify.to: config.json has no destination named {name!r}"

    def exposure(self, real_path: str) -> Iterator[str]:
        """Whoever can write a flow file can run commands as its owner."""
        try:
            is_open = self._ask(_others_can_enter, _folder_of(real_path))
            problem = is_open and self._ask(_exposure, real_path)
        except UserError as error:
            problem = str(error)
        if problem:
            yield problem

    def _directory_problems(self, directories: Iterable[str]) -> Iterator[str]:
        lacks = [
            list(self._lack("context.working_directory", "directory", os.path.isdir, directory))
            for directory in directories
        ]
        if all(lacks):  # one of several is only an item that fails
            yield from (problem for problems in lacks for problem in problems)

    def _lack(self, field: str, noun: str, test: Callable[[str], bool], path: str) -> Iterator[str]:
        try:
            if not self._ask(test, path):
                yield f"{field}: there is no {noun} {path}"
        except UserError as error:
            yield f"{field}: {error}"

    def _is_on_path(self, program: str, path: str | None = None) -> bool:
        """A folder on PATH that blocks is passed over, so that it hides no other."""
        folders = os.get_exec_path(None if path is None else {"PATH": path})
        places = [f"{folder or '.'}/{program}" for folder in folders]
        self._ask_each(which, places)
        return any(isinstance(self._answers[which][place], str) for place in places)

    def _ask(self, call: Callable[[str], T], path: str) -> T:
        if path not in self._answers.get(call, ()):
            self._ask_each(call, [path])
        answer: T | Exception = self._answers[call][path]
        if isinstance(answer, Exception):
            raise UserError(problem_of(answer))
        return answer

    def _ask_each(self, call: Callable[[str], Any], paths: Iterable[str | None]) -> None:
        known = self._answers.setdefault(call, {})
        if new := [path for path in paths if path and path not in known]:
            known |= ask_each(call, new)


def _folder_of(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def _exposure(real_path: str) -> str | None:
    folder = _folder_of(real_path)
    try:
        status, holder = os.stat(real_path), os.stat(folder)
    except OSError:
        return None
    if _others_may(status, stat.S_IWOTH):
        return f"another user can write {real_path}; own it, and run chmod go-w on it"
    # In a sticky folder such as /tmp, only a file's owner can replace it.
    if _others_may(holder, stat.S_IWOTH) and not holder.st_mode & stat.S_ISVTX:
        return f"another user can replace {real_path}; run chmod go-w on {folder}"
    return None


def _others_can_enter(folder: str) -> bool:
    parent = os.path.dirname(folder)
    try:
        is_open = _others_may(os.stat(folder), stat.S_IXOTH)
    except OSError:
        return False
    return is_open and (parent == folder or _others_can_enter(parent))


def _others_may(status: os.stat_result, bit: int) -> bool:
    """A group that holds only this user, as under a umask of 002, is not other people."""
    if status.st_uid not in (os.getuid(), 0) or status.st_mode & bit:
        return True
    return bool(status.st_mode & bit << 3) and _is_shared(status.st_gid)


@cache
def _is_shared(gid: int) -> bool:
    import grp
    import pwd

    listed = {name for group in grp.getgrall() if group.gr_gid == gid for name in group.gr_mem}
    return any(
        user.pw_uid not in (os.getuid(), 0) and (user.pw_gid == gid or user.pw_name in listed)
        for user in pwd.getpwall()
    )
