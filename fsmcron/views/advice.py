"""What to do next about a slot: the advice for its reason, fitted to how the flow stands now."""

from fsmcron.core.state import FlowState
from fsmcron.views.history import Row
from fsmcron.views.item_names import key_option
from fsmcron.views.reasons import BUDGET_HOLD, MEND_SANDBOX, READ_IT, RUN_IT, find_reason
from fsmcron.views.waiting import answerable, blocking_slots, waits_for, ways_to_answer


def advice(row: Row, flow: FlowState) -> list[str]:
    reason = find_reason(row.reason, row.outcome)
    text = reason.advice if reason else READ_IT
    if text == READ_IT and not row.run:
        text = ""
    if (slot := answerable(flow, row.slot)) and waits_for(slot):
        text = "\n".join(ways_to_answer(slot))
    elif row.reason == "overlap" and (parked := blocking_slots(flow)):
        text = "\n".join([*ways_to_answer(parked[0]), f"Its story: fsmcron why {parked[0].id}"])
    elif row.reason in ("pr_checks", "delivery") and row.outcome == "held":
        text = text.format(flow=row.run)
    elif row.reason == "needs_person" and not (row.report and row.report.conversation):
        text = RUN_IT
    elif row.reason == "delivery":
        text = "Nothing: it was rejected since, or a later run has done its work again."
    elif row.reason == "budget" and row.outcome == "held":
        text = BUDGET_HOLD
    elif row.reason == "sandbox" and row.outcome == "held":
        text = MEND_SANDBOX + ". It is tried again every 15 minutes."
    elif row.outcome == "running":
        text = "Follow it: fsmcron logs " + ("{flow}" if row.item is None else "{run}") + " -f"
    elif row.reason == "superseded" and row.item is not None:
        text = "Nothing: only its newest version counts. See: fsmcron why {flow} {item}"
    elif row.reason == "preflight" and flow.spec and flow.spec.has_items:
        text = "Nothing: there was no work. To see its listing: fsmcron run {flow} --dry-run"
    elif (row.reason == "paused" and not flow.pause) or (
        row.reason == "overlap" and not flow.busy_slot
    ):
        text = "Nothing: that is over. " + RUN_IT
    key = row.item or ""
    item, retry = key_option("--item", key, row.slot), _retry(flow, key, row.slot)
    steps = text.format(flow=flow.id, run=row.run, item=item, retry=retry).splitlines()
    steps += item_advice(flow, key, row.slot)
    if (pause := flow.pause) and (row.reason != "paused" or pause.missing):
        steps.append(
            f"The flow is now paused {pause.cause}. To resume it: fsmcron resume {flow.id}"
        )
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
