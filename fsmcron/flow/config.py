"""The settings in config.json, which apply to all flows."""

from msgspec import field, structs

from fsmcron.flow.spec import Command, Count, Dollars, Notify, Off, Strict, Text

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
    daily_budget_usd: Dollars | Off | None = None
    pass_env: tuple[str, ...] = ()
    notify: Notify = Notify()
    destinations: dict[str, str | Hook] = {}
    heartbeat_url: Text | None = None
    retention: Retention = Retention()

    def without_secrets(self) -> "Config":
        """What the log may hold: an address is often a credential, so only names are kept."""
        names = dict.fromkeys(self.destinations, "")
        return structs.replace(self, destinations=names, heartbeat_url=None)
