"""What can keep a slot from starting, in the order in which it is met. The first decides."""

from typing import NamedTuple

from fsmcron.core import budgets, fallback, health, pull_requests, queue
from fsmcron.core.decision import Decision
from fsmcron.core.state import FlowState, PauseState, Slot
from fsmcron.core.tables import FLOW

# A slot held for one of these is waiting out a delay of its own.
DELAYS = ("retry", "not_ready", "preflight_error", "pr_checks", "delivery")
DOING = {
    "at_gate": "at a gate",
    "verifying": "in verify",
    "retrying": "between retries",
    "resuming": "waiting to go on",
    "parked": "waiting for a person",
}


class Obstacle(NamedTuple):
    """`skips` means that the slot is dropped, unless it is durable. Otherwise it is held."""

    reason: str
    detail: str
    skips: bool = False
    until: float | None = None


class SharedObstacles:
    """What is the same for all of a flow's slots, so that hundreds need not each work it out.

    It holds while they meet their obstacles, in which nothing is charged and no step ends.
    """

    __slots__ = ("_budget", "_crowding", "_d", "_flow", "_live_steps")

    def __init__(self, d: Decision, flow: FlowState) -> None:
        self._d, self._flow, self._live_steps = d, flow, -1
        self._budget: Obstacle | None = None
        self._crowding: Obstacle | None = None

    def over_budget(self) -> Obstacle | None:
        self._update()
        return self._budget

    def crowded(self) -> Obstacle | None:
        self._update()
        return self._crowding

    def _update(self) -> None:
        if self._live_steps != (count := len(self._d.state.live)):
            self._live_steps = count
            self._budget, self._crowding = _over_budget(self._d, self._flow), _crowded(self._flow)


def first_obstacle(d: Decision, flow: FlowState, slot: Slot) -> Obstacle | None:
    refused, delay = refusal(d, flow, slot), _delay(d, flow, slot)
    # Or two slots that take turns at a gate would each cut the other's delay short, for ever.
    if refused and delay and refused.reason == "overlap" and slot.durable:
        return delay
    return (
        refused or delay or _not_now(d, flow, slot) or _unhealthy(d, slot) or _taken(d, flow, slot)
    )


def obstacle_to_resuming(
    d: Decision, flow: FlowState, slot: Slot, shared: SharedObstacles
) -> Obstacle | None:
    """A run that has begun meets only those that concern its next step, and is not skipped."""
    if obstacle := _delay(d, flow, slot):
        return obstacle
    if names := slot.plan.spec.context.env:  # the log has only their names
        if flow.error:
            return Obstacle("invalid", flow.error)
        if flow.removed or not flow.spec:
            return Obstacle("removed", "the flow's file is gone, with its context.env", skips=True)
        if gone := ", ".join(name for name in names if name not in flow.spec.context.env):
            return Obstacle("invalid", f"this run needs {gone}, which context.env no longer has")
    pause = flow.pause
    if not slot.force and pause and pause.by and pause.since > (slot.answered_at or 0):
        return Obstacle("paused", _describe_pause(d, pause))
    agent = slot.step_spec if slot.step.agent else None
    if agent and not slot.force and (obstacle := shared.over_budget()):
        return obstacle._replace(skips=False)
    # In a worktree of its own, only its work takes a place, and an approval need not wait for one.
    takes_place = slot.item and (slot.step.kind == "run" or not slot.plan.spec.context.worktree)
    if takes_place and (obstacle := shared.crowded()):
        return obstacle
    if (hold := fallback.hold_on(d, flow, agent) if agent else None) and slot.step.kind == "verify":
        hold = hold._replace(detail=f"its reviewer, {hold.detail}")
    return _unready(d, slot, hold) or _reserved(d, slot, slot.lock, is_agent=bool(agent))


def obstacle_after_gate(d: Decision, flow: FlowState, slot: Slot) -> Obstacle | None:
    """A gate takes time, in which any obstacle but a reservation can come up."""
    if obstacle := refusal(d, flow, slot) or _invalid(d, flow):
        return obstacle
    hold = None if _lists(flow, slot) else fallback.hold_on(d, flow, slot.plan.spec)
    return _unready(d, slot, hold)


def refusal(d: Decision, flow: FlowState, slot: Slot) -> Obstacle | None:
    """The obstacles that skip a slot."""
    if flow.removed:
        return Obstacle("removed", "the flow was removed", skips=True)
    if obstacle := _not_let_in(d, flow, slot):
        return obstacle
    if slot.force:
        return None
    if pause := _pause_when_due(flow, slot):
        return Obstacle("paused", _describe_pause(d, pause), skips=True)
    is_agents = flow.spec and flow.spec.is_agent and not _lists(flow, slot)
    return _over_budget(d, flow) if is_agents else None


def _lists(flow: FlowState, slot: Slot) -> bool:
    """A listing needs no agent, lock or money. Its items do, and wait for them."""
    return flow.spec is not None and flow.spec.has_items and not slot.item


