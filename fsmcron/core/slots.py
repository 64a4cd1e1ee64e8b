"""A slot's life: it is opened once, held or started any number of times, and closed once."""

from math import inf

from fsmcron.base.limits import QUEUED_EVENTS
from fsmcron.core import accounts, alerts, obstacles, rights
from fsmcron.core.decision import Decision, backoff_seconds
from fsmcron.core.events import (
    Dequeued,
    Ended,
    Held,
    Opened,
    Paused,
    Queued,
    Removed,
    StepStarted,
)
from fsmcron.core.obstacles import Obstacle
from fsmcron.core.state import FlowState, Slot, Step
from fsmcron.core.values import ACCOUNT_REASONS, RUN_OUTCOMES, Caller, Signal, StepKind, Verdict
from fsmcron.schedule.notation import format_duration

NOT_EVENTS = ("schedule", "manual", "wakeup")
DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"


def open_slot(
    d: Decision,
    flow: FlowState,
    trigger: str,
    due: float,
    *,
    expires: float | None = None,
    durable: bool = False,
    force: bool = False,
    payload: Signal | None = None,
    prompt: str | None = None,
    by: Caller | None = None,
) -> Slot:
    """A new slot. Unless it is durable, it replaces one that is held and takes its place."""
    old = None
    if not durable and not flow.busy_slot:
        # A forced slot may be the only one that the checks would let through.
        old = next((s for s in flow.slots if not s.durable and (force or not s.force)), None)
    id = "r" + base36(d.state.slots_opened + 1)
    replaces = old.id if old else None
    d.emit(
        Opened(flow.id, id, trigger, due, expires, durable, force, replaces, payload, prompt, by)
    )
    if old:
        close(d, flow, old, _superseded(old))
    d.wake(flow)
    return flow.slots[-1]


def queue_event(d: Decision, flow: FlowState, signal: Signal, by: Caller | None = None) -> None:
    if len(flow.queue) >= QUEUED_EVENTS:
        slot = open_slot(d, flow, signal.kind, d.now, durable=True, payload=signal, by=by)
        detail = f"the queue already held its limit of {QUEUED_EVENTS} events"
        close(d, flow, slot, Verdict("missed", "overflow", detail))
        return
    d.emit(Queued(flow.id, signal, by))
    open_for_events(d, flow)


def open_for_events(d: Decision, flow: FlowState) -> None:
    """See that a slot is waiting to take the queue."""
    if not any(_is_event(slot) and not slot.is_busy for slot in flow.slots):
        open_slot(d, flow, flow.queue[-1].kind, d.now, durable=True)


def redeliver(d: Decision, flow: FlowState) -> None:
    """The wait is over for events that a run failed to deal with."""
    d.emit(Dequeued(flow.id))
    if flow.queue:
        open_for_events(d, flow)


def advance(d: Decision, flow: FlowState) -> None:
    """Take each waiting slot through the checks, and bring the flow's state into line."""
    for slot in tuple(flow.slots):
        if not slot.step:
            _try(d, flow, slot)
    if flow.state == "paused" and not flow.pause:
        d.move(flow, "resume")
    if flow.state == "gated" and not flow.slots:
        d.move(flow, "skip")
    if flow.state in ("idle", "gated") and not flow.busy_slot:
        if flow.pause:
            if not any(slot.force for slot in flow.slots):
                d.move(flow, "pause")
        elif flow.slots and flow.state == "idle":
            d.move(flow, "due")
    if flow.job and not (flow.removed or flow.slots or flow.wakeup or flow.due):
        ran_once = flow.once_done and flow.last_result
        d.emit(Removed(flow.id, "done" if ran_once else "expired"))


def place_in_queue(flow: FlowState) -> tuple[float, str]:
    return min([slot.ticket for slot in flow.slots if not slot.step], default=inf), flow.id


def obstruct(d: Decision, flow: FlowState, slot: Slot, obstacle: Obstacle) -> None:
    """Skip or hold a slot that a check has said no to."""
    if obstacle.skips and slot.verdict and slot.failed_attempts:
        close(d, flow, slot, slot.verdict)  # it has run, so it cannot be called skipped
    elif obstacle.skips and (not slot.durable or flow.removed):
        close(d, flow, slot, Verdict("skipped", obstacle.reason, obstacle.detail))
    else:
        if not obstacle.skips and flow.state in ("idle", "paused"):
            d.move(flow, "due")
        if (slot.held, slot.until) != (obstacle.reason, obstacle.until):
            d.emit(Held(flow.id, slot.id, obstacle.reason, obstacle.detail, obstacle.until))
            if obstacle.reason == "budget":
                alerts.over_budget(d, flow, obstacle.detail)


def start_step(
    d: Decision, flow: FlowState, slot: Slot, kind: StepKind, events: int, index: int = 0
) -> None:
    spec, into = flow.spec, None
    version = slot.version or "" if kind == "verify" else flow.version
    if kind == "run":
        assert spec is not None
        d.move(flow, "launch")
        alerts.run_started(d, flow)
        if spec.is_agent:
            accounts.on_launch(d, spec.agent)
            into = rights.conversation_to_join(d.state, flow)
    step = f"{slot.id}.{slot.steps + 1}"
    d.emit(StepStarted(flow.id, slot.id, step, kind, version, index, events, into))


