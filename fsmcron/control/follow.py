"""Wait for something to happen in the log, standing in for the daemon if there is none."""

import time
from collections.abc import Iterator

from fsmcron.control.protocol import daemon_pid
from fsmcron.core.events import Event
from fsmcron.core.state import FlowState
from fsmcron.keeper import journal
from fsmcron.log.reader import Log
from fsmcron.runner.exits import expected_steps

LONGEST_PAUSE_SECONDS = 0.1
KILL_SECONDS = 30.0


def follow(log: Log, *, drive: bool = True) -> Iterator[list[Event]]:
    """Yield the new events, often none, again and again. With `drive`, also record what ends."""
    began = time.monotonic()
    while True:
        log.check_not_cut()
        yield [event for record in log.follow() for event in record.events]
        if drive and daemon_pid(log.home) is None and _has_news(log):
            from fsmcron.control.offline import try_turn

            try_turn(log.home)
        time.sleep(min(0.002 + (time.monotonic() - began) / 20, LONGEST_PAUSE_SECONDS))


def wait_for_kills(log: Log, flow: str | None = None) -> None:
    deadline = time.monotonic() + KILL_SECONDS
    for _ in follow(log):
        live = (process for each, _, process in log.state.live_slots() if flow in (None, each.id))
        if not any(process.stopping for process in live) or time.monotonic() > deadline:
            return


def awaits_mending(flow: FlowState) -> bool:
    """With no daemon to watch the file, whoever waits for the run must look at it again."""
    return any(slot.is_attended and slot.held == "invalid" for slot in flow.slots)


def _has_news(log: Log) -> bool:
    state = log.state
    if any(awaits_mending(state.flows[id]) for id in state.open_flows):
        return True
    slots = (slot for id in state.open_flows for slot in state.flows[id].slots)
    timers = [slot.until for slot in slots if slot.is_attended] + [state.health.until]
    return any(until and until <= time.time() for until in timers) or not all(
        journal.is_alive(log.home.journal(step)) for step, _ in expected_steps(state)
    )
