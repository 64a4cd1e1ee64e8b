"""Agents' accounts: one failure holds the flows that it concerns, and they resume by themselves.

No command can tell whether a login really works, so the probe is a held slot: one is let through
at each backoff. While the account is down it fails before any work and goes back to held.
"""

from msgspec.structs import replace

from fsmcron.core import alerts
from fsmcron.core.decision import Decision, backoff_seconds
from fsmcron.core.events import AccountMoved, QuotaRead
from fsmcron.core.quota import QUOTA
from fsmcron.core.state import Account, FlowState
from fsmcron.core.tables import ACCOUNT
from fsmcron.core.values import ACCOUNT_REASONS, SETUP_REASONS, Report, Window
from fsmcron.flow.spec import Flow

HOLD_REASONS = {"limited": "usage_limit", "logged_out": "auth", "unreachable": "unreachable"}
TRIES_TO_ALERT = 3


def troubled(d: Decision, flow: FlowState, spec: Flow) -> list[Account]:
    """The flow's accounts whose model has not answered since their last trouble."""
    return [each for each in d.state.accounts.values() if each.tries and each.covers(flow, spec)]


def holding(d: Decision, flow: FlowState, spec: Flow | None) -> Account | None:
    """Of the accounts that `spec` would use, the one that holds the flow longest, if any does."""
    accounts = troubled(d, flow, spec) if spec else ()
    longest = max(accounts, key=lambda account: account.until or 0, default=None)
    return longest if longest and (longest.until or 0) > d.now else None


def reason_of(account: Account) -> str:
    return HOLD_REASONS.get(account.state, account.part)


def on_launch(d: Decision, flow: FlowState, spec: Flow) -> None:
    for account in troubled(d, flow, spec):
        until = d.now + backoff_seconds(account.tries)
        _move(d, account, "probe", account.detail, until, account.tries)


def on_report(d: Decision, flow: FlowState, spec: Flow, began: float, report: Report) -> None:
    """Of a run that `began` then."""
    if not (cause := report.cause) or cause not in ACCOUNT_REASONS:
        if report.turns:
            on_answer(d, flow, spec, began)
        return
    is_setup = cause in SETUP_REASONS
    part = cause if is_setup else report.limited_model if cause == "usage_limit" else None
    account = _account(d, flow, spec, part or "")
    user = flow.as_user(spec)
    own = _account(d, flow, spec, f"flow {user}")
    # Others have been answered since it was last refused, so the trouble is its own: perhaps its
    # model's, or its project's endpoint's.
    worked_at = d.state.worked_at.get(flow.account(spec.agent).key, 0.0)
    is_own = flow.refused_at and (worked_at >= flow.refused_at or user in own.flows)
    if is_own and not (is_setup or report.resets_at or report.turns):
        account = own
    tries = account.tries
    if cause != "usage_limit":
        until = d.now + backoff_seconds(tries)
    elif report.resets_at and report.resets_at > d.now:
        until = report.resets_at
    else:
        until = d.now + backoff_seconds(tries, first=300, longest=3600)
    if account.state == "limited" and began <= account.since:
        until = max(until, account.until or 0)
    move = "refuse" if is_setup else cause
    _move(d, account, move, report.detail, until, tries + 1, user if account.part else None)
    if cause == "auth":
        alerts.logged_out(d, account, flow, report.detail)
    elif cause == "usage_limit" and not report.resets_at and tries >= TRIES_TO_ALERT:
        alerts.out_of_credit(d, account, report.detail)
    d.wake_held(*ACCOUNT_REASONS)


def on_answer(d: Decision, flow: FlowState, spec: Flow, began: float) -> None:
    """The model has replied. That proves nothing about trouble found after this run began."""
    for account in troubled(d, flow, spec):
        if account.state == "ok" or began >= account.since:
            _move(d, account, "answer")
            alerts.logged_in(d, account)
            d.wake_held(*ACCOUNT_REASONS, QUOTA)  # it may be the fallback of one of those


def on_reading(
    d: Decision, flow: FlowState, agent: str, windows: tuple[Window, ...], read_at: float
) -> None:
    """A run that ended with no daemon up may be reported after a later one."""
    account = flow.account(agent)
    known = d.state.quotas.get(account.key)
    if not known or not read_at < known.read_at <= d.now:
        d.emit(QuotaRead(agent, windows, read_at, account.login))
        d.wake_held(QUOTA, *ACCOUNT_REASONS)


def on_new_settings(d: Decision) -> None:
    """They may be the remedy, as `pass_env` is, so a held slot may try at once."""
    for account in d.state.accounts.values():
        if account.state in ("logged_out", "refusing"):
            _move(d, account, "probe", account.detail, d.now, account.tries)


def on_tick(d: Decision) -> None:
    for account in d.state.accounts.values():
        if (account.until or 0) <= d.now:
            _move(d, account, "reset", tries=account.tries)


def _account(d: Decision, flow: FlowState, spec: Flow, part: str) -> Account:
    account = flow.account(spec.agent, part)
    return d.state.accounts.get(account.key, account)


def _move(
    d: Decision,
    account: Account,
    move: str,
    detail: str = "",
    until: float | None = None,
    tries: int = 0,
    user: str | None = None,
) -> None:
    if row := ACCOUNT.choose(account.state, move):
        moved = AccountMoved(account.agent, move, row.source, row.dest or row.source, detail, until)
        d.emit(replace(moved, tries=tries, login=account.login, part=account.part, flow=user))
