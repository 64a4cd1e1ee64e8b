"""Hand the outbox to senders, and tell the core how each delivery went."""

import os
from collections.abc import Sequence
from itertools import islice

import msgspec
from msgspec import Struct

from fsmcron.base.children import ChildFailed, in_background, module_command, run_child
from fsmcron.core.events import AlertRaised, AlertTried, Event
from fsmcron.core.inputs import AlertResult
from fsmcron.core.state import State
from fsmcron.core.values import Alert
from fsmcron.daemon.worker import Worker, WorkerContext
from fsmcron.flow.config import Hook
from fsmcron.flow.variables import credentials_of

MOST_SENDERS = 3
MESSAGES_A_BATCH = 100


SEND_SECONDS = 20.0


# The sender starts no delivery after this long, so that it always has time to report.
BATCH_SECONDS = 60.0


class Message(Struct):
    """`credentials` are masked in the run's answer."""

    alert: Alert
    credentials: list[str] = []


class Batch(Struct):
    """One trip of the sender. It answers with a Deliver for each message."""

    home: str
    destinations: dict[str, str | Hook]
    messages: list[Message]


def send(batch: Batch) -> list[AlertResult]:
    """Blocks until each message has been tried."""
    try:
        printed = run_child(
            module_command("fsmcron.daemon.alerts.sender"),
            BATCH_SECONDS + 2 * SEND_SECONDS,
            msgspec.json.encode(batch),
            env={**os.environ, "FSMCRON_HOME": batch.home},  # for a hook that calls fsmcron
        )
        return msgspec.json.decode(printed, type=list[AlertResult])
    except (ChildFailed, msgspec.DecodeError) as error:
        alerts = (message.alert for message in batch.messages)
        return [
            AlertResult(a.id, dict.fromkeys(a.to, f"the sender failed: {error}")) for a in alerts
        ]


class Dispatcher(Worker):
    def __init__(self, context: WorkerContext) -> None:
        super().__init__(context)
        # For each sender, the alerts whose results are not in the log yet.
        self._batches: list[set[int]] = []

    def on_events(self, state: State, events: Sequence[Event]) -> None:
        if news := [event for event in events if isinstance(event, (AlertRaised, AlertTried))]:
            tried = {event.alert for event in news if isinstance(event, AlertTried)}
            self._batches = [left for ids in self._batches if (left := ids - tried)]
            self.on_chores(state, state.at)

    def on_chores(self, state: State, now: float) -> None:
        if not state.outbox or len(self._batches) >= MOST_SENDERS:
            return
        due = (
            pending.alert
            for id, pending in state.outbox.items()
            if (pending.again or now) <= now and not any(id in ids for ids in self._batches)
        )
        if messages := [self._message(state, alert) for alert in islice(due, MESSAGES_A_BATCH)]:
            self._batches.append({message.alert.id for message in messages})
            batch = Batch(self.context.home.path, self.context.files.config.destinations, messages)
            in_background(lambda: self._deliver(batch))

    def _deliver(self, batch: Batch) -> None:
        for result in send(batch):
            self.context.post(result)

    def _message(self, state: State, alert: Alert) -> Message:
        flow = state.flows.get(alert.flow or "")
        if not (alert.with_answer and flow and flow.spec):
            return Message(alert)
        return Message(alert, credentials_of(flow.spec, self.context.files.env.get(flow.id, {})))
