"""Durations and ISO times. The log holds such text, so what any of it means must never change."""

import re
from datetime import UTC, datetime
from math import ceil

from fsmcron.base.errors import UserError
from fsmcron.schedule.zone import DAY, Zone

UNITS = {
    name: seconds
    for names, seconds in [
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", DAY),
        ("w week weeks", 7 * DAY),
    ]
    for name in names.split()
}
LONGEST_SECONDS = 100 * 366 * DAY
MONTHS = "january february march april may june july august september october november december"
WEEKDAYS = "sunday monday tuesday wednesday thursday friday saturday"
NUMBERS = "one two three four five six seven eight nine ten eleven twelve"
FIGURES = {word: number for number, word in enumerate(NUMBERS.split(), 1)} | {
    "a": 1,
    "an": 1,
    "half a": 0.5,
    "half an": 0.5,
    "fifteen": 15,
    "twenty": 20,
    "thirty": 30,
}
ONE_OF_A_UNIT = {unit: f"1 {unit}" for unit in ("second", "minute", "hour", "day", "week")} | {
    "hourly": "1h",
    "daily": "1d",
    "weekly": "1w",
}


def parse_duration(text: str) -> int:
    """Whole seconds in a duration such as `30s`, `1h30m`, `2 days`, `half an hour` or `hour`."""
    check_capital_m(text)
    return logged_duration(text)


def check_capital_m(text: str) -> None:
    """To systemd and others it is a month. After hours, as in 1H30M, it can only be minutes."""
    if (found := re.search(r"([\d.]*\d) ?M(?![A-Za-z])", text)) and not re.search(
        r"\d ?h", text[: found.start()], re.IGNORECASE
    ):
        raise UserError(
            f"{found[0]} is ambiguous; write {found[1]}m for minutes, or use days or cron"
        )


def logged_duration(text: str) -> int:
    """As `parse_duration`, for text that was accepted once, and must keep its meaning."""
    part = r" ?(\d{1,12}(?:\.\d{1,6})?) ?([a-z]+) ?"
    words = " ".join(text.lower().split())
    words = ONE_OF_A_UNIT.get(words) or re.sub(r"(?:,| and) (?=\d)", " ", in_figures(words))
    parts = re.findall(part, words)
    if not parts or re.sub(part, "", words) or any(unit not in UNITS for _, unit in parts):
        raise UserError(f"{text!r} is not a duration; write it like 30s, 5m, 2h or 7d")
    seconds = round(sum(float(amount) * UNITS[unit] for amount, unit in parts), 6)
    if not 1 <= seconds <= LONGEST_SECONDS or seconds % 1:
        raise UserError(f"{text!r} must be a whole number of seconds, from 1s to 100 years")
    return int(seconds)


def in_figures(words: str) -> str:
    """`an hour and a half` as `1.5 hour`. The words are in lower case, with single spaces."""
    spelt = r"(?<!\S)((?:half )?[a-z]+) (?=(?:second|minute|hour|day|week|month|year)s?\b|mins?\b)"
    words = re.sub(spelt, lambda found: f"{FIGURES.get(found[1], found[1])} ", words)
    return re.sub(r"(?<!\S)(\d+) ([a-z]+) and a half", r"\1.5 \2", words)


def parse_instant(text: str, zone: Zone, *, end_of_day: bool = False) -> float:
    """An ISO time. One with no offset is read in `zone`; a bare date is its start, or its end."""
    text = text.strip()
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        raise UserError(f"{text!r} is not an ISO time; write it like 2027-03-14T09:30") from None
    check_year(moment, text)
    if moment.tzinfo:
        return moment.timestamp()
    wall = int(moment.replace(tzinfo=UTC).timestamp())
    if end_of_day and len(text) <= len("2027-03-14"):
        wall += DAY - 1
    return zone.first_instant(wall) + moment.microsecond / 1e6


def typed_wall(text: str) -> int | None:
    """The local time in text that `parse_instant` accepts, or None if it has an offset."""
    moment = datetime.fromisoformat(text.strip().upper())
    return None if moment.tzinfo else ceil(moment.replace(tzinfo=UTC).timestamp())


def check_year(moment: datetime, text: str) -> None:
    if not 1970 <= moment.year <= 9000:
        raise UserError(f"{text!r} is outside the years 1970 to 9000")


def format_duration(seconds: float) -> str:
    """The two largest units, such as `2h 5m`."""
    if 0.001 <= abs(seconds) < 0.9995:
        return f"{abs(seconds) * 1000:.0f}ms"
    left = round(abs(seconds))
    parts: list[tuple[int, str]] = []
    for unit in "dhms":
        amount, left = divmod(left, UNITS[unit])
        if amount or parts:
            parts.append((amount, unit))
    return " ".join(f"{amount}{unit}" for amount, unit in parts[:2] if amount) or "0s"
