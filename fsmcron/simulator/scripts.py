"""What each simulated step does, as users write it in a scenario or a test."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from fsmcron.base.fields import TEN_YEARS, Strict
from fsmcron.core.values import Report

StepSeconds = Annotated[float, Meta(ge=0, le=TEN_YEARS)]


class StepScript(Strict, frozen=True):
    """What any other step than the run does. By default it passes at once."""

    seconds: StepSeconds = 0.0
    exit: Annotated[int, Meta(ge=0, le=255)] = 0
    output: str | None = None
    stderr: str = ""
    signal: Annotated[int, Meta(ge=1, le=64)] | None = None
    lost: bool = False
    cursor: str | None = None
    never_started: bool = False


class ListingScript(StepScript, frozen=True):
    """What one listing prints: its `output`, or these `items`, which are objects or lines."""

    items: tuple[dict[str, Any] | str | int, ...] | None = None


class PullRequestScript(StepScript, frozen=True):
    """What one look at a pull request finds. If it `has_moved`, someone else has pushed to it."""

    checks: Literal["none", "pending", "red", "green"] = "green"
    state: Literal["open", "merged", "closed"] = "open"
    has_moved: bool = False


class QuotaScript(Strict, frozen=True):
    """What an agent is told of its subscription: the `percent` used, `until` a time."""

    percent: Annotated[float, Meta(ge=0, le=100)]
    until: str
    weekly: bool = False


class RunScript(StepScript, frozen=True):
    """What one round does. By default it succeeds in a second. The last five are for agents.

    It leaves a new change unless `changes` is false. A `concern` is why that needs approval.
    """

    seconds: StepSeconds = 1.0
    changes: bool | None = None
    concern: str | None = None
    cost_usd: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    usage_limit_until: str | None = None
    quota: QuotaScript | None = None
    cause: (
        Literal["auth", "unreachable", "max_turns", "needs_person", "agent_error", "incompatible"]
        | None
    ) = None
    report: Report | None = None
