"""The only place that asks what time it is."""

import time
from typing import NamedTuple, Protocol

from fsmcron.base.platform import seconds_with_sleep


class Reading(NamedTuple):
    """`wall` can be set. `awake` stops in sleep and `elapsed` does not, so a sleep is no step."""

    wall: float
    awake: float
    elapsed: float


class Clock(Protocol):
    def read(self) -> Reading: ...


class SystemClock:
    def read(self) -> Reading:
        return Reading(time.time(), time.monotonic(), seconds_with_sleep())


class FakeClock:
    """A clock that moves only when told to, in each of the ways that a real one can."""

    def __init__(self, wall: float) -> None:
        self.wall, self.awake, self.elapsed = round(wall, 3), 0.0, 0.0

    def read(self) -> Reading:
        return Reading(self.wall, self.awake, self.elapsed)

    def advance_to(self, wall: float) -> None:
        # Kept on whole milliseconds, or binary fractions would add up to a drift.
        seconds, self.wall = wall - self.wall, wall
        self.awake = round(self.awake + seconds, 3)
        self.elapsed = round(self.elapsed + seconds, 3)

    def sleep(self, seconds: float) -> None:
        self.wall = round(self.wall + seconds, 3)
        self.elapsed = round(self.elapsed + seconds, 3)

    def set(self, wall: float) -> None:
        self.wall = round(wall, 3)
