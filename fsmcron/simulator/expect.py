"""Expectations about history rows, and a precise difference when one does not hold."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from fsmcron.base.fields import Strict
from fsmcron.core.values import Outcome
from fsmcron.schedule.notation import parse_instant
from fsmcron.schedule.zone import Zone
from fsmcron.views.history import Row

TIMES = ("due", "started", "ended")
KINDS_SHOWN = 8


class Expectation(Strict, frozen=True):
    """The `count` of rows that match all the fields given, or of the `slots` that they stand for.

    With neither, at least one row must match.
    """

    flow: str | UnsetType = UNSET
    outcome: Literal[Outcome, "held", "running"] | UnsetType = UNSET
    reason: str | UnsetType | None = UNSET
    trigger: str | UnsetType = UNSET
    run: str | UnsetType | None = UNSET
    due: str | UnsetType = UNSET
    started: str | UnsetType | None = UNSET
    ended: str | UnsetType | None = UNSET
    detail: str | UnsetType | None = UNSET
    exit_code: int | UnsetType | None = UNSET
    cost_usd: float | UnsetType | None = UNSET
    attempts: int | UnsetType = UNSET
    item: str | UnsetType | None = UNSET
    rounds: int | UnsetType = UNSET
    count: Annotated[int, Meta(ge=0)] | UnsetType = UNSET
    slots: Annotated[int, Meta(ge=0)] | UnsetType = UNSET


def difference(expected: Expectation, rows: Sequence[Row], zone: Zone) -> str | None:
    """What was expected and what was found instead, or None if the expectation holds."""
    fields = msgspec.to_builtins(expected)
    count, slots = fields.pop("count", None), fields.pop("slots", None)
    matching = rows
    for name, value in fields.items():
        if name in TIMES and value is not None:
            second = int(parse_instant(value, zone))
            matching = [row for row in matching if int(getattr(row, name) or -1) == second]
        else:
            matching = [row for row in matching if getattr(row, name) == value]
    found, found_slots = len(matching), sum(row.count for row in matching)
    if slots not in (None, found_slots):
        number, found = f"{slots} slots", found_slots
    elif count not in (None, found):
        number = str(count)
    elif not found and count is None and slots is None:
        number = "at least 1"
    else:
        return None
    wanted = ", ".join(f"{name} {value}" for name, value in fields.items()) or "any fields"
    near = [row for row in rows if expected.flow in (UNSET, row.flow)]
    shown = dict.fromkeys(["flow", "outcome", "reason", *fields])
    lines = [f"expected {number} with {wanted}; found {found}", *_tally(near, list(shown), zone)]
    return "\n  ".join(lines)


def _tally(rows: Sequence[Row], names: list[str], zone: Zone) -> list[str]:
    """The rows that there are, grouped by the fields that the expectation is about."""
    counts: Counter[str] = Counter()
    first: dict[str, float] = {}
    for row in rows:
        values = ((name, getattr(row, name)) for name in names)
        kind = ", ".join(
            f"{name} {zone.iso(value) if name in TIMES else value}"
            for name, value in values
            if value is not None
        )
        counts[kind] += 1
        first.setdefault(kind, row.due)
    lines = [
        f"there are {count} with {kind} (first due {zone.iso(first[kind])})"
        for kind, count in counts.most_common(KINDS_SHOWN)
    ]
    more = [f"and {len(counts) - KINDS_SHOWN} other kinds"] if len(counts) > KINDS_SHOWN else []
    return lines + more or ["no slot came at all"]
