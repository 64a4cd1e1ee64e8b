"""Every flow at a glance, from the state alone."""

from typing import Any

from fsmcron.core.quota import QUOTA
from fsmcron.core.remedies import remedy_for
from fsmcron.core.state import FlowState, Hold, Item, Slot, State, spent_today
from fsmcron.views.item_names import name_to_type, run_name
from fsmcron.views.waiting import parked_slots, waits_for

DETAIL_CHARS = 80
ITEM_RUNS_TOLD = 2
NEEDS_ATTENTION = ("waiting", "broken", "tripped", "failing")
ITEM_STATES = ("running", "waiting", "queued", "set_aside")


def listed_flows(state: State) -> list[FlowState]:
    """Those that exist, and removed ones whose last run is still going."""
    flows = (flow for flow in state.flows.values() if flow.exists or flow.slots)
    return sorted(flows, key=lambda flow: flow.id)


def state_word(flow: FlowState) -> str:
    """Its state for people: more exact than the one in JSON, where they would want that."""
    if parked_slots(flow) or slots_at_a_prompt(flow):
        return "waiting"
    if flow.is_at_work:
        return flow.state
    if flow.error:
        return "broken"
    if any(map(waits_for_ci, flow.slots)):
        return "CI wait"
    if flow.pause:
        return "tripped" if is_tripped(flow) else flow.state
    if is_failing(flow) and not long_hold(flow):
        return "failing"
    is_held = flow.state == "gated" and not any(slot.process for slot in flow.slots)
    return "held" if is_held else flow.state


def attention_order(flow: FlowState) -> tuple[int, str]:
    """It leaves out whether a run is live, so that a row does not jump about as its flow runs."""
    troubles = (
        parked_slots(flow) or slots_at_a_prompt(flow) or flow.undelivered,
        flow.error or is_tripped(flow) or long_hold(flow) or missing_for(flow),
        is_failing(flow) and not flow.pause,
        flow.set_aside or any(item.is_set_aside for item in flow.items.values()),
    )
    return next((n for n, trouble in enumerate(troubles) if trouble), len(troubles)), flow.id


def is_failing(flow: FlowState) -> bool:
    """A skipped slot does not end that."""
    return bool(flow.failures or flow.gate_errors or flow.trigger_error)


def is_tripped(flow: FlowState) -> bool:
    return flow.pause is not None and flow.pause.reason == "circuit_breaker"


def missing_for(flow: FlowState) -> tuple[str, ...]:
    """What a recipe lacked when it was added, if it is still paused for that."""
    return flow.pause.missing if flow.pause else ()


def long_hold(flow: FlowState) -> Hold | None:
    """A broken file is told as that, and the reserve is doing what it was set to do."""
    return flow.hold if flow.hold and flow.hold.reason not in (None, "invalid", QUOTA) else None


def slots_at_a_prompt(flow: FlowState) -> list[Slot]:
    return [s for s in flow.slots if s.process and s.process.progress.activity == "waiting"]


def waits_for_ci(slot: Slot) -> bool:
    return slot.step.kind == "follow" if slot.process else slot.held == "pr_checks"


def next_due(flow: FlowState) -> float | None:
    if flow.pause:
        return None
    return min(filter(None, (flow.due, flow.wakeup.at if flow.wakeup else None)), default=None)


def flow_status(state: State, flow: FlowState, now: float) -> dict[str, Any]:
    def iso(instant: float | None) -> str | None:
        return None if instant is None else state.zone.iso(instant)

    items = item_counts(flow)
    held = next((slot for slot in flow.slots if slot.held and not slot.process), None)
    busy = next((slot for slot in flow.slots if slot.is_at_work), flow.busy_slot)
    in_tmux = busy.process if busy and busy.in_tmux else None
    return {
        "id": flow.id,
        "name": (flow.spec and flow.spec.name) or flow.id,
        "state": flow.state,
        "paused_reason": flow.pause and flow.pause.reason,
        "missing": missing_for(flow),
        "paused_until": iso(flow.pause.until) if flow.pause else None,
        "failure_count": flow.failures,
        "last_result": flow.last_result,
        "last_reason": flow.last_reason,
        "last_run": iso(flow.last_run),
        "next_due": iso(next_due(flow)),
        "held_reason": held and held.held,
        "held_detail": held and held.detail,
        "error": flow.error,
        "gate_errors": flow.gate_errors,
        "gate_error": flow.gate_error,
        "trigger_error": flow.trigger_error,
        "queued_events": len(flow.queue),
        "set_aside": len(flow.set_aside) + items.get("set_aside", 0),
        "items": items,
        "spent_usd_24h": spent_today(flow.spend, now) if flow.spend else None,
        "job": flow.job is not None,
        "run": busy and busy.id,
        "runs": [
            {"run": slot.id, "item": slot.item and slot.item.key, "state": slot.state}
            for slot in flow.slots
            if slot.attempts
        ],
        "waiting": [slot.id for slot in parked_slots(flow)],
        "undelivered": [slot.id for slot in flow.undelivered],
        "pull_requests": flow.pull_requests,
        "activity": in_tmux.progress.activity if in_tmux else None,
        "attach": f"fsmcron attach {name_to_type(flow, busy)}" if busy and in_tmux else None,
    }


