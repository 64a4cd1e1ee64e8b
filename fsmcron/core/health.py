"""The health check. One process answers for all the slots that are waiting for it."""

from fsmcron.core.decision import Decision
from fsmcron.core.events import HealthAsked, HealthKnown
from fsmcron.core.inputs import Exit
from fsmcron.core.verdicts import CANNOT_RUN, process_failure

TIMEOUT_SECONDS = 10.0
RETRY_SECONDS = 30.0


def ask(d: Decision) -> None:
    if not d.state.health.step:
        d.emit(HealthAsked(f"health.{d.seq}"))


def on_exit(d: Decision, exit: Exit) -> None:
    if exit.step != d.state.health.step:
        return
    if failure := process_failure(exit, TIMEOUT_SECONDS):
        said = f": {failure.evidence}" if failure.evidence else ""
        error = f"health_check {failure.detail}{said}"
        is_broken = failure.reason == "spawn" or failure.exit_code in CANNOT_RUN
        d.emit(HealthKnown(error, d.now + RETRY_SECONDS, is_broken))
    else:
        d.emit(HealthKnown())
        d.healthy = True
    d.wake_held()


def on_tick(d: Decision) -> None:
    state = d.state
    if state.health.until is None or state.health.until > d.now:
        return
    slots = (slot for id in state.open_flows for slot in state.flows[id].slots)
    if state.config.health_check and any(slot.held == "unhealthy" for slot in slots):
        ask(d)
    else:
        d.emit(HealthKnown())
