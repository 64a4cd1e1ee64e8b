"""A schedule, as users write it."""

from typing import Literal

from fsmcron.base.fields import Off, Seconds, Strict


class Schedule(Strict, frozen=True, cache_hash=True):
    """When a flow is due: one of cron, every and at."""

    cron: str | None = None
    every: str | None = None
    at: str | None = None
    timezone: str | None = None
    catch_up: Literal["once", "skip"] = "once"
    catch_up_seconds: Seconds | Off = 7 * 86400.0
    jitter: bool = False
    until: str | None = None
    start: str | None = None