def close(
    d: Decision, flow: FlowState, slot: Slot, verdict: Verdict, ended: float | None = None
) -> None:
    """Account for the slot, once and for all."""
    outcome, step = verdict.outcome, slot.step
    ran = outcome in RUN_OUTCOMES and bool(slot.failed_attempts or (step and step.kind != "gate"))
    counts = outcome in ("failed", "lost") and verdict.reason not in ACCOUNT_REASONS
    failures = 0 if outcome == "succeeded" else flow.failures + counts
    row = Ended(
        flow.id,
        slot.id,
        slot.trigger,
        slot.due,
        verdict,
        slot.started if ran else None,
        (ended or d.now) if ran else None,
        slot.attempts,
        slot.cost_usd,
        slot.version,
        failures,
    )
    d.emit(row)
    d.wake(flow)
    if step:
        wake_waiters(d, step)
    # A held slot's claim on the queue lapsed when it was held: another may have served it since.
    if slot.events and (step or slot.failed_attempts):
        _settle_events(d, flow, slot, verdict)
    alerts.slot_ended(d, flow, slot, row)
    if ran:
        d.move(flow, "succeed" if outcome == "succeeded" else "fail")
        if counts:
            _check_breaker(d, flow)
        d.move(flow, "settle")
        _fire_followers(d, flow, row)


def wake_waiters(d: Decision, step: Step) -> None:
    """The step is over, so what it reserved is free."""
    if step.spec.is_agent or step.spec.safety.lock:
        d.wake_held("lock", "capacity")


def base36(number: int) -> str:
    return (base36(number // 36) if number >= 36 else "") + DIGITS[number % 36]


def _try(d: Decision, flow: FlowState, slot: Slot) -> None:
    if slot.expires is not None and slot.expires <= d.now and not slot.failed_attempts:
        held = f" while held for {slot.held} ({slot.detail})" if slot.held else ""
        detail = f"it became {format_duration(d.now - slot.due)} old{held}"
        close(d, flow, slot, Verdict("missed", "too_old", detail))
    elif _is_event(slot) and not flow.queue:
        close(d, flow, slot, Verdict("skipped", "merged", "an earlier run took its events"))
    elif d.offline and slot.trigger != "manual":
        # With no daemon watching, the step that is in the way may have ended long ago.
        if (obstacle := obstacles.refusal(d, flow, slot)) and obstacle.reason != "overlap":
            obstruct(d, flow, slot, obstacle)
    elif obstacle := obstacles.first_obstacle(d, flow, slot):
        obstruct(d, flow, slot, obstacle)
    else:
        if flow.state != "gated":
            d.move(flow, "due")
        gated = flow.spec and flow.spec.gates and not slot.force and not slot.failed_attempts
        events = slot.events if slot.failed_attempts else _events_to_take(flow, slot)
        start_step(d, flow, slot, "gate" if gated else "run", events)
        # Slots that were looked at before this one must now see that they overlap it.
        if flow.slots[0] is not slot:
            d.wake(flow)


def _superseded(slot: Slot) -> Verdict:
    if slot.held == "preflight_error":
        return Verdict("skipped", "preflight_error", slot.detail, evidence=slot.evidence)
    held = f" while it was held for {slot.held} ({slot.detail})" if slot.held else ""
    return Verdict("skipped", "superseded", f"a newer slot came{held}", evidence=slot.evidence)


def _is_event(slot: Slot) -> bool:
    return slot.trigger not in NOT_EVENTS


def _events_to_take(flow: FlowState, slot: Slot) -> int:
    """Any run takes events that are left over, but not from under a slot that waits for them."""
    if flow.queue and (_is_event(slot) or not any(map(_is_event, flow.slots))):
        return len(flow.queue)
    return 0


def _settle_events(d: Decision, flow: FlowState, slot: Slot, verdict: Verdict) -> None:
    if verdict.outcome == "succeeded" or verdict.reason == "preflight":
        d.emit(Dequeued(flow.id, slot.events))
    elif verdict.outcome != "killed" and not flow.removed:
        d.emit(Dequeued(flow.id, again=d.now + backoff_seconds(max(flow.failures - 1, 0))))


def _check_breaker(d: Decision, flow: FlowState) -> None:
    limit = flow.spec.safety.max_failures if flow.spec else False
    # A pause that will run out must not bring back a flow that has tripped meanwhile.
    if (
        limit
        and flow.failures >= limit
        and (not flow.pause or flow.pause.reason == "all" or flow.pause.until)
    ):
        d.emit(Paused(flow.id, "circuit_breaker"))
        alerts.breaker_tripped(d, flow)


def _fire_followers(d: Decision, leader: FlowState, row: Ended) -> None:
    outcome = row.verdict.outcome
    wanted = ("any", outcome, "failed") if outcome == "lost" else ("any", outcome)
    for id in d.state.followers.get(leader.id, ()):
        flow = d.state.flows[id]
        triggers = flow.spec.on if flow.spec else ()
        if any(on.after == leader.id and (on.outcome or "succeeded") in wanted for on in triggers):
            text = f'{{"flow": "{leader.id}", "run": "{row.slot}", "outcome": "{outcome}"}}'
            queue_event(d, flow, Signal("after", text))
