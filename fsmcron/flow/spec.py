"""A flow, as users write it. Docstrings here become the descriptions in the JSON Schema."""

from typing import Annotated, Literal

from msgspec import Meta, field

from fsmcron.base.fields import Command, Count, Dollars, Off, Seconds, Strict, Text
from fsmcron.schedule.spec import Schedule

DEFAULT_AGENT = "claude"
ID_PATTERN = "^[A-Za-z0-9_][A-Za-z0-9_-]{0,99}$"

Tier = Literal["readonly", "standard", "elevated"]
AlertKind = Literal[
    "failure",
    "breaker",
    "held",
    "waiting",
    "near_timeout",
    "gate_errors",
    "login",
    "budget",
    "broken",
    "rights",
    "missed",
    "recovery",
    "answer",
    "success",
]

TIERS: tuple[Tier, ...] = ("readonly", "standard", "elevated")


class On(Strict, frozen=True):
    """An event that fires the flow: one of after, files and stream."""

    after: str | None = None
    outcome: Literal["succeeded", "failed", "killed", "lost", "any"] | None = None
    files: list[Text] | None = None
    stream: Command | None = None


class Gate(Strict, frozen=True):
    """A cheap command that decides whether a slot is worth a run."""

    command: Command
    skip_when: str | None = None
    timeout_seconds: Seconds | Off = 60.0


class Check(Strict, frozen=True):
    """A command that must pass. It is confined as its agent is, unless it is `outside`."""

    command: Command
    timeout_seconds: Seconds | Off = 600.0
    network: bool = False
    outside: bool = False


class Sandbox(Strict, frozen=True):
    """What the shell may do beyond its own project: hosts, paths and unconfined commands."""

    network: tuple[Text, ...] = ()
    write: tuple[Text, ...] = ()
    read: tuple[Text, ...] = ()
    outside: tuple[Text, ...] = ()


class Safety(Strict, frozen=True):
    """What a run may do, and for how long. false switches a limit off."""

    tier: Tier = "readonly"
    allowed_tools: tuple[Text, ...] = ()
    timeout_seconds: Seconds | Off | None = None
    wait_seconds: Seconds | Off = 1800.0
    max_turns: Count | Off | None = None
    max_cost_usd: Dollars | Off | None = None
    daily_budget_usd: Dollars | Off | None = None
    max_failures: Count | Off = 5
    retries: Annotated[int, Meta(ge=0, le=10**9)] | Off = 0
    lock: Text | None = None
    sandbox: bool | Sandbox = True
    denied_tools: tuple[Text, ...] = ()

    @property
    def grants(self) -> Sandbox:
        return self.sandbox if isinstance(self.sandbox, Sandbox) else Sandbox()


class Worktree(Strict, frozen=True):
    """Where each run's git worktree starts."""

    base: Text | None = None


class Context(Strict, frozen=True):
    """Where a run happens, and with what."""

    working_directory: Text | None = None
    model: Text | None = None
    env: dict[str, str] = {}
    env_file: Text | None = None
    pass_env: tuple[str, ...] = ()
    worktree: bool | Worktree = False
    resume: bool = False
    effort: Text | None = None


class Notify(Strict, frozen=True):
    """Which alerts go where. What is left out comes from config.json."""

    on: tuple[AlertKind, ...] | None = None
    to: tuple[str, ...] | None = None
    body: Literal["summary", "answer"] | None = None


class Flow(Strict, frozen=True):
    """A prompt or a command, with when and how to run it."""

    schema: str | None = field(default=None, name="$schema")
    id: Annotated[str, Meta(pattern=ID_PATTERN)] | None = None
    name: str | None = None
    prompt: Text | None = None
    prompt_file: Text | None = None
    command: Command | None = None
    agent: str = DEFAULT_AGENT
    interactive: bool = False
    schedule: Schedule | None = None
    on: tuple[On, ...] = ()
    preflight: Gate | tuple[Gate, ...] = ()
    verify: Command | Check | None = None
    failure_patterns: tuple[str, ...] | None = None
    safety: Safety = Safety()
    context: Context = field(default=Context())
    notify: Notify = Notify()

    @property
    def is_agent(self) -> bool:
        return self.command is None

    @property
    def is_sandboxed(self) -> bool:
        return self.is_agent and self.safety.tier == "standard" and self.safety.sandbox is not False

    @property
    def checks(self) -> tuple[Check, ...]:
        if self.verify is None:
            return ()
        return (self.verify if isinstance(self.verify, Check) else Check(self.verify),)

    def confines(self, check: Check) -> bool:
        return self.is_sandboxed and not check.outside

    @property
    def commands(self) -> list[Command]:
        """Each one that fsmcron starts for it."""
        own = (self.command, *(on.stream for on in self.on))
        steps: tuple[Gate | Check, ...] = (*self.gates, *self.checks)
        return [*filter(None, own), *(each.command for each in steps)]

    @property
    def gates(self) -> tuple[Gate, ...]:
        return (self.preflight,) if isinstance(self.preflight, Gate) else self.preflight

    @property
    def timeout_seconds(self) -> float | None:
        chosen = self.safety.timeout_seconds
        if chosen is None:
            return 3600.0 if self.is_agent else 86400.0
        return chosen or None
