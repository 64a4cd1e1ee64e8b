"""A sandbox's surroundings for the length of one step: folders, variables and the broker."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct, structs

from fsmcron.base.limits import CURSOR_BYTES
from fsmcron.flow.variables import CREDENTIAL_NAME
from fsmcron.sandbox import client
from fsmcron.sandbox.broker import Broker, Launch, Request
from fsmcron.sandbox.mount_points import placeholders, without_leftovers
from fsmcron.sandbox.outside import launch_for
from fsmcron.sandbox.places import cache_variables
from fsmcron.sandbox.policy import OUTBOX, SHELL_FOLDER, SHELL_SCRIPT, Policy, is_inside
from fsmcron.sandbox.repository import Repository, write_programs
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
            "BASH_ENV": f"{folders.shell}/functions.sh",
            "FSMCRON_CURSOR_FILE": f"{folders.outbox}/cursor",
            client.BROKER_VARIABLE: folders.outbox,
        }
        # A proxy is passed by for this machine and its network, and the sandbox has neither.
        if any(re.match(r"localhost|[\d.:\[\]]+$", host) for host in policy.hosts):
            variables |= dict.fromkeys(("NO_PROXY", "no_proxy"), "")
        self.policy = structs.replace(policy, variables=variables)
        # Pushes that are being put to a person. The command starts only if the answer is yes.
        self.asked: tuple[str, ...] = ()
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

    def forwarder(self, name: str, condition: str = "*") -> str:
        """A script that hands `name` to the broker, when its arguments match a shell pattern."""
        real = shutil.which(name, path=self._environment.get("PATH")) or os.path.expanduser(name)
        ask = shlex.join([sys.executable, "-I", "-S", client.__file__, self.folders.outbox, real])
        return (
            f'case "$*" in {condition}) exec {ask} {shlex.quote(name)} "$@";; esac\n'
            f'exec {shlex.quote(real)} "$@"\n'
        )

    @contextmanager
    def opened(self, any_clis: MountPoints, own: MountPoints | None = None) -> Iterator[None]:
        """Those find the mount points that a CLI makes for itself. Another run's may come too."""
        folders, policy, repository = self.folders, self.policy, self._repository
        common = repository.common if repository else None
        theirs = own(policy, common) if own else []
        _empty(folders)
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
                ignored += (it for it in any_clis(policy, common) if not _has_content(it))
                policy.variables.update(
                    repository.shell_variables(folders.shell, ignored, self._environment)
                )
            self._write_shell_files()
            stack.callback(_empty, folders)
            stack.callback(_copy_cursor, folders.outbox, folders.run)
            stack.enter_context(closing(Broker(folders.outbox, self._decide)))
            yield

    def _decide(self, request: Request) -> Launch | None:
        if self.launch_shell and request.argv[:2] == ["bash", "-c"]:
            return self.launch_shell(request)
        policy = structs.replace(self.policy, outside=self.policy.outside + self.asked)
        return launch_for(request, policy, self._repository, self._environment)

    def _write_shell_files(self) -> None:
        """PATH leads to a forwarder for each program. For one that is a path, a function does."""
        conditions: dict[str, list[str]] = {"git": ["*push*"]} if self._repository else {}
        for name, _, rest in (pattern.partition(" ") for pattern in self.policy.outside):
            word = re.match(r"[\w-]*", rest)
            conditions.setdefault(name, []).append(f"*{word[0] if word else ''}*")
        bodies = {name: self.forwarder(name, "|".join(its)) for name, its in conditions.items()}
        programs = {name: f"#!/bin/sh\n{body}" for name, body in bodies.items() if "/" not in name}
        write_programs(f"{self.folders.shell}/bin", programs)
        functions = "".join(
            f"function {os.path.expanduser(name)} {{ (\n{body}) }}\n"
            for name, body in bodies.items()
            if "/" in name
        )
        # Codex ends a whole command when its proxy refuses one request, such as an update check.
        direct = "" if self.policy.hosts else "unset $(compgen -e | grep -i '_proxy$')\n"
        exports = (
            f"export {name}={shlex.quote(its)}\n" for name, its in self.policy.variables.items()
        )
        Path(self.policy.variables["BASH_ENV"]).write_bytes(os.fsencode(direct + functions))
        Path(self.folders.run, SHELL_SCRIPT).write_bytes(
            os.fsencode(self._unsetting() + "".join(exports) + functions)
        )

    def _unsetting(self) -> str:
        """A shell that has read the user's start-up files may have got credentials from them."""
        withheld = self.policy.withheld
        kept = (name for name in self._environment if re.search(CREDENTIAL_NAME, name))
        others = "|".join(("CLOUDSDK_PROXY_PASSWORD", *(it for it in kept if it not in withheld)))
        names = "env | sed -n 's/^\\([A-Z0-9_]*\\)=.*/\\1/p'"
        found = f"{names} | grep -E '{CREDENTIAL_NAME}' | grep -Evx {shlex.quote(others)}"
        return f"unset {' '.join(filter(str.isidentifier, withheld))} $({found})\n"


def scratch_folder() -> TemporaryDirectory[str]:
    """Its path is short enough for a socket. It is not in /tmp, which users open to agents."""
    return TemporaryDirectory(prefix="fsmcron-", dir="/var/tmp", ignore_cleanup_errors=True)


def _has_content(path: str) -> bool:
    return bool(
        os.listdir(path) if os.path.isdir(path) else os.path.isfile(path) and os.path.getsize(path)
    )


def _empty(folders: Folders) -> None:
    for entry in Path(folders.outbox).glob("*"):
        if entry.is_symlink() or not entry.is_dir():
            entry.unlink(missing_ok=True)
        elif str(entry) != folders.shell:
            shutil.rmtree(entry, ignore_errors=True)


def _copy_cursor(source: str, target: str) -> None:
    """Never through a link, which could lead to a hidden file."""

    def plainly(path: str, flags: int) -> int:
        return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)

    with suppress(OSError), open(f"{source}/cursor", "rb", opener=plainly) as offered:
        cursor = offered.read(CURSOR_BYTES + 1)
        with open(f"{target}/cursor", "wb", opener=plainly) as file:
            file.write(cursor)
