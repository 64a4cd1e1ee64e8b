"""The daemon as a systemd user unit or a launchd agent.

Both restart it when it fails and not when it is asked to stop, and both leave its runs alone.
"""

import html
import os
import plistlib
import pwd
import re
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from zlib import crc32

from fsmcron.agents.vendor import vendors
from fsmcron.base.children import module_command
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home

# None is a secret: a service's definition is no place for one.
CARRIED = ("PATH", "LANG", "LC_ALL", "TZ")
MANAGER_SECONDS = 120

UNIT = """\
[Unit]
Description=fsmcron, cron for AI agents
StartLimitIntervalSec=0

[Service]
ExecStart={command}
{environment}
WorkingDirectory=/
Restart=on-failure
RestartSec=5
# Live runs and their tmux server outlive the daemon, and one that runs out of memory dies alone.
KillMode=process
OOMPolicy=continue

[Install]
WantedBy=default.target
"""


def daemon_command(home: Home) -> list[str]:
    return module_command("fsmcron", "daemon", "--home", home.path, "--background")


class Service(ABC):
    """Each home has its own. The methods that call the manager raise UserError if it refuses."""

    manager: str
    name: str
    path: str

    def __init__(self, home: Home) -> None:
        self._home = home
        real = os.path.realpath(home.path)
        is_usual = real == os.path.realpath(Home("~/.fsmcron").path)
        self._stem = "fsmcron" if is_usual else f"fsmcron-{crc32(os.fsencode(real)):08x}"

    @property
    def is_installed(self) -> bool:
        return os.path.exists(self.path)

    def runs_this_python(self) -> bool:
        """If not, a restart would bring back another installation of fsmcron, or nothing."""
        with open(self.path, "rb") as file:
            return self._program_as_written() in file.read()

    def definition(self, environment: Mapping[str, str]) -> bytes:
        names = [*CARRIED, *(name for each in vendors() for name in each.folder_variables)]
        return self._render({name: environment[name] for name in names if name in environment})

    def advice(self) -> str | None:
        """What is left for a person to do."""
        return None

    @abstractmethod
    def _render(self, variables: dict[str, str]) -> bytes: ...
    @abstractmethod
    def _program_as_written(self) -> bytes: ...
    @abstractmethod
    def enable(self) -> None: ...
    @abstractmethod
    def disable(self) -> None: ...
    @abstractmethod
    def start(self) -> None: ...
    @abstractmethod
    def stop(self) -> None: ...
    @abstractmethod
    def is_active(self) -> bool: ...


class Systemd(Service):
    manager = "systemd"

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        self.name = f"{self._stem}.service"
        self.path = f"{config}/systemd/user/{self.name}"

    def _render(self, variables: dict[str, str]) -> bytes:
        program, *arguments = daemon_command(self._home)
        words = [program, *(word.replace("$", "$$") for word in arguments)]
        lines = (f"Environment={_quote(f'{name}={value}')}" for name, value in variables.items())
        unit = UNIT.format(command=" ".join(map(_quote, words)), environment="\n".join(lines))
        return os.fsencode(unit)

    def _program_as_written(self) -> bytes:
        return os.fsencode(f"ExecStart={_quote(sys.executable)} ")

    def enable(self) -> None:
        _call("systemctl", "--user", "daemon-reload")
        _call("systemctl", "--user", "enable", self.name)

    def disable(self) -> None:
        _call("systemctl", "--user", "disable", self.name)

    def start(self) -> None:
        _call("systemctl", "--user", "start", self.name)

    def stop(self) -> None:
        _call("systemctl", "--user", "stop", self.name)

    def is_active(self) -> bool:
        return _ask("systemctl", "--user", "is-active", self.name) is not None

    def advice(self) -> str | None:
        try:
            user = pwd.getpwuid(os.getuid()).pw_name
        except KeyError:
            return None  # loginctl can do nothing for a user who has no name
        if os.path.exists(f"/var/lib/systemd/linger/{user}"):
            return None
        return "To start at boot and outlast your logout, run: loginctl enable-linger"


class Launchd(Service):
    manager = "launchd"

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self.name = f"local.{self._stem}"
        self.path = os.path.expanduser(f"~/Library/LaunchAgents/{self.name}.plist")
        self._domain = f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{self.name}"

    def _render(self, variables: dict[str, str]) -> bytes:
        return plistlib.dumps(
            {
                "Label": self.name,
                "ProgramArguments": daemon_command(self._home),
                "EnvironmentVariables": variables,
                "RunAtLoad": True,
                "KeepAlive": {"SuccessfulExit": False},
                "AbandonProcessGroup": True,
                "ProcessType": "Interactive",  # or its runs' CPU and disk would be throttled
            }
        )

    def _program_as_written(self) -> bytes:
        return os.fsencode(f"<string>{html.escape(sys.executable, quote=False)}</string>")

    def enable(self) -> None:
        _call("launchctl", "enable", self._target)

    def disable(self) -> None:
        """Nothing loads an agent whose file is gone."""

    def start(self) -> None:
        if _ask("launchctl", "print", self._target) is None:
            _call("launchctl", "bootstrap", self._domain, self.path)
        else:
            _call("launchctl", "kickstart", self._target)

    def stop(self) -> None:
        if _ask("launchctl", "print", self._target) is not None:
            _call("launchctl", "bootout", self._target)

    def is_active(self) -> bool:
        return "state = running" in (_ask("launchctl", "print", self._target) or "")


MANAGERS: dict[str, type[Systemd] | type[Launchd]] = {"systemd": Systemd, "launchd": Launchd}


def installed_service(home: Home) -> Service | None:
    services = (kind(home) for kind in MANAGERS.values())
    return next((service for service in services if service.is_installed), None)


def _quote(word: str) -> str:
    """One word of a unit file, in which % starts a specifier."""
    escaped = re.sub(r'["\\\x00-\x1f]', lambda found: f"\\x{ord(found[0]):02x}", word)
    escaped = escaped.replace("%", "%%")
    return escaped if re.fullmatch(r"[\w/.-]+", word, re.ASCII) else f'"{escaped}"'


def _call(*argv: str) -> str:
    try:
        done = subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=MANAGER_SECONDS,
        )
    except FileNotFoundError:
        raise UserError(f"{argv[0]} is not on PATH") from None
    except subprocess.TimeoutExpired:
        raise UserError(f"{' '.join(argv)} did not finish in {MANAGER_SECONDS} s") from None
    if done.returncode:
        raise UserError(f"{' '.join(argv)}: {done.stderr.strip() or 'it failed'}")
    return done.stdout


def _ask(*argv: str) -> str | None:
    try:
        return _call(*argv)
    except UserError:
        return None
