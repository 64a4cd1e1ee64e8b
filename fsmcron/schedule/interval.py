"""The slots of `every`, numbered from its start, or from the Unix epoch if it has none."""

from math import ceil

from fsmcron.schedule.notation import parse_instant, typed_wall
from fsmcron.schedule.zone import DAY, Zone


class Interval:
    """Whole days from a start are counted on the zone's clocks, and all else in real seconds."""

    __slots__ = ("_seconds", "_start", "_wall", "_zone", "fixed_time")

    def __init__(self, seconds: int, start: str | None, zone: Zone) -> None:
        self._seconds, self._zone = seconds, zone
        self._start = ceil(parse_instant(start, zone)) if start else 0
        self._wall: int | None = None
        self.fixed_time = False
        if start and seconds % DAY == 0:
            # As typed, since the clocks may skip that time on the first day and on no other.
            typed = typed_wall(start)
            self.fixed_time = typed is not None
            self._wall = self._start + zone.offset(self._start) if typed is None else typed

    def slot(self, number: int) -> int:
        if self._wall is None or number == 0:
            return self._start + number * self._seconds
        return self._zone.first_instant(self._wall + number * self._seconds)

    def last_by(self, instant: float) -> int:
        """The number of the last slot at or before `instant`."""
        number = int((instant - self._start) // self._seconds)
        if self._wall is not None:
            while self.slot(number) > instant:
                number -= 1
            while self.slot(number + 1) <= instant:
                number += 1
        return number
