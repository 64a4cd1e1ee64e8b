"""Decide, append, sync, and only then let anyone act. Every driver of the core goes through it."""

from collections.abc import Callable
from math import floor

import msgspec

from fsmcron.base.clock import Clock, Reading
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.core.decide import Core
from fsmcron.core.events import Event
from fsmcron.core.inputs import Input, SetClock, Wake
from fsmcron.core.state import State
from fsmcron.log.reader import Log
from fsmcron.log.record import FORMAT, RULES, LogError, Record, encode_line
from fsmcron.log.writer import Writer

# Less than this is the clock being trimmed, or the three readings being taken a moment apart.
NOTICEABLE_SECONDS = 2.0

# It is shown a turn's events just before the log has them, and must start nothing.
Prepare = Callable[[list[Event]], None]

_encode = msgspec.json.Encoder().encode


class Undecidable(Exception):
    """The rules failed on this input, perhaps half-way. The ledger must be reopened."""

    def __init__(self, input: Input, cause: Exception) -> None:
        super().__init__(f"fsmcron failed on it with {type(cause).__name__}; please report this")
        self.input = input


class Ledger:
    """`begin`, any number of `decide`, and `commit` share one instant and one sync. See `turn`.

    The caller holds the writer's lock. After an OSError from any of them, nothing in the turn has
    happened; `reopen` forgets it.
    """

    def __init__(self, home: Home, clock: Clock, *, durable: bool = True) -> None:
        self._home, self._clock, self._durable = home, clock, durable
        self._reading = self._committed_reading = clock.read()
        self.now = self._reading.wall
        self._lines = bytearray()
        self._events: list[Event] = []
        self._open()

    @property
    def state(self) -> State:
        return self.core.state

    @property
    def next_deadline(self) -> float:
        return self.core.agenda.next_deadline()

    def has_work(self) -> bool:
        """Whether time alone calls for a turn: a deadline has come, or the clock has jumped."""
        reading = self._clock.read()
        slept, stepped = _jumps(self._committed_reading, reading)
        has_jumped = max(slept, abs(stepped)) >= NOTICEABLE_SECONDS
        return has_jumped or self.next_deadline <= reading.wall

    def begin(self, *, offline: bool = False) -> None:
        """Read the clock, and tell the core of any sleep or step since the last turn."""
        self._writer.prepare()
        reading = self._reading = self._clock.read()
        # Rounded down, so that nothing fires early; the small sum absorbs binary fractions.
        self.now = floor(reading.wall * 1000 + 0.001) / 1000
        slept, stepped = _jumps(self._committed_reading, reading)
        if abs(stepped) < NOTICEABLE_SECONDS:
            stepped = min(self.now - self.state.at, 0)  # it may have been set back while unwatched
        if abs(stepped) >= NOTICEABLE_SECONDS:
            # Nothing may launch on this input: a sleep may have come with it.
            self.decide(SetClock(round(stepped, 3)), offline=offline or slept >= NOTICEABLE_SECONDS)
        self.now = max(self.now, self.state.at)
        if slept >= NOTICEABLE_SECONDS:
            self.decide(Wake(round(slept, 3)), offline=offline)

    def decide(self, input: Input, *, offline: bool = False) -> list[Event]:
        """Raises UserError if the core refuses. An input that changes nothing is not logged."""
        _encode(input)  # text that the log could not hold must fail before the state changes
        try:
            events = self.core.decide(input, self.now, offline=offline)
        except UserError:
            raise
        except Exception as error:
            raise Undecidable(input, error) from error
        if events:
            awake = round(self._reading.awake, 3)
            record = Record(FORMAT, self.state.seq, self.now, awake, RULES, input, events, offline)
            self._lines += encode_line(record)
            self._events += events
        return events

    def commit(self, prepare: Prepare | None = None) -> list[Event]:
        """Make the turn durable, and return its events, whose orders may now be carried out."""
        events = self._events
        if events:
            if prepare:
                prepare(events)
            self._writer.append(self._lines, self.now)
            self._lines, self._events = bytearray(), []
        self._committed_reading = self._reading
        return events

    def check(self) -> None:
        """Raises Displaced if the log has been moved, deleted or replaced."""
        self._writer.check()

    def reopen(self) -> None:
        self._writer.close()
        self._lines, self._events = bytearray(), []
        self._open()

    def close(self) -> None:
        self._writer.close()

    def _open(self) -> None:
        self.log = Log.open(self._home)
        if self.log.state.in_gap:
            raise LogError("a repair of the log was interrupted; run fsmcron repair again")
        self.core = Core(self.log.state)
        self._writer = Writer(self.log, durable=self._durable)


def _jumps(before: Reading, after: Reading) -> tuple[float, float]:
    """The seconds slept, and the seconds by which the wall clock was stepped."""
    elapsed = after.elapsed - before.elapsed
    return elapsed - (after.awake - before.awake), (after.wall - before.wall) - elapsed
