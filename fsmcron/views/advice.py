"""What to do next, for each reason that a slot can have."""

from fsmcron.core.remedies import HOLD_REMEDIES
from fsmcron.core.state import FlowState
from fsmcron.views.history import Row
from fsmcron.views.item_names import key_option
from fsmcron.views.waiting import answerable, blocking_slots, waits_for, ways_to_answer

_READ_IT = "Read its output: fsmcron logs {flow} --run {run}"
_WAITS = "Nothing: it goes ahead by itself once that is over."
_RUN_IT = "To run it now: fsmcron run {flow}"
_RAISE_IT = (
    "raise daily_budget_usd, in the flow's safety or, for all flows, in config.json. "
    "To see where it went: fsmcron cost"
)
_MEND_SANDBOX = "Nothing runs without its sandbox. For the remedy: fsmcron doctor"

ADVICE = HOLD_REMEDIES | {
    "budget": "Wait until less was spent in the last 24 hours, or " + _RAISE_IT,
    "daily_budget": "A daily budget cut it short. Before running it again, " + _RAISE_IT,
    "sandbox": _MEND_SANDBOX,
    "overlap": "To stop a run that is in the way: fsmcron kill {flow}",
    "paused": "To resume it: fsmcron resume {flow}",
    "waking": "Nothing: it goes ahead once the machine has been awake for 30 s.",
    "health_check": _WAITS,
    "at_gate": _WAITS,
    "retry": "Nothing: it will be tried again. " + _READ_IT,
    "preflight": "Nothing: there was no work. To run it anyway: fsmcron run {flow} --force",
    "superseded": "Nothing: a newer slot took its place. See: fsmcron history {flow}",
    "listed": "Nothing: each item has a run of its own. See: fsmcron items {flow}",
    "withdrawn": "Nothing: it is queued again if a later listing has it.",
    "dropped": "Nothing: a new version of it would be taken. To have this one done: {retry}",
    "parallel": "It starts when another item's run ends. For more at once, raise items.parallel.",
    "asleep": "For slots that must not wait, keep the machine awake or use a server. " + _RUN_IT,
    "down": "To keep the daemon running across reboots: fsmcron service install",
    "stalled": "Check the machine's load and the daemon: fsmcron doctor",
    "too_old": "Raise schedule.catch_up_seconds to let older slots run. " + _RUN_IT,
    "clock_step": _RUN_IT,
    "timeout": "Raise safety.timeout_seconds, or find where it stuck. " + _READ_IT,
    "spawn": "Check the command, its folder and the daemon's PATH: fsmcron doctor",
    "max_turns": "Raise safety.max_turns, or give it less to do. " + _READ_IT,
    "unknown_command": "Check that the slash command exists in context.working_directory.",
    "needs_person": "Continue its conversation: fsmcron reopen {run}",
    "tool_denied": "If the call is wanted, add it to safety.allowed_tools. " + _READ_IT,
    "mcp_unavailable": "Check that the MCP server starts: fsmcron doctor",
    "setup": "Mend the setup command. All that it printed is in: fsmcron logs {run}",
    "no_progress": "More rounds would not help. Read why: fsmcron logs {run} --step checks",
    "verify": "Read all that its checks said: fsmcron logs {run} --step checks",
    "nothing": "Nothing: there was no work.",
    "rejected": "Nothing. Any work that it did not push is kept: fsmcron worktrees {flow}",
    "delivery": "Nothing: it was rejected since, or a later run has done its work again.",
    "lost": "Its keeper ended without a result, as in a reboot. " + _READ_IT,
}


def advice(row: Row, flow: FlowState) -> list[str]:
    text = ADVICE.get(row.reason or "", _READ_IT if row.run else "")
    if (slot := answerable(flow, row.slot)) and waits_for(slot):
        text = "\n".join(ways_to_answer(slot))
    elif row.reason == "overlap" and (parked := blocking_slots(flow)):
        text = "\n".join([*ways_to_answer(parked[0]), f"Its story: fsmcron why {parked[0].id}"])
    elif row.reason in ("pr_checks", "delivery") and row.outcome == "held":
        text = HOLD_REMEDIES[row.reason].format(flow=row.run)
    elif row.reason == "needs_person" and not (row.report and row.report.conversation):
        text = _RUN_IT
    elif row.reason == "pr_checks":
        text = "Its pull request is still open. Raise safety.rounds, or take it from there."
    elif row.reason == "budget" and row.outcome == "failed":
        text = "Raise safety.max_cost_usd, or give it less to do. " + _READ_IT
    elif row.reason == "budget" and row.outcome == "held":
        text = "It goes on by itself once the budget has room. To go on sooner, " + _RAISE_IT
    elif row.reason == "sandbox" and row.outcome == "held":
        text = _MEND_SANDBOX + ". It is tried again every 15 minutes."
    elif row.outcome == "running":
        text = "Follow it: fsmcron logs " + ("{flow}" if row.item is None else "{run}") + " -f"
    elif row.reason == "superseded" and row.item is not None:
        text = "Nothing: only its newest version counts. See: fsmcron why {flow} {item}"
    elif row.reason == "preflight" and flow.spec and flow.spec.has_items:
        text = "Nothing: there was no work. To see its listing: fsmcron run {flow} --dry-run"
    elif (row.reason == "paused" and not flow.pause) or (
        row.reason == "overlap" and not flow.busy_slot
    ):
        text = "Nothing: that is over. " + _RUN_IT
    key = row.item or ""
    item, retry = key_option("--item", key, row.slot), _retry(flow, key, row.slot)
    steps = text.format(flow=flow.id, run=row.run, item=item, retry=retry).splitlines()
    steps += item_advice(flow, key, row.slot)
    if flow.pause and row.reason != "paused":
        who = flow.pause.by or "the circuit breaker"
        steps.append(f"The flow is now paused by {who}. To resume it: fsmcron resume {flow.id}")
    return steps


def item_advice(flow: FlowState, key: str, run: str | None) -> list[str]:
    """For one that has no slot just now."""
    if key in flow.backoffs:
        return [f"Its item is tried again by itself. To try it now: {_retry(flow, key, run)}"]
    if not (item := flow.items.get(key)) or not item.is_set_aside:
        return []
    return [
        f"Its item is set aside, until a new version or: {_retry(flow, key, run)}",
        f"To give it up: fsmcron items {flow.id} {key_option('--drop', key, run)}",
    ]


def _retry(flow: FlowState, key: str, run: str | None) -> str:
    return f"fsmcron items {flow.id} {key_option('--retry', key, run)}"
