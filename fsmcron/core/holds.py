"""Nothing stops in silence: a hold that is long, or that only a person can end, is told once."""

from math import inf

from fsmcron.core import accounts, alerts
from fsmcron.core.decision import Decision
from fsmcron.core.events import HeldLong, HoldOver
from fsmcron.core.fold_flow import HARMLESS_HOLDS
from fsmcron.core.quota import QUOTA
from fsmcron.core.state import Account, FlowState, Slot
from fsmcron.core.values import ACCOUNT_REASONS, SETUP_REASONS

LONG_SECONDS = 3600.0
# An alert of another kind has told of these.
TOLD_OTHERWISE = ("invalid", "auth", "budget", "preflight_error")


def deadline_of(flow: FlowState) -> float:
    """When its hold becomes long."""
    if flow.hold and not flow.hold.reason and _held_slot(flow):
        return flow.hold.since + LONG_SECONDS
    return inf


def review(d: Decision, flow: FlowState) -> None:
    """For a flow that has a hold, once its slots have met their obstacles."""
    if flow.pause or not (flow.slots or flow.due or flow.queue):
        end(d, flow)
    if not flow.hold or not (slot := _held_slot(flow)):
        return
    spec = slot.step_spec if slot.state == "resuming" else flow.spec
    reason, account = slot.held or "", accounts.holding(d, flow, spec)
    needs_person = reason in ("auth", "invalid", *SETUP_REASONS)
    needs_person |= reason == "unhealthy" and d.state.health.is_broken
    # Other delays end with another try, which may well succeed.
    lasts_until = slot.until if reason in ("usage_limit", "budget", QUOTA) else None
    if not needs_person and max(d.now, lasts_until or 0) < flow.hold.since + LONG_SECONDS:
        return
    if reason == QUOTA and spec:
        account = flow.account(spec.on_fallback(slot.fallback).agent)
    cause = _cause_of(flow, reason, account)
    if cause not in flow.hold.causes:
        others = (d.state.flows[id].hold for id in d.state.open_flows)
        is_news = not any(hold and cause in hold.causes for hold in others)
        is_news &= not (account and f"{account.key}:login" in d.state.troubles)
        d.emit(HeldLong(flow.id, cause, reason, slot.detail or ""))
        if is_news and reason not in TOLD_OTHERWISE:
            alerts.held_long(d, flow, slot, account)


def end(d: Decision, flow: FlowState) -> None:
    if flow.hold:
        d.emit(HoldOver(flow.id))


def _held_slot(flow: FlowState) -> Slot | None:
    """While one of its steps is alive, the flow is either at work or finding out if it can be."""
    if any(slot.process for slot in flow.slots):
        return None
    return next((s for s in flow.slots if s.held and s.held not in HARMLESS_HOLDS), None)


def _cause_of(flow: FlowState, reason: str, account: Account | None) -> str:
    if account and reason in (*ACCOUNT_REASONS, QUOTA):
        return f"{reason} {account.key}"
    if reason == "lock" and flow.spec:
        return f"lock {flow.spec.safety.lock}"
    return reason if reason in ("unhealthy", "capacity") else f"{reason} {flow.id}"
