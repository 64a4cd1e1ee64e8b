"""Every time that people type on the command line. What could mean two instants is refused.

The text is a delay, or else it is taken apart into a zone, a time of day and a day. `past` settles
only what it leaves open: which 9:00, which Friday, which 15 January, and which way `2h` points.
"""

import re
from datetime import UTC, datetime, time
from typing import NamedTuple

from fsmcron.base import limits
from fsmcron.base.errors import UserError
from fsmcron.schedule.days import EXAMPLES, days_named, is_calendar_span
from fsmcron.schedule.notation import (
    MONTHS,
    check_capital_m,
    check_year,
    format_duration,
    in_figures,
    parse_duration,
    parse_instant,
)
from fsmcron.schedule.zone import ABBREVIATIONS, Zone

# Someone who types 14:00 at 14:05 is late, and does not mean tomorrow.
JUST_PASSED_SECONDS = 3600
LARGEST_OFFSET_HOURS = 14

_ISO = (
    r"(?P<date>\d{4}-?(?:\d\d-?\d\d|w\d\d(?:-?\d)?))"
    r"(?:[t ]\d\d(?::?\d\d(?::?\d\d(?:[.,]\d+)?)?)?(?P<offset> ?(?:z|[+-][\d:]+))?)?"
)
_CLOCK = (
    r"(?:at )?(?:(?:12 )?(noon|midday|midnight)"
    r"|(\d\d?)(?=[:.]\d\d| ?[ap]\.?m)(?:[:.](\d\d))?(?::(\d\d)(?:\.\d+)?)?"
    r" ?(?:([ap])\.?m\.?)?)"
)
_OFFSET = r"(?:(?:utc|gmt) ?|(?=.\d\d(?!\d\b)))([+-])(\d\d?)(?::?(\d\d))?|utc|gmt|z"
_ZONE = rf"{_OFFSET}|[a-z]+/[a-z][\w/+-]*|cst|ist|{'|'.join(ABBREVIATIONS)}"
_RANGE = r"\d\d?(?:(?::\d\d)+(?: ?[ap]m)?| ?[ap]m)-\d\d?(?::\d\d)?(?!\d)"
_SPAN = (
    r"(?:in |(?:now ?)?\+ ?)(?P<ahead>.+)|(?P<later>.+) (?:from now|later)"
    r"|(?:now ?)?- ?(?P<back>.+)|(?P<ago>.+) ago|(?P<either>\d[\d.]* ?[a-z].*)"
)


class ParsedTime(NamedTuple):
    """`doubt` says why nothing can be scheduled by it, though it will do for looking things up."""

    instant: float
    doubt: str | None = None
    is_whole_day: bool = False


def user_zone() -> Zone:
    from fsmcron.schedule.tzdb import load_zone, machine_zone_name

    return load_zone(machine_zone_name())


def parse_time(text: str, now: float, zone: Zone, *, past: bool = False) -> float:
    """Any instant. A day is its start, and a time that clocks skip or repeat is read as by cron."""
    return _read(text, now, zone, past).instant


def parse_when(text: str, now: float, zone: Zone, *, needs_clock: bool = False) -> float:
    """An instant to schedule by, so a coming one. A day is its start, unless it `needs_clock`."""
    instant, doubt, is_whole_day = _read(text, now, zone, past=False)
    if doubt:
        raise UserError(doubt)
    if is_whole_day and needs_clock:
        raise UserError(f"{text.strip()!r} is a whole day; add a time, such as 9:00 or 5pm")
    if instant == now:
        raise UserError('now is already past; write "in 1s"')
    if instant < now:
        ago = format_duration(now - instant)
        raise UserError(f"{zone.iso(instant)} has already passed, {ago} ago; name a later day")
    return instant


def _read(text: str, now: float, zone: Zone, past: bool) -> ParsedTime:
    if len(text) > limits.TIME_CHARS:
        raise UserError(f"a time is limited to {limits.TIME_CHARS} characters; {EXAMPLES}")
    words = " ".join(text.lower().split())
    if iso := re.fullmatch(_ISO, words):
        return _iso(iso, zone)
    check_capital_m(text)
    if not re.search(r"\dt\d", words) and (found := re.search(_RANGE, words)):
        raise UserError(
            f"{found[0]!r} is ambiguous: it could be a range; give one time, "
            "or put a space before an offset from UTC"
        )
    words = in_figures(" ".join(words.replace(",", " ").split()))
    if not words:
        raise UserError(f"the time is empty; {EXAMPLES}")
    if words == "now":
        return ParsedTime(now)
    if re.fullmatch(r"@\d{1,11}", words):
        return ParsedTime(int(words[1:]))
    # 2027-03-14t9:30z has three parts, with nothing between them.
    spaced = re.sub(r"(?<=\d)t(?=\d)|(?:(?<=:\d\d)|(?<=[ap]m))(?=[+-]\d|z$|utc|gmt)", " ", words)
    named_zone, rest = _take(_ZONE, spaced)
    clock, day = _take(_CLOCK, rest)
    if not clock and (parsed := _delay(words, now, zone, past)):
        return parsed
    day = " ".join(word for word in day.split() if word not in ("on", "the", "of"))
    if not clock and (not day or (named_zone and named_zone[0][0] in "+-")):
        raise UserError(f"{words!r} is not a time; {EXAMPLES}")
    if named_zone:
        zone = _zone(named_zone)
    parsed = _local(day, clock, now, zone, past)
    if named_zone and named_zone[0] in ABBREVIATIONS:
        _check_season(named_zone[0], zone, parsed.instant)
    return parsed


