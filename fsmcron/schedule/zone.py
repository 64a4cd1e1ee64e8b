"""A time zone as plain data, so that the log holds the offsets that each decision used.

An *instant* is seconds since the Unix epoch. A *wall* time is what the zone's clocks show,
counted in the same way as if the zone were UTC.
"""

from bisect import bisect_right
from datetime import datetime, timedelta, timezone

from msgspec import Struct

DAY = 86400
# Those that people use for one zone only, which CST and IST are not.
ABBREVIATIONS = {
    abbreviation: name
    for name, abbreviations in [
        ("America/New_York", "et est edt"),
        ("America/Chicago", "ct cdt"),
        ("America/Denver", "mt mst mdt"),
        ("America/Los_Angeles", "pt pst pdt"),
        ("Europe/London", "bst"),
        ("Europe/Berlin", "cet cest"),
        ("Europe/Athens", "eet eest"),
        ("Asia/Tokyo", "jst"),
        ("Asia/Seoul", "kst"),
        ("Australia/Sydney", "aest aedt"),
        ("Pacific/Auckland", "nzst nzdt"),
    ]
    for abbreviation in abbreviations.split()
}


class Zone(Struct, frozen=True, cache_hash=True):
    """`offsets[n]` holds until the instant `changes[n]`; the last offset holds for ever."""

    name: str
    changes: tuple[int, ...]
    offsets: tuple[int, ...]

    def offset(self, instant: float) -> int:
        return self.offsets[bisect_right(self.changes, instant)]

    def instants(self, wall: int) -> list[int]:
        """When the clocks show `wall`: never in a gap, twice in a fold, otherwise once."""
        nearby = {self.offset(wall - DAY), self.offset(wall + DAY)}
        return sorted(wall - offset for offset in nearby if self.offset(wall - offset) == offset)

    def first_instant(self, wall: int) -> int:
        """When the clocks first reach `wall`: at the jump, if they skip it."""
        found = self.instants(wall)
        return found[0] if found else self.changes[bisect_right(self.changes, wall - DAY)]

    def local(self, instant: float) -> datetime:
        return datetime.fromtimestamp(instant, timezone(timedelta(seconds=self.offset(instant))))

    def iso(self, instant: float) -> str:
        return self.local(instant).isoformat(timespec="seconds")


UTC = Zone("UTC", (), (0,))
