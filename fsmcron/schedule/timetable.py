"""The slots of a schedule: which instants are due, and when jitter makes each one fire."""

from functools import lru_cache
from math import ceil, inf
from zlib import crc32

from fsmcron.schedule.cron import parse_cron
from fsmcron.schedule.interval import Interval
from fsmcron.schedule.notation import logged_duration, parse_instant
from fsmcron.schedule.spec import Schedule
from fsmcron.schedule.zone import Zone

LATE_SHARE_OF_GAP = 0.1
LATEST_SECONDS = 900
EARLIEST_SECONDS = 90


class Timetable:
    """A schedule in a zone. Get one from `timetable`, which shares them between flows."""

    __slots__ = ("_cron", "_every", "_floor", "_jitter", "_until", "fixed_time", "once", "zone")

    def __init__(self, schedule: Schedule, zone: Zone) -> None:
        self.zone = zone
        self.once = parse_instant(schedule.at, zone) if schedule.at else None
        self._cron = parse_cron(schedule.cron) if schedule.cron else None
        self._every = None
        if schedule.every:
            self._every = Interval(logged_duration(schedule.every), schedule.start, zone)
        # Recurring slots are whole seconds, and none is at or before this one.
        self._floor = ceil(parse_instant(schedule.start, zone)) - 1 if schedule.start else -inf
        self._until = inf
        if schedule.until:
            self._until = parse_instant(schedule.until, zone, end_of_day=True)
        self._jitter = schedule.jitter
        self.fixed_time = any(each and each.fixed_time for each in (self._cron, self._every))

    def after(self, instant: float) -> float | None:
        """The first slot strictly after `instant`, if there is one."""
        due = self._after(max(instant, self._floor))
        return float(due) if due is not None and due <= self._until else None

    def between(self, after: float, upto: float) -> tuple[int, float]:
        """How many slots are in (after, upto], and the last of them, without listing them."""
        upto = min(upto, self._until)
        if upto <= max(after, self._floor):
            return 0, after
        after = max(after, self._floor)
        if self._every:
            number = self._every.last_by(upto)
            return number - self._every.last_by(after), float(self._every.slot(number))
        if self._cron:
            count, last = self._cron.between(after, upto, self.zone)
            return count, float(last)
        return (1, self.once) if self.once is not None and after < self.once <= upto else (0, after)

    def fires(self, flow_id: str, due: float, made: float) -> float:
        """When the slot fires. Jitter comes from the id, so that no restart can move it."""
        if not self._jitter:
            return due
        share = crc32(flow_id.encode()) / 2**32
        if self.once is None:
            gap = (self._after(due) or inf) - due
            return round(due + share * min(gap * LATE_SHARE_OF_GAP, LATEST_SECONDS), 3)
        if (due + self.zone.offset(due)) % 1800 < 60:
            return min(due, max(round(due - share * EARLIEST_SECONDS, 3), made))
        return due

    def _after(self, instant: float) -> float | None:
        if self._every:
            return self._every.slot(self._every.last_by(instant) + 1)
        if self._cron:
            return self._cron.after(instant, self.zone)
        return self.once if self.once is not None and self.once > instant else None


@lru_cache(maxsize=1024)
def timetable(schedule: Schedule, zone: Zone) -> Timetable:
    """Raises UserError for a schedule that cannot be read."""
    return Timetable(schedule, zone)
