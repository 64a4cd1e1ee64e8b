"""Hand the outbox to couriers, and tell the core how each delivery went."""

import os
from collections.abc import Sequence
from itertools import islice

import msgspec

from fsmcron.alerts.letter import ROUND_SECONDS, SEND_SECONDS, Letter, Round
from fsmcron.core.events import AlertRaised, AlertTried, Event
from fsmcron.core.inputs import Deliver
from fsmcron.core.state import State
from fsmcron.core.values import Alert
from fsmcron.flow.variables import credentials_of
from fsmcron.runtime.companion import Companion, Surroundings
from fsmcron.runtime.errand import Failed, in_background, module_command, run_child

MOST_COURIERS = 3
LETTERS_A_ROUND = 100


def send(round: Round) -> list[Deliver]:
    """Blocks until each letter has been tried."""
    try:
        printed = run_child(
            module_command("fsmcron.alerts.courier"),
            ROUND_SECONDS + 2 * SEND_SECONDS,
            msgspec.json.encode(round),
            env={**os.environ, "FSMCRON_HOME": round.home},  # for a hook that calls fsmcron
        )
        return msgspec.json.decode(printed, type=list[Deliver])
    except (Failed, msgspec.DecodeError) as error:
        alerts = (letter.alert for letter in round.letters)
        return [Deliver(a.id, dict.fromkeys(a.to, f"the courier failed: {error}")) for a in alerts]


class Dispatcher(Companion):
    def __init__(self, around: Surroundings) -> None:
        super().__init__(around)
        # For each courier, the alerts whose results are not in the log yet.
        self._rounds: list[set[int]] = []

    def on_events(self, state: State, events: Sequence[Event]) -> None:
        if news := [event for event in events if isinstance(event, (AlertRaised, AlertTried))]:
            tried = {event.alert for event in news if isinstance(event, AlertTried)}
            self._rounds = [left for ids in self._rounds if (left := ids - tried)]
            self.on_chores(state, state.at)

    def on_chores(self, state: State, now: float) -> None:
        if not state.outbox or len(self._rounds) >= MOST_COURIERS:
            return
        due = (
            pending.alert
            for id, pending in state.outbox.items()
            if (pending.again or now) <= now and not any(id in ids for ids in self._rounds)
        )
        if letters := [self._letter(state, alert) for alert in islice(due, LETTERS_A_ROUND)]:
            self._rounds.append({letter.alert.id for letter in letters})
            round = Round(self.around.home.path, self.around.files.config.destinations, letters)
            in_background(lambda: self._deliver(round))

    def _deliver(self, round: Round) -> None:
        for result in send(round):
            self.around.post(result)

    def _letter(self, state: State, alert: Alert) -> Letter:
        flow = state.flows.get(alert.flow or "")
        if not (alert.with_answer and flow and flow.spec):
            return Letter(alert)
        return Letter(alert, credentials_of(flow.spec, self.around.files.env.get(flow.id, {})))
