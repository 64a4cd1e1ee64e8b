"""One turn of the core, in the one order that the daemon, a command and the simulator all use."""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from typing import TypeGuard

from msgspec import Struct

from fsmcron.base.errors import UserError
from fsmcron.core.events import Event
from fsmcron.core.inputs import Input, Start, Stop, Tick
from fsmcron.core.state import State
from fsmcron.log.ledger import Ledger, Prepare

_TICK = Tick()


class Mode(Enum):
    SERVING = "a daemon fires schedules"
    WAITING = "a command meets the deadlines of runs that people asked for, and fires no schedule"
    RECORDING = "what it is told is recorded, and no deadline is met"


class Turn(Struct, gc=False):
    """`events` are in the log, and their orders may be carried out.

    `answers` has each request's own events, or its refusal. `refused` is for the other inputs.
    """

    events: list[Event]
    answers: list[list[Event] | UserError]
    refused: list[UserError]
    has_started: bool = False
    stop: Stop | None = None

    def answer(self) -> list[Event]:
        """The events of the turn's one request, if it had one. Raises its refusal."""
        answer = self.answers[0] if self.answers else []
        if isinstance(answer, UserError):
            raise answer
        return answer


def take_turn(
    ledger: Ledger,
    mode: Mode,
    *,
    start: Start | None = None,
    news: Iterable[Input] = (),
    read_files: Callable[[State], Iterable[Input]] | None = None,
    requests: Sequence[Input] = (),
    prepare: Prepare | None = None,
) -> Turn:
    """`news` is what has happened since the last turn. With `start`, a daemon takes over.

    After an OSError nothing in the turn has happened, and the ledger must be reopened.
    """
    turn = Turn([], [], [])
    # Where nobody has been watching, the files must be known before anything that ended is.
    was_watching = mode is Mode.SERVING and not start
    unseen = [*read_files(ledger.state)] if read_files and not was_watching else ()
    ledger.begin(offline=not was_watching)
    # Exits come before the tick: a run that ends just as its next slot comes does not overlap it.
    for input in (*unseen, *news):
        _tell(ledger, turn, input, was_watching)
    is_serving = mode is Mode.SERVING
    if start and not turn.stop:
        turn.has_started = bool(ledger.decide(start))
    if mode is not Mode.RECORDING and not turn.stop and ledger.next_deadline <= ledger.now:
        ledger.decide(_TICK, offline=not is_serving)
    for input in read_files(ledger.state) if read_files and was_watching else ():
        _tell(ledger, turn, input, is_serving)
    for request in requests:
        turn.answers.append(_decide(ledger, turn, request, is_serving))
    turn.events = ledger.commit(prepare)
    return turn


def is_stop(input: Input) -> TypeGuard[Stop]:
    """Whether the daemon is to stop. An agent's request is refused."""
    return type(input) is Stop and not input.by.agent


def _tell(ledger: Ledger, turn: Turn, input: Input, is_serving: bool) -> None:
    if isinstance(answer := _decide(ledger, turn, input, is_serving), UserError):
        turn.refused.append(answer)


def _decide(ledger: Ledger, turn: Turn, input: Input, is_serving: bool) -> list[Event] | UserError:
    """A daemon that is stopping records what ends, and starts nothing new."""
    if is_stop(input):
        turn.stop = turn.stop or input
    try:
        return ledger.decide(input, offline=not is_serving or turn.stop is not None)
    except UserError as refusal:
        return refusal
