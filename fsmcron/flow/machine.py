"""What a flow needs from this machine: its directory, its files and its programs."""

import os
import stat
from collections.abc import Iterator
from functools import cache
from shutil import which

from fsmcron.base.errors import UserError
from fsmcron.flow.config import DESKTOP, Config
from fsmcron.flow.env_file import read_env_file
from fsmcron.flow.load import FlowFile
from fsmcron.flow.spec import Flow


class Machine:
    """One look at the machine. Answers are remembered, since many flows ask the same."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._is_directory = cache(os.path.isdir)
        self._which = cache(which)
        self._can_enter = cache(_others_can_enter)

    def problems(self, file: FlowFile) -> list[str]:
        """Each as `field: cause`."""
        if not file.flow:
            return []
        return [*self.flow_problems(file.flow, file.env or {}), *self.exposure(file.real_path)]

    def flow_problems(self, flow: Flow, env: dict[str, str]) -> Iterator[str]:
        context = flow.context
        if context.working_directory and not self._is_directory(context.working_directory):
            yield f"context.working_directory: there is no directory {context.working_directory}"
        if flow.prompt_file and not os.path.isfile(flow.prompt_file):
            yield f"prompt_file: there is no file {flow.prompt_file}"
        if context.env_file:
            try:
                env = read_env_file(context.env_file) | env
            except UserError as error:
                yield f"context.env_file: {error}"
        if flow.is_agent and not self._which(flow.agent, path=env.get("PATH")):
            yield f"agent: {flow.agent} is not on PATH; install it, then restart the daemon"
        if flow.interactive and not self._which("tmux"):
            yield "interactive: tmux is not on PATH; install it, or run the flow headless"
        if context.worktree and not self._which("git"):
            yield "context.worktree: git is not on PATH"
        for name in flow.notify.to or ():
            if name != DESKTOP and name not in self._config.destinations:
                yield f"notify.to: config.json has no destination named {name!r}"

    def exposure(self, real_path: str) -> Iterator[str]:
        """Whoever can write a flow file can run commands as its owner."""
        folder = real_path.rpartition("/")[0] or "/"
        try:
            if not self._can_enter(folder):
                return
            status, holder = os.stat(real_path), os.stat(folder)
        except OSError:
            return
        if _others_may(status, stat.S_IWOTH):
            yield f"another user can write {real_path}; own it, and run chmod go-w on it"
        # In a sticky folder such as /tmp, only a file's owner can replace it.
        elif _others_may(holder, stat.S_IWOTH) and not holder.st_mode & stat.S_ISVTX:
            yield f"another user can replace {real_path}; run chmod go-w on {folder}"


def _others_can_enter(folder: str) -> bool:
    parent = os.path.dirname(folder)
    is_open = _others_may(os.stat(folder), stat.S_IXOTH)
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
