"""Which agent an attempt gets: the flow's own, or the first of its fallbacks that is not held."""

from typing import NamedTuple

from fsmcron.core import accounts, quota
from fsmcron.core.decision import Decision
from fsmcron.core.state import FlowState, Slot
from fsmcron.flow.spec import Fallback, Flow


class AgentHold(NamedTuple):
    reason: str
    detail: str
    until: float


def hold_on(d: Decision, flow: FlowState, spec: Flow) -> AgentHold | None:
    """What keeps the agent that `spec` names from working: its account, or the reserve."""
    holds = []
    if d.state.accounts and (account := accounts.holding(d, flow, spec)):
        detail = f"{account.agent}: {account.detail}"
        holds.append(AgentHold(accounts.reason_of(account), detail, account.until or 0))
    if spec.is_agent and (reading := d.state.quotas.get(flow.account(spec.agent).key)):
        limit = quota.limit_of(flow.spec, d.state.config)
        if window := quota.full_window(reading.windows, limit, d.now):
            detail = f"{spec.agent}: {quota.why_held(window, limit)}"
            detail += f"; it resets at {d.when(window.resets_at)}"
            holds.append(AgentHold(quota.QUOTA, detail, window.resets_at))
    return max(holds, key=lambda hold: hold.until, default=None)


def choose(d: Decision, flow: FlowState, slot: Slot) -> tuple[Fallback | None, AgentHold | None]:
    """The fallback for the slot's next attempt, if any, and the hold if no agent is free."""
    spec = flow.spec
    assert spec is not None
    if slot.usage or slot.interrupted:  # its work is in that agent's conversation
        kept = slot.fallback if slot.fallback in spec.fallbacks else None
        return kept, hold_on(d, flow, spec.on_fallback(kept))
    if slot.force or not (own := hold_on(d, flow, spec)):
        return None, None
    until = own.until
    for fallback in spec.fallbacks:
        if not (hold := hold_on(d, flow, spec.on_fallback(fallback))):
            return fallback, None
        until = min(until, hold.until)
    detail = f"{own.detail}; each fallback is held too" if spec.fallback else own.detail
    return None, AgentHold(own.reason, detail, until)


def reason_for(d: Decision, flow: FlowState, slot: Slot, spec: Flow) -> str | None:
    """Why an attempt is on a fallback. Work that has begun there keeps the reason that it had."""
    hold = hold_on(d, flow, spec)
    return hold.reason if hold else slot.fallback_reason


def has_another(d: Decision, flow: FlowState, slot: Slot) -> bool:
    """Whether a run that its account has just turned away has another agent to go to."""
    if not flow.spec or not flow.spec.fallbacks:
        return False
    fallback, hold = choose(d, flow, slot)
    return not hold and fallback != slot.fallback
