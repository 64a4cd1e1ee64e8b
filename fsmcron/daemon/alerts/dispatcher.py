"""Hand the outbox to senders, and tell the core how each try went."""

import os
import threading
from collections.abc import Callable, Sequence
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from fsmcron.base.children import ChildFailed, module_command, run_child
from fsmcron.base.threads import NoThread, in_background
from fsmcron.core.events import AlertRaised, AlertTried, Event
from fsmcron.core.inputs import AlertResult
from fsmcron.core.state import State
from fsmcron.core.values import Alert
from fsmcron.daemon.worker import Worker, WorkerContext
from fsmcron.flow.config import Hook
from fsmcron.flow.secrets import masked_of

MESSAGES_A_BATCH = 100


SEND_SECONDS = 20.0


# The sender sends nothing new after this long, so that it always has time to report.
BATCH_SECONDS = 60.0


class Message(Struct):
    """`credentials` are masked in the run's answer."""

    alert: Alert
    credentials: list[str] = []


class Batch(Struct):
    """What one sender is given. It answers with an AlertResult for each message."""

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


class AlertTry(Struct):
    """One try of an alert. `credentials` may have to read a file."""

    alert: Alert
    credentials: Callable[[], list[str]]
    left: set[str]
    failed: dict[str, str] = {}
    permanent: tuple[str, ...] = ()


class Dispatcher(Worker):
    """Each destination has a queue and a sender of its own, so that none waits for another."""

    def __init__(self, context: WorkerContext) -> None:
        super().__init__(context)
        self._under_way: set[int] = set()  # the alerts whose results are not in the log yet
        self._queues: dict[str, list[AlertTry]] = {}
        self._served: set[str] = set()
        self._lock = threading.Lock()

    def on_events(self, state: State, events: Sequence[Event]) -> None:
        if news := [event for event in events if isinstance(event, (AlertRaised, AlertTried))]:
            self._under_way -= {event.alert for event in news if isinstance(event, AlertTried)}
            self.on_chores(state, state.at)

    def on_chores(self, state: State, now: float) -> None:
        with self._lock:
            for id, pending in state.outbox.items():
                if id not in self._under_way and (pending.again or now) <= now:
                    self._under_way.add(id)
                    alert_try = self._new_try(state, pending.alert)
                    for name in alert_try.left:
                        self._queues.setdefault(name, []).append(alert_try)
            for name in self._queues.keys() - self._served:
                try:
                    in_background(partial(self._serve, name))
                except NoThread:
                    return
                self._served.add(name)

    def _new_try(self, state: State, alert: Alert) -> AlertTry:
        flow = state.flows.get(alert.flow or "")
        if alert.kind == "waiting" and not (flow and flow.slot_meant(alert.run)):
            # It has waited for a daemon or a destination, and its run was answered meanwhile.
            late = f"This comes late: run {alert.run} is over, and needs no answer now."
            alert = replace(alert, text=f"{late}\n{alert.text}")
        if not (alert.with_answer and flow and flow.spec):
            return AlertTry(alert, list, set(alert.to))
        env = self.context.files.env.get(flow.id, {})
        return AlertTry(alert, partial(masked_of, flow.spec, env), set(alert.to))

    def _serve(self, name: str) -> None:
        while tries := self._take(name):
            messages = [Message(replace(it.alert, to=(name,)), it.credentials()) for it in tries]
            batch = Batch(self.context.home.path, self.context.files.config.destinations, messages)
            for alert_try, result in zip(tries, send(batch), strict=True):
                self._note(alert_try, name, result)

    def _take(self, name: str) -> list[AlertTry]:
        with self._lock:
            queue = self._queues.pop(name, [])
            if rest := queue[MESSAGES_A_BATCH:]:
                self._queues[name] = rest
            if not queue:
                self._served.remove(name)
            return queue[:MESSAGES_A_BATCH]

    def _note(self, alert_try: AlertTry, name: str, result: AlertResult) -> None:
        with self._lock:
            alert_try.left.remove(name)
            alert_try.failed |= result.failed
            alert_try.permanent += result.permanent
            if not alert_try.left:
                failed = {
                    to: alert_try.failed[to] for to in alert_try.alert.to if to in alert_try.failed
                }
                self.context.post(AlertResult(result.alert, failed, alert_try.permanent))