def _not_let_in(d: Decision, flow: FlowState, slot: Slot) -> Obstacle | None:
    """The flow's table decides. This only puts its refusal into words."""
    other = flow.overlapped_by(slot)
    facts = {"is_taken": bool(other), "is_paused": bool(flow.pause), "is_forced": slot.force}
    has_items = flow.state == "running" and any(each.item for each in flow.slots)
    if FLOW.choose(flow.state, "due", has_items=has_items, **facts):
        return None
    if flow.pause and not other:
        return Obstacle("paused", _describe_pause(d, flow.pause), skips=True)
    who, state = (f"run {other.id}", other.state) if other else ("the flow", flow.state)
    return Obstacle("overlap", f"{who} was still {DOING.get(state, state)}", skips=True)


def _pause_when_due(flow: FlowState, slot: Slot) -> PauseState | None:
    """Catch-up must not run a slot that came due in a pause that has since ended."""
    pause = flow.last_pause
    if pause and pause.ended and slot.trigger == "schedule" and not slot.durable:
        return pause if pause.since < slot.due < pause.ended and not slot.steps_started else None
    return None


def _describe_pause(d: Decision, pause: PauseState) -> str:
    until = f" until {d.when(pause.until)}" if pause.until else ""
    since = "" if pause.missing else f" at {d.when(pause.since)}"
    return f"paused {pause.cause}{since}{until}"


def _over_budget(d: Decision, flow: FlowState) -> Obstacle | None:
    for budget in budgets.budgets_of(d.state, flow, d.now):
        if budget.left <= 0:
            return Obstacle("budget", budget.detail, skips=True, until=budget.next_refund(d.now))
    return None


def _delay(d: Decision, flow: FlowState, slot: Slot) -> Obstacle | None:
    if slot.held and slot.until is not None and slot.until > d.now:
        was_just_halted = slot.held == "budget" and slot.until <= d.now + budgets.HALT_SECONDS
        is_full = slot.held == "max_open" and pull_requests.why_full(flow, slot)
        if slot.held in DELAYS or was_just_halted or is_full:
            return Obstacle(slot.held, slot.detail or "", until=slot.until)
    if queue.is_for_events(slot) and not slot.is_busy and (flow.redeliver_at or 0) > d.now:
        return Obstacle("backoff", "the last run failed with its events", until=flow.redeliver_at)
    return None


def _not_now(d: Decision, flow: FlowState, slot: Slot) -> Obstacle | None:
    if obstacle := _invalid(d, flow):
        return obstacle
    may_be_held = (d.state.accounts or d.state.quotas) and not _lists(flow, slot)
    return _unready(d, slot, fallback.choose(d, flow, slot)[1] if may_be_held else None)


def _invalid(d: Decision, flow: FlowState) -> Obstacle | None:
    if flow.error or not flow.spec:
        return Obstacle("invalid", flow.error or "the flow has no definition")
    if d.state.folder_error and not flow.job:
        return Obstacle("invalid", d.state.folder_error)
    return None


def _unready(d: Decision, slot: Slot, hold: fallback.AgentHold | None) -> Obstacle | None:
    """The machine, or the slot's agent."""
    if slot.force:
        return None
    if d.state.settled > d.now:
        return Obstacle("waking", "the machine has just woken", until=d.state.settled)
    return Obstacle(hold.reason, hold.detail, until=hold.until) if hold else None


def _unhealthy(d: Decision, slot: Slot) -> Obstacle | None:
    if slot.force or d.healthy or not d.state.config.health_check:
        return None
    if error := d.state.health.error:
        return Obstacle("unhealthy", error)
    health.ask(d)
    if slot.held in ("lock", "capacity"):
        return Obstacle(slot.held, slot.detail or "")
    return Obstacle("health_check", "the health check is running")


def _taken(d: Decision, flow: FlowState, slot: Slot) -> Obstacle | None:
    assert flow.spec is not None
    if _lists(flow, slot):
        return None
    lock, crowded = flow.spec.safety.lock, _crowded(flow) if slot.item else None
    return crowded or _reserved(d, slot, lock, is_agent=flow.spec.is_agent)


def _crowded(flow: FlowState) -> Obstacle | None:
    if not flow.spec:
        return None
    most = flow.spec.item_options.parallel
    if sum(bool(s.item and s.process) and s.step.kind != "follow" for s in flow.slots) < most:
        return None
    return Obstacle("parallel", f"items.parallel is {most}, and that many are at work")


def _reserved(d: Decision, slot: Slot, lock: str | None, *, is_agent: bool) -> Obstacle | None:
    if lock and (holder := d.state.locks.get(lock, slot.id)) != slot.id:
        return Obstacle("lock", f"the flow {d.state.flow_of(holder).id} holds the lock {lock}")
    cap = d.state.config.max_concurrent_agents
    if is_agent and cap and not slot.force and len(d.state.agents_busy) >= cap:
        return Obstacle("capacity", f"max_concurrent_agents is {cap}, and that many are running")
    return None
