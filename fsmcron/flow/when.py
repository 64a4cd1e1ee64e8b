"""A time as people type it on the command line."""

from fsmcron.errors import UserError
from fsmcron.flow.notation import parse_duration, parse_instant
from fsmcron.flow.tzdb import load_zone, machine_zone_name
from fsmcron.flow.zone import Zone


def user_zone() -> Zone:
    return load_zone(machine_zone_name())


def parse_when(text: str, now: float, zone: Zone) -> float:
    """An instant in the future: an ISO time, or a delay such as `in 30m`."""
    try:
        return now + parse_duration(text.strip().removeprefix("in "))
    except UserError:
        return parse_instant(text, zone)