def item_state(flow: FlowState, item: Item) -> str:
    """One that is `waiting` has begun, and has no work to do until a person or GitHub answers."""
    if not item.slot:
        return "set_aside" if item.is_set_aside else "queued"
    slot = flow.slot(item.slot)
    return "running" if slot.is_at_work else "waiting" if slot.attempts else "queued"


def item_counts(flow: FlowState) -> dict[str, int]:
    """Of those that are not settled, in each state that has any."""
    states = [item_state(flow, item) for item in flow.items.values()]
    return {each: states.count(each) for each in ITEM_STATES if each in states}


def flow_faults(state: State, flow: FlowState) -> list[str]:
    """What `status --check` fails for."""
    faults = []
    if flow.error:
        faults.append(f"{flow.id} is broken: {flow.error}")
    if is_tripped(flow):
        faults.append(f"{flow.id} was paused by its circuit breaker")
    if flow.trigger_error:
        faults.append(f"{flow.id}: {flow.trigger_error}")
    if hold := long_hold(flow):
        what = "login" if hold.reason == "auth" else hold.reason
        faults.append(
            f"{flow.id} is held for {what}: {hold.detail}. {remedy_for(hold.reason, flow.id)}"
        )
    return faults


def remark(state: State, flow: FlowState) -> str:
    """What a person should know about the flow just now, in one line."""
    notes = [f"broken: {flow.error}"] if flow.error else []
    if flow.removed:
        notes.append("removed")
    if pause := flow.pause:
        resume = f" (fsmcron resume {flow.id})" if pause.missing or not pause.by else ""
        until = f" until {state.zone.iso(pause.until)}" if pause.until else ""
        notes.append(f"paused {pause.cause}{resume}{until}")
    if flow.items:
        counts = (f"{n} {each.replace('_', ' ')}" for each, n in item_counts(flow).items())
        notes.append(f"items: {', '.join(counts)} (fsmcron items {flow.id})")
    slots = sorted(flow.slots, key=lambda slot: slot.state != "parked")
    told = list(dict.fromkeys(filter(None, (slot_remark(flow, slot) for slot in slots))))
    notes += told[:ITEM_RUNS_TOLD] if flow.items else told
    if runs := [slot.id for slot in flow.undelivered]:
        more = f", and {len(runs) - 1} more" if runs[1:] else ""
        notes.append(f"not delivered: {runs[-1]} (fsmcron approve {runs[-1]}){more}")
    if flow.gate_errors:
        notes.append(f"preflight error ×{flow.gate_errors}: {flow.gate_error}")
    if flow.trigger_error:
        notes.append(flow.trigger_error)
    if flow.queue:
        notes.append(f"events queued: {len(flow.queue)}")
    if flow.set_aside:
        notes.append(f"events set aside: {len(flow.set_aside)} (fsmcron items {flow.id})")
    if not notes and flow.last_result == "failed" and flow.state != "running":
        # By its id, as later slots may have been skipped. Items do not end in order.
        run = flow.id if flow.listed_at else flow.last_run_id or flow.id
        notes.append(f"{flow.last_reason}: fsmcron why {run}")
    elif not notes and flow.failures and not flow.is_at_work:
        notes.append(f"see why: fsmcron history {flow.id} --failed")
    return "; ".join(notes)


def slot_remark(flow: FlowState, slot: Slot) -> str | None:
    if slot.process and slot.in_tmux:
        progress = slot.process.progress
        doing = "waiting for a person" if progress.activity == "waiting" else progress.activity
        detail = f" ({progress.detail})" if progress.detail else ""
        return f"{doing}{detail}: fsmcron attach {name_to_type(flow, slot)}"
    if slot.state == "parked":
        command = "diff" if slot.held == "approval" else "why"
        detail = _start_of(slot.detail or "")
        return f"{run_name(slot)} {waits_for(slot)} (fsmcron {command} {slot.id}): {detail}"
    if waits_for_ci(slot):
        pull_request = slot.delivery.pull_request
        return f"{run_name(slot)} waits for CI" + (
            f" on {pull_request.url}" if pull_request else ""
        )
    if slot.held and slot.held not in ("invalid", "paused", "preflight_error", "parallel"):
        return f"held for {slot.held}: {slot.detail}"
    return None


def _start_of(detail: str) -> str:
    return detail if len(detail) <= DETAIL_CHARS else f"{detail[:DETAIL_CHARS]}…"
