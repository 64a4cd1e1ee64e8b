"""A sandbox's surroundings for the length of one step: folders, variables and the broker."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct, structs

from fsmcron.base.limits import CURSOR_BYTES
from fsmcron.base.regular import regular
from fsmcron.sandbox import client
from fsmcron.sandbox.broker import Broker, Launch, Request
from fsmcron.sandbox.mount_points import placeholders, without_leftovers
from fsmcron.sandbox.outside import launch_for
from fsmcron.sandbox.places import cache_variables
from fsmcron.sandbox.policy import OUTBOX, SHELL_FOLDER, Policy, is_inside
from fsmcron.sandbox.repository import Repository
from fsmcron.sandbox.shell_files import BASH_SCRIPT, write_shell_files
from fsmcron.sandbox.wrapper import wrapped

MountPoints = Callable[[Policy, str | None], list[str]]


class Folders(Struct, frozen=True):
    run: str
    scratch: str
    cache: str

    @property
    def outbox(self) -> str:
        return f"{self.run}/{OUTBOX}"

    @property
    def shell(self) -> str:
        return f"{self.run}/{SHELL_FOLDER}"


class Sandbox:
    """A policy that has been given its variables. It is in force only while it is `opened`."""

    def __init__(
        self,
        policy: Policy,
        repository: Repository | None,
        folders: Folders,
        environment: Mapping[str, str],
    ) -> None:
        self.folders, self._repository, self._environment = folders, repository, environment
        variables = {
            **cache_variables(folders.cache, environment, has_network=bool(policy.hosts)),
            "TMPDIR": folders.scratch,
            "PATH": f"{folders.shell}/bin{os.pathsep}{environment.get('PATH', os.defpath)}",
            "BASH_ENV": f"{folders.run}/{BASH_SCRIPT}",
            "FSMCRON_CURSOR_FILE": f"{folders.outbox}/cursor",
            client.BROKER_VARIABLE: folders.outbox,
        }
        # A proxy is passed by for this machine and its network, and the sandbox has neither.
        if any(re.match(r"localhost|[\d.:\[\]]+$", host) for host in policy.hosts):
            variables |= dict.fromkeys(("NO_PROXY", "no_proxy"), "")
        self.policy = structs.replace(policy, variables=variables)
        # Pushes that are being put to a person. The command starts only if the answer is yes.
        self.asked: tuple[str, ...] = ()
        # Where the CLI's own sandbox mounts, once this is opened.
        self.own_mount_points: list[str] = []
        # For a CLI that has no sandbox of its own, and so hands `bash -c` to the broker.
        self.launch_shell: Callable[[Request], Launch] | None = None

    def launch(self, argv: Sequence[str], directory: str) -> Launch:
        """The command, under the wrapper."""
        kept = {k: v for k, v in self._environment.items() if k not in self.policy.withheld}
        inner = kept | self.policy.variables
        # Set on the inside, since the wrapper itself is not confined.
        variables = [f"{name}={value}" for name, value in self.policy.variables.items()]
        command = wrapped(self.policy, ["/usr/bin/env", *variables, *argv], inner)
        return Launch(command, directory, kept)

    @contextmanager
    def opened(
        self, of_all_clis: MountPoints, of_this_cli: MountPoints | None = None
    ) -> Iterator[None]:
        """Both list mount points that CLIs make themselves. Git must ignore all CLIs' ones."""
        folders, policy, repository = self.folders, self.policy, self._repository
        common = repository.common if repository else None
        theirs = self.own_mount_points = of_this_cli(policy, common) if of_this_cli else []
        _empty_outbox(folders)
        for folder in (folders.outbox, folders.shell, folders.cache):
            os.makedirs(folder, 0o700, exist_ok=True)
        _copy_cursor(folders.run, folders.outbox)
        with ExitStack() as stack:
            near = [path for path in theirs if is_inside(path, policy.directory)]
            stack.enter_context(without_leftovers(policy.directory, near))
            if common and (far := [path for path in theirs if path not in near]):
                stack.enter_context(without_leftovers(f"{common}/objects", far))
            stack.enter_context(placeholders(set(policy.protected) - set(theirs)))
            if repository:
                ignored = [*policy.having("none"), *policy.protected]
                ignored += (it for it in of_all_clis(policy, common) if not _has_content(it))
                policy.variables.update(
                    repository.shell_variables(folders.shell, ignored, self._environment)
                )
            write_shell_files(policy, folders.run, self._environment, has_git=bool(repository))
            stack.callback(_empty_outbox, folders)
            stack.callback(_copy_cursor, folders.outbox, folders.run)
            stack.enter_context(closing(Broker(folders.outbox, self._decide)))
            yield

    def _decide(self, request: Request) -> Launch | None:
        if self.launch_shell and request.argv[:2] == ["bash", "-c"]:
            return self.launch_shell(request)
        policy = structs.replace(self.policy, outside=self.policy.outside + self.asked)
        return launch_for(request, policy, self._repository, self._environment)


def scratch_folder() -> TemporaryDirectory[str]:
    """Its path is short enough for a socket. It is not in /tmp, which users open to agents."""
    return TemporaryDirectory(prefix="fsmcron-", dir="/var/tmp", ignore_cleanup_errors=True)


def _has_content(path: str) -> bool:
    with suppress(OSError):
        return bool(os.listdir(path) if os.path.isdir(path) else os.path.getsize(path))
    return False


def _empty_outbox(folders: Folders) -> None:
    for entry in Path(folders.outbox).glob("*"):
        if entry.is_symlink() or not entry.is_dir():
            entry.unlink(missing_ok=True)
        elif str(entry) != folders.shell:
            shutil.rmtree(entry, ignore_errors=True)


def _copy_cursor(source: str, target: str) -> None:
    """Never through a link, which could lead to a hidden file."""

    def without_links(path: str, flags: int) -> int:
        return regular(path, flags | os.O_NOFOLLOW)

    with suppress(OSError), open(f"{source}/cursor", "rb", opener=without_links) as offered:
        cursor = offered.read(CURSOR_BYTES + 1)
        with open(f"{target}/cursor", "wb", opener=without_links) as file:
            file.write(cursor)
