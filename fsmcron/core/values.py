"""The small records that inputs, events and state have in common. Times are epoch seconds."""

from typing import Literal

from msgspec import Struct

Outcome = Literal["succeeded", "failed", "killed", "lost", "skipped", "missed"]
StepKind = Literal["gate", "run", "verify"]
Activity = Literal["starting", "working", "waiting", "finished", "failed"]

RUN_OUTCOMES = ("succeeded", "failed", "killed", "lost")
ACCOUNT_REASONS = ("usage_limit", "auth", "unreachable")


def snake_case(name: str) -> str:
    """The `type` that the log gives an input or an event, from the name of its class."""
    return "".join(f"_{c.lower()}" if c.isupper() else c for c in name)[1:]


class Value(Struct, omit_defaults=True, frozen=True, gc=False):
    """Immutable, and written to the log without its defaults."""


class Caller(Value, frozen=True):
    """Who asked. `flow` and `run` are set inside a run; an agent has limited rights."""

    name: str
    flow: str | None = None
    run: str | None = None
    agent: bool = False

    def __str__(self) -> str:
        return f"run {self.run} of {self.flow}" if self.run else self.name


class Signal(Value, frozen=True):
    """One event that fires a flow. Its payload is `text`, or `file` under the home's payloads/."""

    kind: str
    text: str | None = None
    file: str | None = None


class Session(Value, frozen=True):
    """A process, named so that a stranger with the same pid does not pass for it."""

    pid: int
    born: str


class Job(Value, frozen=True):
    """What sets a flow made by `at` or over MCP apart from one in a file."""

    by: Caller
    expires: float
    payer: str | None = None
    conversation: str | None = None
    session: Session | None = None


class Wakeup(Value, frozen=True):
    """The next fire of a self-paced loop."""

    at: float
    reason: str = ""
    prompt: str | None = None


class Report(Value, frozen=True):
    """What an adapter learned from an agent's own output, in words common to all vendors."""

    finished: bool = False
    answer: str = ""
    cause: str | None = None
    detail: str = ""
    resets_at: float | None = None
    denied: str | None = None
    warnings: tuple[str, ...] = ()
    cost_usd: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    turns: int = 0
    tool_calls: int = 0
    conversation: str | None = None
    model: str | None = None
    cli_version: str | None = None


class Progress(Value, frozen=True):
    """How a live run is doing. `answered` is true once the model has replied."""

    activity: Activity = "starting"
    detail: str = ""
    attached: bool = False
    near_timeout: bool = False
    answered: bool = False


class Verdict(Value, frozen=True):
    """How a slot, or one attempt at it, came out. `rule` is the verdict rule that decided."""

    outcome: Outcome
    reason: str | None = None
    detail: str | None = None
    rule: int | None = None
    evidence: str | None = None
    exit_code: int | None = None
    report: Report | None = None


class Alert(Value, frozen=True):
    """A message for a person. With `with_answer`, its body is the run's answer."""

    id: int
    kind: str
    title: str
    text: str
    to: tuple[str, ...]
    flow: str | None = None
    run: str | None = None
    with_answer: bool = False
