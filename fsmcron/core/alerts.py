"""What is worth telling a person. A cause is told once, until its trouble is over."""

from shlex import quote
from typing import get_args

from fsmcron.core.decision import Decision, backoff_seconds
from fsmcron.core.events import AlertRaised, AlertTried, Ended, TroubleOver, TroubleSeen
from fsmcron.core.inputs import AlertResult
from fsmcron.core.quota import QUOTA
from fsmcron.core.remedies import how_to_answer, remedy_for
from fsmcron.core.state import Account, FlowState, Slot
from fsmcron.core.values import (
    NO_MORE_TO_DO,
    SERVICE_REASONS,
    Alert,
    Progress,
    QueuedEvent,
    Verdict,
)
from fsmcron.flow.config import DESKTOP
from fsmcron.flow.spec import AlertKind, Flow, Notify

DEFAULT_KINDS = tuple(kind for kind in get_args(AlertKind) if kind != "success")
CHANGES_TOLD = 10
KEY_CHARS = 60
GATE_ERRORS_TO_ALERT = 3
CAUSES_REMEMBERED = 20
DELIVERY_TRIES = 12


def slot_ended(d: Decision, flow: FlowState, slot: Slot, row: Ended) -> None:
    verdict = row.verdict
    detail = verdict.detail or ""
    if verdict.outcome == "succeeded":
        _succeeded(d, flow, slot, row)
    elif row.is_undelivered:
        title = f"{_named(flow, slot)} was not delivered"
        text = "\n".join([detail, *how_to_answer(None, slot.id)])
        _trouble(d, flow, "failure", f"delivery {slot.id}", title, text, slot.id)
    elif slot.item and verdict.outcome != "skipped":
        return  # it is told once, if the item is set aside
    elif verdict.outcome in ("failed", "lost"):
        # A person has heard of a limit or a logout, but not that it left work half done.
        did_work = bool(verdict.report and verdict.report.tool_calls)
        if verdict.reason not in SERVICE_REASONS or slot.durable or did_work:
            text = f"{detail}\nSee: fsmcron why {flow.id}"
            cause = f"{verdict.reason} {verdict.exit_code}"
            _trouble(d, flow, "failure", cause, f"{flow.id} {verdict.outcome}", text, slot.id)
    elif verdict.outcome == "missed" and slot.durable and verdict.reason != "clock_set_back":
        _raise(d, flow, "missed", f"{flow.id} was missed", detail)
    elif verdict.reason == "budget":
        over_budget(d, flow, detail)
    elif verdict.reason in NO_MORE_TO_DO:
        gates_work(d, flow)
    elif verdict.reason == "preflight_error":
        gate_failed(d, flow)


def run_started(d: Decision, flow: FlowState) -> None:
    gates_work(d, flow)
    _over(d, f"{flow.id}:budget")


def over_budget(d: Decision, flow: FlowState, detail: str) -> None:
    text = f"{detail}\n{remedy_for('budget', flow.id)}"
    _trouble(d, flow, "budget", "spent", f"{flow.id} is over budget", text)


def still_retrying(d: Decision, flow: FlowState, slot: Slot, verdict: Verdict) -> None:
    """If its last attempt fails in the same way, that is not told again."""
    title, text = f"{flow.id} keeps failing", f"{verdict.detail}\nSee: fsmcron why {flow.id}"
    _trouble(d, flow, "failure", f"{verdict.reason} {verdict.exit_code}", title, text, slot.id)


def widened(d: Decision, flow: FlowState | None, changes: list[str]) -> None:
    if changes:
        title = f"An edit lets {flow.id if flow else 'all flows'} do or spend more"
        _raise(d, flow, "rights", title, "\n".join(changes[:CHANGES_TOLD]))


def key_changed(d: Decision, flow: FlowState, new: Flow) -> None:
    """Keys are plain text, so the item whose `id` is 12 passes for the one whose `number` was."""
    was = flow.spec or flow.last_spec
    if flow.listed_at and was and was.items and new.items and was.items.key != new.items.key:
        text = (
            "Items that are done keep their old keys. So they may be done again, and a new one "
            "whose key equals an old one is passed over.\n"
            f"To see what it would take: fsmcron run {flow.id} --dry-run\n"
            "To start afresh, give the flow a new id."
        )
        _raise(d, flow, "broken", f"{flow.id}: an edit has changed items.key", text)


