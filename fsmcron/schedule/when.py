"""A time as people type it on the command line. What could mean two instants is refused."""

import re
from datetime import UTC, date, datetime, time, timedelta

from fsmcron.base.errors import UserError
from fsmcron.schedule.notation import format_duration, parse_duration, parse_instant
from fsmcron.schedule.tzdb import load_zone, machine_zone_name
from fsmcron.schedule.zone import Zone

# Someone who types 14:00 at 14:05 is late, and does not mean tomorrow.
JUST_PASSED_SECONDS = 3600
LONGEST_TEXT = 100
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
EXAMPLES = 'write it like "in 30m", 22:13, "tomorrow 9:00", "friday 5pm" or 2027-03-14T09:30'

_CLOCK = re.compile(
    r"(?<!\S)(?:at )?(?:(noon|midnight)"
    r"|(\d\d?)(?=[:.]\d\d| ?[ap]\.?m)(?:[:.](\d\d))?(?::(\d\d)(?:\.\d+)?)?"
    r" ?(?:([ap])\.?m\.?)?)(?!\S)"
)
_WITH_OFFSET = re.compile(r"\d{4}-\d\d-\d\d[t ][\d:.]+ ?(z|[+-][\d:]+)")
_DELAY = re.compile(r"(?:in |(?:now ?)?\+ ?)(.+)|(\d[\d.]* ?(?![ap]\.?m)[a-z][^:]*)")


def user_zone() -> Zone:
    return load_zone(machine_zone_name())


def parse_when(text: str, now: float, zone: Zone, *, needs_clock: bool = False) -> float:
    """An instant in the future. A day alone is its start, unless it `needs_clock`."""
    if len(text) > LONGEST_TEXT:
        raise UserError(f"a time is limited to {LONGEST_TEXT} characters; {EXAMPLES}")
    words = " ".join(text.lower().replace(",", " ").split())
    if _WITH_OFFSET.fullmatch(words):
        instant = parse_instant(words, zone)
    elif delay := _DELAY.fullmatch(words):
        instant = now + parse_duration(re.sub(r"^an? ", "1 ", delay[1] or delay[2]))
    else:
        instant = _local_time(re.sub(r"(?<=\d)t(?=\d)", " ", words), now, zone, needs_clock)
    if instant <= now:
        ago = format_duration(now - instant)
        raise UserError(f"{zone.iso(instant)} has already passed, {ago} ago; name a later day")
    return instant


def _local_time(words: str, now: float, zone: Zone, needs_clock: bool) -> float:
    found = _CLOCK.search(words)
    day = (words.replace(found[0], "") if found else words).strip().removeprefix("on ")
    if not found and not day:
        raise UserError(f"the time is empty; {EXAMPLES}")
    here = zone.local(now).replace(tzinfo=None)
    if not found:
        start = datetime.combine(_date(day, here, time()), time())
        if needs_clock:
            raise UserError(f'{day!r} is a whole day; add a time, like "{day} 9:00"')
        return zone.first_instant(_wall(start))
    if found[1] == "midnight" and day:
        raise UserError(f"midnight could start or end {day}; write 00:00 or 23:59")
    clock = _clock(found)
    if day == "tonight" and clock.hour < 12:
        raise UserError(f"{words!r} is ambiguous; add pm, or say tomorrow")
    return _one_instant(datetime.combine(_date(day, here, clock), clock), zone)


def _clock(found: re.Match[str]) -> time:
    name, hours, minutes, seconds, half = found.groups()
    if name:
        return time(12 if name == "noon" else 0)
    try:
        clock = time(int(hours), int(minutes or 0), int(seconds or 0))
    except ValueError:
        clock = None
    if not clock or (half and not 1 <= clock.hour <= 12):
        raise UserError(f"{found[0].strip()!r} is not a time of day")
    return clock.replace(hour=clock.hour % 12 + 12 * (half == "p")) if half else clock


def _date(day: str, here: datetime, clock: time) -> date:
    today = here.date()
    late = (here - datetime.combine(today, clock)).total_seconds()
    is_over = late > JUST_PASSED_SECONDS
    weekday = [n for n, name in enumerate(WEEKDAYS) if len(day) >= 3 and name.startswith(day)]
    if not day:
        return today + timedelta(days=is_over)
    if day in ("today", "tonight", "tomorrow"):
        return today + timedelta(days=day == "tomorrow")
    if weekday:
        return today + timedelta(days=(weekday[0] - today.weekday()) % 7 or 7 * is_over)
    if re.fullmatch(r"\d{4}-\d\d-\d\d", day):
        return datetime.fromtimestamp(parse_instant(f"{day}T00:00Z", load_zone("UTC")), UTC).date()
    raise UserError(_not_a_day(day))


def _not_a_day(day: str) -> str:
    if day == "now":
        return 'now is already past; write "in 1s"'
    if day.isdecimal() or re.search(r" \d\d?$", day):
        return f"{day!r} is ambiguous: a number needs a unit, minutes, am or pm; {EXAMPLES}"
    if re.fullmatch(r"\d+[/.]\d+([/.]\d+)?", day):
        return f"{day!r} is ambiguous: the day or the month may come first; write 2027-03-14"
    if day.startswith(("next ", "this ")):
        return f"{day!r} is ambiguous; give the day's name alone, or a date like 2027-03-14"
    return f"{day!r} is not a time; {EXAMPLES}"


def _wall(moment: datetime) -> int:
    return int(moment.replace(tzinfo=UTC).timestamp())


def _one_instant(moment: datetime, zone: Zone) -> float:
    instants = zone.instants(_wall(moment))
    if not instants:
        raise UserError(f"{moment} does not exist in {zone.name}: the clocks go forward over it")
    if len(instants) > 1:
        both = " or ".join(map(zone.iso, instants))
        raise UserError(f"{moment} is ambiguous: it comes twice in {zone.name}; write {both}")
    return instants[0]
