"""One decision in the making: what every rule is handed."""

from fsmcron.core.events import Event, Moved
from fsmcron.core.fold import fold
from fsmcron.core.state import FlowState, State
from fsmcron.core.tables import FLOW


class Decision:
    """Collects the events for one input. Each is folded at once, so later rules see its effect.

    An `offline` decision is made with no daemon firing, and starts only what a person asked for.
    """

    __slots__ = ("events", "healthy", "now", "offline", "seq", "state", "woken")

    def __init__(self, state: State, now: float, offline: bool) -> None:
        self.state, self.now, self.offline = state, now, offline
        self.seq = state.seq + 1
        self.events: list[Event] = []
        self.woken: dict[str, FlowState] = {}
        self.healthy = False

    def emit(self, event: Event) -> None:
        self.events.append(event)
        fold(self.state, (event,), self.seq, self.now, self.offline)

    def move(self, flow: FlowState, move: str, **facts: bool) -> bool:
        """False if the flow's table refuses the move."""
        row = FLOW.choose(flow.state, move, is_paused=flow.pause is not None, **facts)
        if row and row.dest:
            self.emit(Moved(flow.id, move, flow.state, row.dest))
        return row is not None

    def wake(self, flow: FlowState) -> None:
        """Have the flow's slots meet their obstacles again before this decision ends."""
        self.woken[flow.id] = flow

    def wake_held(self, *reasons: str) -> None:
        """Wake the flows with a slot held for one of `reasons`; with none given, for any."""
        for id in self.state.open_flows:
            flow = self.state.flows[id]
            for slot in flow.slots:
                if not slot.process and (not reasons or slot.held in reasons):
                    self.woken[id] = flow

    def when(self, instant: float) -> str:
        """An instant for a sentence that people read."""
        return self.state.zone.iso(instant)


def backoff_seconds(tries: int, first: float = 30.0, longest: float = 900.0) -> float:
    """The wait after `tries` earlier waits: it doubles each time."""
    return min(first * 2.0 ** min(tries, 32), longest)