def breaker_tripped(d: Decision, flow: FlowState) -> None:
    text = f"It failed {flow.failures} times in a row. When it is mended: fsmcron resume {flow.id}"
    _raise(d, flow, "breaker", f"{flow.id} is paused", text)


def gate_failed(d: Decision, flow: FlowState) -> None:
    if flow.gate_errors >= GATE_ERRORS_TO_ALERT:
        title = f"{flow.id}: its preflight keeps failing"
        _trouble(d, flow, "gate_errors", "error", title, flow.gate_error or "")


def gates_work(d: Decision, flow: FlowState) -> None:
    if _over(d, f"{flow.id}:gate_errors"):
        _raise(d, flow, "recovery", f"{flow.id}: its preflight works again", "")


def file_checked(d: Decision, flow: FlowState | None, error: str | None) -> None:
    """A flow's file, or with no `flow` config.json, has been read."""
    if error:
        _trouble(d, flow, "broken", error, f"{flow.id if flow else 'config.json'} is broken", error)
    else:
        _over(d, f"{flow.id if flow else ''}:broken")


def folder_checked(d: Decision) -> None:
    if error := d.state.folder_error:
        text = f"{error}\nThey go on by themselves once it is back."
        _trouble(d, None, "held", "folder", "all flows are held", text)
    else:
        _over(d, ":held")


def trigger_checked(d: Decision, flow: FlowState) -> None:
    if flow.trigger_error:
        _raise(d, flow, "broken", f"{flow.id}: a trigger is not working", flow.trigger_error)


def progressed(d: Decision, flow: FlowState, slot: Slot, was: Progress, now: Progress) -> None:
    name = slot.id if slot.item else flow.id
    attach = f"Join it: fsmcron attach {name}"
    if now.activity == "waiting" and was.activity != "waiting" and not now.attached:
        title = f"{flow.id} is waiting for a person"
        _raise(d, flow, "waiting", title, f"{now.detail}\n{attach}".strip(), slot.id)
    if now.near_timeout and not was.near_timeout:
        text = f"{attach}\nGive it longer: fsmcron extend {name} 30m"
        _raise(d, flow, "near_timeout", f"{flow.id} is near its timeout", text, slot.id)


def waiting(d: Decision, flow: FlowState, slot: Slot) -> None:
    news = {"question": "has a question", "approval": "waits for approval"}
    title = f"{_named(flow, slot)} {news.get(slot.held or '', 'may not have been delivered')}"
    pull_request, is_approval = slot.delivery.pull_request, slot.held == "approval"
    lines = [
        slot.detail,
        pull_request.url if pull_request else None,
        slot.evidence if is_approval and not sends_answers(d, flow) else None,
        *how_to_answer(slot.held, slot.id, slot.change_shown if is_approval else None),
    ]
    _raise(d, flow, "waiting", title, "\n".join(filter(None, lines)), slot.id)


def sends_answers(d: Decision, flow: FlowState) -> bool:
    return ((flow.spec and flow.spec.notify.body) or d.state.config.notify.body) == "answer"


def held_long(d: Decision, flow: FlowState, slot: Slot, account: Account | None) -> None:
    resets_at = slot.until if slot.held in ("usage_limit", QUOTA) else None
    until = f" until {d.when(resets_at)}" if resets_at else ""
    lines = [slot.detail or "", remedy_for(slot.held, flow.id)]
    if is_shared := account or slot.held in ("unhealthy", "capacity", "lock"):
        lines.append("Other flows may be held too; see: fsmcron status")
    title = f"{flow.id} is held for {slot.held}{until}"
    # It is the one alert for them all, so this flow's own settings must not silence it.
    if not _raise(d, flow, "held", title, "\n".join(lines)) and is_shared:
        _raise(d, None, "held", title, "\n".join(lines))


def set_aside(d: Decision, flow: FlowState, event: QueuedEvent, verdict: Verdict) -> None:
    text = (
        f"It failed {event.attempts} times, last with: {verdict.detail}\nThe other events go on. "
        f"To offer it again: fsmcron items {flow.id} --retry {event.id}"
    )
    _raise(d, flow, "failure", f"{flow.id}: the event {event.id} is set aside", text)


