"""Five-field cron expressions, by the rules of Debian's cron.

croniter expands the fields and searches the calendar, on naive dates only. Turning a day's wall
times into instants is done here, because that is where croniter and cron disagree: a job whose
minute or hour starts with `*` follows the wall clock, and any other is *fixed-time* and fires
exactly once, at the jump if its time is skipped.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import lru_cache

from croniter import CroniterBadDateError, croniter

from fsmcron.base.errors import UserError
from fsmcron.schedule.notation import MONTHS, WEEKDAYS
from fsmcron.schedule.zone import DAY, Zone

ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
FIELDS = (
    ("minute", 0, 59, ""),
    ("hour", 0, 23, ""),
    ("day of month", 1, 31, ""),
    ("month", 1, 12, MONTHS),
    ("day of week", 0, 7, WEEKDAYS),
)
ITEM = re.compile(r"(?:\*|(\w{1,9})(?:-(\w{1,9}))?)(?:/([0-9]{1,4}))?", re.ASCII)
EPOCH = datetime(1970, 1, 1)
# A wildcard line whose only times fall in a daylight-saving gap matches days and never fires.
EMPTY_DAYS_TO_GIVE_UP = 100


class Cron:
    """A parsed expression. Get one from `parse_cron`, which shares them between flows."""

    __slots__ = ("_calendars", "_times", "fixed_time")

    def __init__(self, text: str) -> None:
        minute, hour, day, month, weekday = _split(text)
        self.fixed_time = "*" not in (minute[0], hour[0])
        self._times = _times_of_day(minute, hour)
        self._calendars = _calendars_of(day, month, weekday)
        if not self._calendars:
            raise UserError(f"{text!r} names a date that never occurs")

    def after(self, instant: float, zone: Zone) -> int | None:
        """The first slot strictly after `instant`."""
        for tried, (base, times) in enumerate(self._days(instant, zone)):
            index = bisect_right(times, instant - base)
            if index < len(times):
                return base + times[index]
            if tried > EMPTY_DAYS_TO_GIVE_UP:
                break
        return None

    def between(self, after: float, upto: float, zone: Zone) -> tuple[int, float]:
        """How many slots are in (after, upto], and the last of them. Costs one step a day."""
        count, last = 0, after
        for base, times in self._days(after, zone):
            start, end = bisect_right(times, last - base), bisect_right(times, upto - base)
            if end > start:
                count, last = count + end - start, base + times[end - 1]
            if base > upto + DAY:
                break
        return count, last

    def _days(self, instant: float, zone: Zone) -> Iterator[tuple[int, Sequence[int]]]:
        """Each matching day from `instant` on, as a base instant and its slots' offsets."""
        day = int(instant + zone.offset(instant)) // DAY
        while (found := _first_day(self._calendars, day)) is not None:
            midnight, day = found * DAY, found + 1
            offset = zone.offset(midnight - DAY)
            if offset == zone.offset(midnight + 2 * DAY):
                yield midnight - offset, self._times
            else:
                yield midnight, _times_near_change(self._times, self.fixed_time, midnight, zone)


@lru_cache(maxsize=1024)
def parse_cron(text: str) -> Cron:
    """Raises UserError, naming the field, for what cron would not run."""
    return Cron(text)


def _split(text: str) -> list[str]:
    tidy = text.strip().lower()
    if tidy.startswith("@") and tidy not in ALIASES:
        raise UserError(f"{text!r} is not a known alias ({', '.join(ALIASES)})")
    fields = ALIASES.get(tidy, tidy).split()
    if len(fields) != len(FIELDS):
        raise UserError(
            f"{text!r} has {len(fields)} fields, and needs five: "
            "minute, hour, day of month, month, day of week"
        )
    return fields


@lru_cache(maxsize=4096)
def _numeric_ranges(position: int, field: str) -> str:
    """Rewrite a field as numeric ranges, the only spelling that croniter reads as cron does."""
    title, lowest, highest, names = FIELDS[position]

    def number(word: str) -> int:
        for value, name in enumerate(names.split(), lowest):
            if word in (name, name[:3]):
                return value
        if word.isdigit() and lowest <= int(word) <= highest:
            return int(word)
        raise UserError(f"the {title} must be from {lowest} to {highest}, not {word!r}")

    items = []
    for item in field.split(","):
        match = ITEM.fullmatch(item)
        if not match or int(match[3] or 1) == 0:
            raise UserError(f"the {title} {field!r} is not a value, range, step or list")
        first = number(match[1]) if match[1] else lowest
        last = number(match[2]) if match[2] else highest if match[3] or not match[1] else first
        if names == WEEKDAYS and first > last == 0:
            last = 7
        if first > last:
            ranges = "two ranges" if match[3] else f"{first}-{highest},{lowest}-{last}"
            raise UserError(f"the {title} range {item!r} runs backwards; write {ranges}")
        items.append(str(first) if first == last else f"{first}-{last}/{int(match[3] or 1)}")
    return "*" if field == "*" else ",".join(items)


@lru_cache(maxsize=4096)
def _times_of_day(minute: str, hour: str) -> tuple[int, ...]:
    minutes, hours = _values(0, _numeric_ranges(0, minute)), _values(1, _numeric_ranges(1, hour))
    return tuple(h * 3600 + m * 60 for h in hours for m in minutes)


@lru_cache(maxsize=4096)
def _calendars_of(*fields: str) -> tuple[str, ...]:
    """A day matches if it is in any of them. Those that have no day at all are left out."""
    day, month, weekday = (_numeric_ranges(n, field) for n, field in enumerate(fields, 2))
    if "*" in (fields[0][0], fields[2][0]):
        calendars = [f"0 0 {day} {month} {weekday}"]
    else:
        calendars = [f"0 0 {day} {month} *", f"0 0 * {month} {weekday}"]
    return tuple(each for each in calendars if _next_day(each, 0) is not None)


@lru_cache(maxsize=4096)
def _values(position: int, field: str) -> Sequence[int]:
    text = " ".join(field if n == position else "*" for n in range(len(FIELDS)))
    values = croniter.expand(text)[0][position]
    return range(FIELDS[position][2] + 1) if "*" in values else sorted(map(int, values))


@lru_cache(maxsize=4096)
def _first_day(calendars: tuple[str, ...], day: int) -> int | None:
    found = (_next_day(calendar, day) for calendar in calendars)
    return min((each for each in found if each is not None), default=None)


def _next_day(calendar: str, day: int) -> int | None:
    """The first day, from `day` on, that matches. Days count from the epoch."""
    if calendar == "0 0 * * *":
        return day
    start = EPOCH + timedelta(days=day, seconds=-1)
    try:
        found: datetime = croniter(calendar, start, day_or=False).get_next(datetime)
    except CroniterBadDateError:
        return None
    return (found - EPOCH).days


@lru_cache(maxsize=64)
def _times_near_change(times: tuple[int, ...], fixed: bool, midnight: int, zone: Zone) -> list[int]:
    if fixed:
        instants = {zone.first_instant(midnight + time) for time in times}
    else:
        instants = {each for time in times for each in zone.instants(midnight + time)}
    return sorted(instant - midnight for instant in instants)
