"""The reserve: flows leave part of a subscription's allowance for the person's own work."""

from collections.abc import Iterable

from fsmcron.core.values import Window
from fsmcron.flow.config import Config
from fsmcron.flow.spec import Flow
from fsmcron.schedule.notation import format_duration

# The reason for a hold, and the cause of an attempt that the reserve has cut short.
QUOTA = "quota"
FIVE_HOURS, WEEK = 300, 7 * 24 * 60


def limit_of(spec: Flow | None, config: Config) -> float | None:
    """`spec` is the flow as it is now, so that an edit frees a run that has begun."""
    own = spec.safety.quota_percent if spec else None
    return (config.quota_percent if own is None else own) or None


def full_window(windows: Iterable[Window], limit: float | None, now: float) -> Window | None:
    """Of those that have reached the limit, the last to reset."""
    full = (it for it in windows if limit and it.percent >= limit and it.resets_at > now)
    return max(full, key=lambda window: window.resets_at, default=None)


def use_of(window: Window) -> str:
    names = {FIVE_HOURS: "five-hour", WEEK: "weekly"}
    name = names.get(window.minutes) or format_duration(window.minutes * 60)
    return f"{name} use is {window.percent:g}%"


def why_held(window: Window, limit: float | None) -> str:
    return f"{use_of(window)}, and quota_percent is {limit:g}"
