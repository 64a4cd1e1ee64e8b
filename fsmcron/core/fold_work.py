"""The part of the fold that concerns a run's rounds and its delivery."""

from collections.abc import Callable
from typing import Any

from fsmcron.core import events as e
from fsmcron.core.state import FlowState, Slot, State
from fsmcron.core.values import Report, summed
from fsmcron.flow.plan import Plan, compile_steps


def plan_for(flow: FlowState, slot: Slot) -> Plan:
    """The flow's latest. An item that is a directory has only itself as its definition's."""
    spec = flow.spec
    assert spec is not None
    if slot.item and slot.item.payload.kind == "directory":
        spec = spec.in_directory(slot.item.key)
    if slot.fallback and slot.fallback in spec.fallbacks:
        spec = spec.on_fallback(slot.fallback)
        return Plan(spec, flow.version, compile_steps(spec))
    return Plan(spec, flow.version, flow.steps)


def _step_queued(state: State, flow: FlowState, event: e.StepQueued) -> None:
    slot = flow.slot(event.slot)
    if (position := slot.plan.position_of(event.kind, event.index)) != slot.position:
        slot.position, slot.delivery.since, slot.delivery.tries = position, state.at, 0
    slot.state = "resuming"
    slot.held = slot.detail = slot.until = slot.evidence = None


def _round_began(state: State, flow: FlowState, event: e.RoundBegan) -> None:
    slot = flow.slot(event.slot)
    slot.round, slot.feedback, slot.failed_on = slot.round + 1, event.feedback, event.failed_on
    delivery = slot.delivery
    delivery.checked, delivery.approved, delivery.may_merge = None, None, False
    if event.by:
        slot.replies, slot.answered_at = slot.replies + 1, state.at


def _reviewed(state: State, flow: FlowState, event: e.Reviewed) -> None:
    slot = flow.slot(event.slot)
    slot.usage = summed(event.report, slot.usage or Report())


def _snapshotted(state: State, flow: FlowState, event: e.Snapshotted) -> None:
    delivery = flow.slot(event.slot).delivery
    delivery.may_merge &= event.change.id == delivery.change.id
    delivery.change = event.change
    delivery.must_ask |= event.must_ask
    delivery.parent, delivery.theirs = delivery.theirs or delivery.parent, None


def _checked(state: State, flow: FlowState, event: e.Checked) -> None:
    flow.slot(event.slot).delivery.checked = event.change


def _approved(state: State, flow: FlowState, event: e.Approved) -> None:
    slot = flow.slot(event.slot)
    slot.answered_at, delivery = state.at, slot.delivery
    delivery.approved, delivery.must_ask = event.change, False
    delivery.may_merge |= event.may_merge


def _delivery_retried(state: State, flow: FlowState, event: e.DeliveryRetried) -> None:
    slot = _take_undelivered(flow, event.slot)
    slot.state, slot.held = "parked", None
    if event.version != slot.plan.version:
        old, slot.plan = slot.plan, plan_for(flow, slot)
        if slot.plan.spec.verify != old.spec.verify:
            slot.delivery.checked = None
        slot.position = slot.plan.position_of("run")
    if slot.item and (item := flow.items.get(slot.item.key)):
        item.slot, item.is_set_aside = slot.id, False
    flow.slots.append(slot)
    state.open_flows.add(flow.id)


def _delivery_dropped(state: State, flow: FlowState, event: e.DeliveryDropped) -> None:
    _take_undelivered(flow, event.run)


def _take_undelivered(flow: FlowState, id: str) -> Slot:
    [slot] = (each for each in flow.undelivered if each.id == id)
    flow.undelivered = tuple(each for each in flow.undelivered if each is not slot)
    return slot


def _pull_request_seen(state: State, flow: FlowState, event: e.PullRequestSeen) -> None:
    delivery = flow.slot(event.slot).delivery
    delivery.pull_request = event.status if event.status.url else None
    delivery.theirs = event.status.head if event.has_moved else None


def _pull_request_opened(state: State, flow: FlowState, event: e.PullRequestOpened) -> None:
    flow.pull_requests += (event.url,)


def _pull_request_closed(state: State, flow: FlowState, event: e.PullRequestClosed) -> None:
    flow.pull_requests = tuple(url for url in flow.pull_requests if url != event.url)


APPLY: dict[type, Callable[[State, FlowState, Any], None]] = {
    e.StepQueued: _step_queued,
    e.RoundBegan: _round_began,
    e.Reviewed: _reviewed,
    e.Snapshotted: _snapshotted,
    e.Checked: _checked,
    e.Approved: _approved,
    e.DeliveryRetried: _delivery_retried,
    e.DeliveryDropped: _delivery_dropped,
    e.PullRequestSeen: _pull_request_seen,
    e.PullRequestOpened: _pull_request_opened,
    e.PullRequestClosed: _pull_request_closed,
}
