"""A moment in the past, as people type it after `--at`."""

import re

from fsmcron.schedule.notation import parse_duration, parse_instant
from fsmcron.schedule.zone import DAY, Zone

_CLOCK_TIME = re.compile(r"(?:(today|yesterday)\s+)?(\d{1,2}:\d\d(?::\d\d)?)")


def parse_moment(text: str, zone: Zone, now: float) -> float:
    """An ISO time, `now`, `2h ago`, `yesterday 9:00`, or `9:00` for the latest such time."""
    words = text.strip().lower()
    if words == "now":
        return now
    if words.endswith(" ago"):
        return now - parse_duration(words.removesuffix(" ago"))
    if not (match := _CLOCK_TIME.fullmatch(words)):
        return parse_instant(text, zone)
    day, time = match[1], ":".join(part.zfill(2) for part in match[2].split(":"))
    today, yesterday = (
        parse_instant(f"{zone.iso(now - back)[:10]}T{time}", zone) for back in (0, DAY)
    )
    return today if day == "today" or (not day and today <= now) else yesterday
