"""The settings in config.json, which apply to all flows."""

from msgspec import field, structs

from fsmcron.base.fields import Command, Count, Dollars, Off, Percent, Seconds, Strict, Text
from fsmcron.flow.spec import Notify

DESKTOP = "desktop"


class Hook(Strict, frozen=True):
    """A destination that runs a command, with the alert as JSON on its standard input."""

    command: Command


class Retention(Strict, frozen=True):
    """How much run output is kept. The event log is never pruned."""

    days: Count | Off = 30
    total_mb: Count | Off = 1024
    run_mb: Count | Off = 16


class Config(Strict, frozen=True):
    """Settings for all flows. false switches a limit off."""

    schema: str | None = field(default=None, name="$schema")
    health_check: Command | None = None
    max_concurrent_agents: Count | Off = 4
    daily_budget_usd: Dollars | Off | None = 100.0
    pass_env: tuple[str, ...] = ()
    notify: Notify = Notify()
    destinations: dict[str, str | Hook] = {}
    heartbeat_url: Text | None = None
    heartbeat_seconds: Seconds = 60.0
    retention: Retention = Retention()
    quota_percent: Percent | Off = False

    def __post_init__(self) -> None:
        """A slip here would lose alerts in silence. No message repeats an address."""
        for name in self.notify.to or ():
            if name != DESKTOP and name not in self.destinations:
                raise ValueError(f"notify.to: there is no destination named {name!r}")
        for name, address in self.destinations.items():
            if isinstance(address, str) and address and "://" not in address:
                raise ValueError(f'destinations.{name}: give a URL, or {{"command": ...}}')
        url = self.heartbeat_url
        if url and not url.strip().lower().startswith(("http://", "https://")):
            raise ValueError("heartbeat_url: it must start with https:// or http://")

    def without_secrets(self) -> "Config":
        """What the log may hold: an address is often a credential, so only names are kept."""
        names = dict.fromkeys(self.destinations, "")
        return structs.replace(self, destinations=names, heartbeat_url=None)
