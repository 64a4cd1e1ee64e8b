"""The day in a time that someone typed. Days are counted on the calendar, and never in seconds."""

import re
from contextlib import suppress
from datetime import date, timedelta

from fsmcron.base.errors import UserError
from fsmcron.schedule.notation import MONTHS, WEEKDAYS

EXAMPLES = 'write it like "in 30m", 22:13, "tomorrow 9:00", "friday 5pm" or "Jan 15 9am UTC"'
FROM_TODAY = {
    "day before yesterday": -2,
    "yesterday": -1,
    "last night": -1,
    "today": 0,
    "tonight": 0,
    "tomorrow": 1,
    "day after tomorrow": 2,
}
LONGEST_YEARS_BETWEEN_LEAP_DAYS = 8
# Someone who types Jan 15 on 16 January has made a slip, and does not mean next year.
JUST_PASSED_DAYS = 30

_CALENDAR_SPAN = r"(\d{1,4}) ?(day|week|month|year)s?"


def is_calendar_span(words: str) -> bool:
    return bool(re.fullmatch(_CALENDAR_SPAN, words))


def days_named(words: str, today: date, sign: int) -> list[date]:
    """The dates that `words` can mean, nearest first, going forward or back as `sign` says."""
    if not words:
        return [today + timedelta(days * sign) for days in ((-1, 0, 1) if sign > 0 else (0, 1))]
    if words in FROM_TODAY:
        return [today + timedelta(FROM_TODAY[words])]
    if span := re.fullmatch(_CALENDAR_SPAN, words):
        return [_moved(today, int(span[1]) * sign, span[2])]
    first, _, rest = words.partition(" ")
    if first == "last" and (weekday := _number(rest, WEEKDAYS)):
        return _weekdays(weekday, today - timedelta(1), -1)[:1]
    if weekday := _number(words.removeprefix("this "), WEEKDAYS):
        return _weekdays(weekday, today, sign)
    if weekday := _number(first, WEEKDAYS):
        dates = _dates(rest, today, sign)
        if dates[0].isoweekday() % 7 + 1 != weekday:
            raise UserError(f"{dates[0]} is a {dates[0]:%A}, and not a {first.title()}")
        return dates[:1]
    return _dates(words, today, sign)


def _number(word: str, names: str) -> int | None:
    """Which of `names`, from 1, begins with `word`."""
    start = word.removesuffix(".")
    found = (n for n, name in enumerate(names.split(), 1) if name.startswith(start))
    return next(found, None) if len(start) >= 3 else None


def _weekdays(weekday: int, today: date, sign: int) -> list[date]:
    days = (weekday - 1 - today.isoweekday()) * sign % 7
    return [today + timedelta(each * sign) for each in (days, days + 7)]


def _moved(today: date, amount: int, unit: str) -> date:
    if unit in ("day", "week"):
        return today + timedelta(amount * (7 if unit == "week" else 1))
    years, month = divmod(today.month - 1 + amount * (12 if unit == "year" else 1), 12)
    return _date(today.year + years, month + 1, today.day)


def _dates(words: str, today: date, sign: int) -> list[date]:
    year, month, day = _year_month_day(words)
    if year is not None:
        return [_date(year, month, day)]
    found = []
    for years in range(-1, LONGEST_YEARS_BETWEEN_LEAP_DAYS + 1):
        with suppress(ValueError):
            found.append(date(today.year + years * sign, month, day))
    if not found:
        raise UserError(f"{words!r} is a date that never occurs")
    if sign < 0:
        return [each for each in found if each <= today]
    return [next(each for each in found if (today - each).days <= JUST_PASSED_DAYS)]


def _year_month_day(words: str) -> tuple[int | None, int, int]:
    if found := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", words):
        return int(found[1]), int(found[2]), int(found[3])
    if found := re.fullmatch(r"(\d\d?)[-/.](\d\d?)(?:[-/.](\d{4}))?", words):
        month, day = sorted((int(found[1]), int(found[2])))
        if day <= 12 and day != month:
            raise UserError(
                f"{words!r} is ambiguous: the day or the month may come first; name the month"
            )
        return int(found[3]) if found[3] else None, month, day
    parts = re.findall(r"\d+|[^\d\s./-]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", words))
    months = [number for part in parts if (number := _number(part, MONTHS))]
    days = [int(part) for part in parts if re.fullmatch(r"\d\d?", part)]
    years = [int(part) for part in parts if re.fullmatch(r"\d{4}", part)]
    if len(months) == len(days) == 1 and len(parts) == 2 + len(years[:1]):
        return years[0] if years else None, months[0], days[0]
    raise UserError(_not_a_day(words))


def _date(year: int, month: int, day: int) -> date:
    try:
        return date(year, month, day)
    except ValueError:
        raise UserError(f"there is no date {year}-{month:02}-{day:02}") from None


def _not_a_day(words: str) -> str:
    if words.isdecimal() or re.search(r" \d\d?$", words):
        return f"{words!r} is ambiguous: a number needs a unit, minutes, am or pm; {EXAMPLES}"
    if re.fullmatch(r"\d\d?[-/.]\d\d?[-/.]\d\d?", words):
        return f"{words!r} is ambiguous: the day or the month may come first; name the month"
    if words.startswith(("next ", "this ", "last ")):
        return f'{words!r} is ambiguous; give a day\'s name alone, or a date like "Jan 15"'
    return f"{words!r} is not a time; {EXAMPLES}"
