"""Which slots a flow should have had, worked out with zoneinfo and no code of fsmcron's."""

from collections import Counter
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

QUARTER = 900  # every zone in use is a whole number of these from UTC
EVERY = {"10m": 600, "25m": 1500, "1h": 3600, "3h": 10800}
WALL_CLOCK_CRONS = {
    "*/30 * * * *": lambda time: time.minute % 30 == 0,
    "15 */2 * * *": lambda time: time.minute == 15 and time.hour % 2 == 0,
}
FIXED_CRONS = {
    "30 2 * * *": lambda time: (time.hour, time.minute) == (2, 30),
    "30 1,5,9 * * *": lambda time: time.minute == 30 and time.hour in (1, 5, 9),
    "0 0-23 * * *": lambda time: time.minute == 0,
}


def wall(instant, zone):
    return datetime.fromtimestamp(instant, ZoneInfo(zone)).replace(tzinfo=None)


class Oracle:
    """Follows one flow id through the schedules and zones that the daemon has seen."""

    def __init__(self):
        self.schedule = self.zone = self.since = self.fired_wall = None
        self.due = set()
        self.early = set()  # one-shots that jitter may have fired before they were due
        self.changes = 0

    def see(self, now, schedule, machine_zone):
        zone = (schedule or {}).get("timezone", machine_zone)
        if (schedule, zone) == (self.schedule, self.zone) or not (schedule or self.schedule):
            return
        if self.schedule:
            self.due.update(self._slots(self.since, now))
        old, new = self.schedule or {}, schedule or {}
        if any(old.get(name) != new.get(name) for name in ("cron", "timezone")):
            self.fired_wall = None
        self.schedule, self.zone, self.since = schedule, zone, now
        self.changes += 1

    def check(self, rows, *, exact):
        """Each slot has one row, and each row a slot."""
        counted = Counter()
        for row in rows:
            counted[row.due] += 1
            if row.count > 1 and exact:
                inside = sorted(due for due in self.due if due > row.due and due % 60 == 0)
                counted.update(inside[: row.count - 1])
        assert set(counted.values()) <= {1}, f"accounted for twice: {counted}"
        if exact:
            assert set(counted) - self.due <= self.early, f"invented: {set(counted) - self.due}"
            assert self.due <= set(counted), f"lost: {self.due - set(counted)}"
            assert sum(row.count for row in rows) == len(counted)

    def _slots(self, after, upto):
        schedule = self.schedule
        if "until" in schedule:
            upto = min(upto, datetime.fromisoformat(schedule["until"]).timestamp())
        if "at" in schedule:
            due = datetime.fromisoformat(schedule["at"]).timestamp()
            self.early.update([due] if schedule["jitter"] and due <= upto + 90 else [])
            return [due] if due <= upto else []
        step = EVERY[schedule["every"]] if "every" in schedule else QUARTER
        instants = range(int(after // step + 1) * step, int(upto) + 1, step)
        if "every" in schedule:
            return instants
        if matches := WALL_CLOCK_CRONS.get(schedule["cron"]):
            return [each for each in instants if matches(wall(each, self.zone))]
        return [each for each in instants if self._reaches_fixed_time(each)]

    def _reaches_fixed_time(self, instant):
        """It fires when the clocks first reach or jump over its time, and never again for it."""
        matches, quarter = FIXED_CRONS[self.schedule["cron"]], timedelta(seconds=QUARTER)
        local = datetime.fromtimestamp(instant, ZoneInfo(self.zone))
        now, time = local.replace(tzinfo=None), wall(instant - QUARTER, self.zone)
        fires = False
        while not local.fold and (time := time + quarter) <= now:
            fires |= matches(time) and (not self.fired_wall or time > self.fired_wall)
        if fires:
            self.fired_wall = now
        return fires
