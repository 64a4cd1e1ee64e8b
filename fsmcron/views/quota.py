"""The latest reading of each subscription's use. It is as old as the last run that had one."""

from typing import Any

from fsmcron.core.quota import use_of
from fsmcron.core.state import State
from fsmcron.views.terminal import print_wrapped, relative


def print_quotas(state: State, now: float) -> None:
    """With each account that is held, which no flow shows while its fallback does the work."""
    for key, held in sorted(state.accounts.items()):
        if held.state != "ok":
            resets_at = held.until if held.state == "limited" else None
            until = f" until {state.zone.iso(resets_at)}" if resets_at else ""
            print()
            print_wrapped(f"{key} is {held.state.replace('_', ' ')}{until}: {held.detail}")
    for account, reading in sorted(state.quotas.items()):
        uses = [
            f"{use_of(window)} (resets {relative(window.resets_at, now)})"
            for window in reading.windows
            if window.resets_at > now
        ]
        if uses:
            age = relative(min(reading.read_at, now - 1), now)
            print()
            print_wrapped(f"Quota of {account}, as read {age}: {', and '.join(uses)}.")


def quota_rows(state: State, now: float) -> list[dict[str, Any]]:
    return [
        {
            "account": account,
            "window_minutes": window.minutes,
            "used_percent": window.percent,
            "resets_at": state.zone.iso(window.resets_at),
            "read_at": state.zone.iso(reading.read_at),
            "age_seconds": max(round(now - reading.read_at), 0),
        }
        for account, reading in sorted(state.quotas.items())
        for window in reading.windows
        if window.resets_at > now
    ]