def _take(pattern: str, words: str) -> tuple[re.Match[str] | None, str]:
    """The first whole words that match, and the others."""
    if not (found := re.search(rf"(?<!\S)(?:{pattern})(?!\S)", words)):
        return None, words
    return found, " ".join(f"{words[: found.start()]} {words[found.end() :]}".split())


def _iso(iso: re.Match[str], zone: Zone) -> ParsedTime:
    instant, is_whole_day = parse_instant(iso[0], zone), iso[0] == iso["date"]
    if iso["offset"] or is_whole_day:
        return ParsedTime(instant, is_whole_day=is_whole_day)
    return ParsedTime(instant, _doubt(datetime.fromisoformat(iso[0].upper()), zone))


def _delay(words: str, now: float, zone: Zone, past: bool) -> ParsedTime | None:
    """`2d` is 48 hours, as in any duration. `2 days` keeps the time of day when clocks change."""
    if not (span := _span(words, past)):
        return None
    length, sign = span
    if not is_calendar_span(length):
        return ParsedTime(now + sign * parse_duration(length))
    here = zone.local(now)
    [day] = days_named(length, here.date(), sign)
    return ParsedTime(_instant(datetime.combine(day, here.time()), zone) + now % 1)


def _span(words: str, past: bool) -> tuple[str, int] | None:
    """A length of time, and which way from now it points."""
    found = re.fullmatch(_SPAN, words)
    if not found or not (kind := found.lastgroup):
        return None
    if kind == "either" and any(month[:3] in words for month in MONTHS.split()):
        return None
    return found[kind], -1 if kind in ("back", "ago") or (kind == "either" and past) else 1


def _local(day: str, found: re.Match[str] | None, now: float, zone: Zone, past: bool) -> ParsedTime:
    clock = _clock(found, day) if found else time()
    sign = -1 if past else 1
    if (span := _span(day, past)) and is_calendar_span(span[0]):
        day, sign = span
    today = zone.local(now).date()
    moments = [datetime.combine(each, clock) for each in days_named(day, today, sign)]

    def fits(moment: datetime) -> bool:
        if past:
            return _instant(moment, zone) <= now
        return now - _instant(moment, zone) <= JUST_PASSED_SECONDS

    moment = next(filter(fits, moments), moments[-1])
    return ParsedTime(_instant(moment, zone), _doubt(moment, zone) if found else None, not found)


def _clock(found: re.Match[str], day: str) -> time:
    name, hours, minutes, seconds, half = found.groups()
    if name == "midnight" and day:
        raise UserError(f"midnight could start or end {day}; write 00:00 or 23:59")
    if name:
        return time(0 if name == "midnight" else 12)
    try:
        clock = time(int(hours), int(minutes or 0), int(seconds or 0))
    except ValueError:
        clock = None
    if not clock or (half and not 1 <= clock.hour <= 12):
        raise UserError(f"{found[0].strip()!r} is not a time of day")
    if half:
        clock = clock.replace(hour=clock.hour % 12 + 12 * (half == "p"))
    if day in ("tonight", "last night") and clock.hour < 12:
        other = "tomorrow" if day == "tonight" else "today"
        raise UserError(f"{day} at {clock:%H:%M} is ambiguous; add pm, or say {other}")
    return clock


def _zone(found: re.Match[str]) -> Zone:
    if not re.fullmatch(_OFFSET, found[0]):
        from fsmcron.schedule.tzdb import find_zone

        return find_zone(found[0])
    hours, minutes = int(found[2] or 0), int(found[3] or 0)
    if hours > LARGEST_OFFSET_HOURS or minutes > 59:
        raise UserError(f"{found[0]!r} is not an offset from UTC; write it like +05:30")
    seconds = (hours * 60 + minutes) * 60
    return Zone(found[0].upper(), (), (-seconds if found[1] == "-" else seconds,))


def _check_season(abbreviation: str, zone: Zone, instant: float) -> None:
    """People write EST all year. In July it could be meant to the letter, or as New York's time."""
    from fsmcron.schedule.tzdb import abbreviation_at

    actual, typed = abbreviation_at(zone.name, instant), abbreviation.upper()
    if len(typed) > len("ET") and typed != actual:
        raise UserError(
            f"{typed} is ambiguous: {zone.name} is on {actual} then; write {actual}, or an offset"
        )


def _wall(moment: datetime) -> int:
    return int(moment.replace(tzinfo=UTC, microsecond=0).timestamp())


def _instant(moment: datetime, zone: Zone) -> float:
    check_year(moment, moment.isoformat())
    return zone.first_instant(_wall(moment))


def _doubt(moment: datetime, zone: Zone) -> str | None:
    instants = zone.instants(_wall(moment))
    if not instants:
        return f"{moment} does not exist in {zone.name}: the clocks go forward over it"
    if len(instants) > 1:
        both = " or ".join(map(zone.iso, instants))
        return f"{moment} is ambiguous: it comes twice in {zone.name}; write {both}"
    return None
