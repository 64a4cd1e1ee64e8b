"""Read this machine's time zone, and any zone's offsets, from the time-zone database."""

from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from fsmcron.base.errors import UserError, did_you_mean
from fsmcron.schedule.zone import ABBREVIATIONS, DAY, Zone

# No zone changes its offset twice within a week, so weekly probes find every change.
PROBE_SECONDS = 7 * DAY
FIRST_YEAR = 2020


@cache
def load_zone(name: str, first_year: int = FIRST_YEAR, last_year: int = 2099) -> Zone:
    """The offsets of an IANA zone over a span of years."""
    info = _zone_info(name)

    def offset(instant: int) -> int:
        delta = datetime.fromtimestamp(instant, info).utcoffset()
        return int(delta.total_seconds()) if delta else 0

    start = int(datetime(first_year, 1, 1, tzinfo=UTC).timestamp())
    end = int(datetime(last_year, 12, 31, tzinfo=UTC).timestamp())
    changes, offsets = [], [offset(start)]
    for probe in range(start, end, PROBE_SECONDS):
        if offset(probe) != offsets[-1]:
            before, after = probe - PROBE_SECONDS, probe
            while after - before > 1:
                middle = (before + after) // 2
                same = offset(middle) == offsets[-1]
                before, after = (middle, after) if same else (before, middle)
            changes.append(after)
            offsets.append(offset(after))
    return Zone(name, tuple(changes), tuple(offsets))


def find_zone(words: str) -> Zone:
    """The zone of a name or an abbreviation that was typed in any case."""
    if words.lower() in ("cst", "ist"):
        raise UserError(f"{words.upper()} is ambiguous; give an offset, or an IANA name")
    names = (name for name in available_timezones() if name.lower() == words.lower())
    return load_zone(ABBREVIATIONS.get(words.lower()) or next(names, words))


def abbreviation_at(name: str, instant: float) -> str | None:
    return datetime.fromtimestamp(instant, _zone_info(name)).tzname()


def machine_zone_name() -> str:
    """The zone that this machine is set to now."""
    import warnings

    import tzlocal

    with warnings.catch_warnings(action="ignore"):
        try:
            return str(getattr(tzlocal.reload_localzone(), "key", None) or "UTC")
        except (LookupError, ValueError) as error:
            raise UserError(
                f"cannot tell this machine's time zone ({error}); set TZ to an IANA name"
            ) from None


def _zone_info(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        hint = _meant(name.strip()) or "; give an IANA name, such as Europe/Paris"
        raise UserError(f"unknown time zone {name!r}{hint}") from None


def _meant(text: str) -> str:
    """Spelling is a guide only to a whole name: PST is a letter from MST, and an hour away."""
    names, word = sorted(available_timezones()), text.lower().replace(" ", "_")
    if "/" in word:
        return did_you_mean(word, names)
    places = (name for name in reversed(names) if name.lower().rpartition("/")[2] == word)
    name = ABBREVIATIONS.get(word) or next(places, None)
    return f"; did you mean {name}?" if name else ""