def item_set_aside(
    d: Decision, flow: FlowState, key: str, why: str, run: str | None = None
) -> None:
    text = (
        f"{why[0].upper()}{why[1:]}\nThe other items go on. "
        f"To try it again: fsmcron items {flow.id} --retry={quote(key)}"
    )
    _raise(d, flow, "failure", f"{flow.id}: the item {_short(key)} is set aside", text, run)


def _named(flow: FlowState, slot: Slot) -> str:
    return f"{flow.id} ({_short(slot.item.key)})" if slot.item else flow.id


def _short(key: str) -> str:
    return key if len(key) <= KEY_CHARS else f"{key[:KEY_CHARS]}…"


def logged_out(d: Decision, account: Account, flow: FlowState, detail: str) -> None:
    own = f" with the variables of the flow {flow.id}" if account.login else ""
    remedy = f"Log in by running {account.agent}{own}, or replace the API key if it uses one."
    text = f"{detail}\n{remedy} Its flows will resume by themselves."
    _login_trouble(d, account, "auth", "is logged out", text)


def out_of_credit(d: Decision, account: Account, detail: str) -> None:
    """A limit that gives no time for its reset may need a person to lift it."""
    text = f"{detail}\nIts flows are held, and are tried again every hour."
    _login_trouble(d, account, "usage_limit", "keeps refusing work", text)


def logged_in(d: Decision, account: Account) -> None:
    if _over(d, f"{account.key}:login"):
        _raise(d, None, "recovery", f"{account.agent} works again", "")


def _login_trouble(d: Decision, account: Account, cause: str, news: str, text: str) -> None:
    if cause not in d.state.troubles.get(key := f"{account.key}:login", ()):
        d.emit(TroubleSeen(key, cause))
        _raise(d, None, "login", f"{account.agent} {news}", text)


def forget(d: Decision, flow: FlowState) -> None:
    for kind in get_args(AlertKind):
        _over(d, f"{flow.id}:{kind}")


def on_result(d: Decision, result: AlertResult) -> None:
    if pending := d.state.outbox.get(result.alert):
        passing = {to: why for to, why in result.failed.items() if to not in result.permanent}
        retry = passing and pending.tries + 1 < DELIVERY_TRIES
        again = d.now + backoff_seconds(pending.tries, first=5, longest=3600) if retry else None
        d.emit(AlertTried(result.alert, passing if retry else result.failed, again))


def _succeeded(d: Decision, flow: FlowState, slot: Slot, row: Ended) -> None:
    recovered, verdict = _over(d, f"{flow.id}:failure"), row.verdict
    has_news = verdict.reason != "nothing"
    text = "\n".join(filter(None, (row.pull_request, verdict.warning)))
    kinds: list[tuple[bool, AlertKind, str]] = [
        (recovered, "recovery", "has recovered"),
        (has_news and slot.durable and slot.trigger == "schedule", "answer", "is done"),
        (has_news and bool(text or not verdict.is_silent), "success", "succeeded"),
    ]
    for applies, kind, news in kinds:
        if applies and _raise(d, flow, kind, f"{_named(flow, slot)} {news}", text, slot.id):
            return


def _trouble(
    d: Decision,
    flow: FlowState | None,
    kind: AlertKind,
    cause: str,
    title: str,
    text: str,
    run: str | None = None,
) -> None:
    key = f"{flow.id if flow else ''}:{kind}"
    told = d.state.troubles.get(key, ())
    if cause not in told and len(told) < CAUSES_REMEMBERED:
        d.emit(TroubleSeen(key, cause))
        _raise(d, flow, kind, title, text, run)


def _over(d: Decision, key: str) -> bool:
    if troubled := key in d.state.troubles:
        d.emit(TroubleOver(key))
    return troubled


def _raise(
    d: Decision,
    flow: FlowState | None,
    kind: AlertKind,
    title: str,
    text: str,
    run: str | None = None,
) -> bool:
    common: Notify = d.state.config.notify
    own = flow.spec.notify if flow and flow.spec else common
    kinds = own.on if own.on is not None else common.on
    if kind not in (DEFAULT_KINDS if kinds is None else kinds):
        return False
    to = own.to if own.to is not None else common.to if common.to is not None else (DESKTOP,)
    with_answer = run is not None and (kind == "answer" or (own.body or common.body) == "answer")
    if to:
        id = d.state.alerts_raised + 1
        about = flow.id if flow else None
        d.emit(AlertRaised(Alert(id, kind, title, text, to, about, run, with_answer)))
    return True
