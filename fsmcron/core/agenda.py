"""When the core next has something to decide: a heap of deadlines, derived from the state."""

from collections.abc import Iterable
from heapq import heapify, heappop, heappush
from math import inf

from fsmcron.core import holds
from fsmcron.core.state import FlowState, State


class Agenda:
    def __init__(self, state: State) -> None:
        self._state = state
        self._deadlines: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []
        self.update(state.flows.values())

    def update(self, flows: Iterable[FlowState]) -> None:
        for flow in flows:
            deadline = _deadline_of(flow)
            if deadline != self._deadlines.get(flow.id, inf):
                self._deadlines[flow.id] = deadline
                if deadline != inf:
                    heappush(self._heap, (deadline, flow.id))
        if len(self._heap) > 2 * len(self._deadlines) + 64:  # mostly outdated entries
            self._heap = [(at, id) for id, at in self._deadlines.items() if at != inf]
            heapify(self._heap)

    def forget(self, id: str) -> None:
        self._deadlines.pop(id, None)

    def next_deadline(self) -> float:
        """The instant of the next Tick that will matter, or infinity."""
        state, heap = self._state, self._heap
        while heap and self._deadlines.get(heap[0][1]) != heap[0][0]:
            heappop(heap)
        deadline = min(heap[0][0] if heap else inf, state.health.until or inf)
        for account in state.accounts.values():
            if account.state == "limited":
                deadline = min(deadline, account.until or inf)
        return deadline

    def take_due(self, now: float) -> list[FlowState]:
        """The flows whose deadline has come, earliest first. `update` puts them back."""
        due = []
        while self._heap and self._heap[0][0] <= now:
            deadline, id = heappop(self._heap)
            if self._deadlines.get(id) == deadline:
                del self._deadlines[id]
                due.append(self._state.flows[id])
        return due


def _deadline_of(flow: FlowState) -> float:
    deadline = inf if flow.fires is None else flow.fires
    if flow.redeliver_at:
        deadline = min(deadline, flow.redeliver_at)
    if flow.backoffs:
        deadline = min(deadline, *flow.backoffs.values())
    if flow.hold:
        deadline = min(deadline, holds.deadline_of(flow))
    if flow.wakeup and not flow.removed:
        deadline = min(deadline, flow.wakeup.at)
    if flow.pause and flow.pause.until:
        deadline = min(deadline, flow.pause.until)
    for slot in flow.slots:
        if not slot.process:
            expires = slot.expires if slot.state == "waiting" else None
            deadline = min(deadline, slot.until or inf, expires or inf)
    return deadline
