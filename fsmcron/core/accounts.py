"""Each agent's account: one failure holds all of its flows, and they resume by themselves.

No command can tell whether a login really works, so the probe is a held slot: one is let through
at each backoff. While the account is down it fails before any work and goes back to held.
"""

from fsmcron.core import alerts
from fsmcron.core.decision import Decision, backoff_seconds
from fsmcron.core.events import AccountMoved
from fsmcron.core.state import Account
from fsmcron.core.tables import ACCOUNT
from fsmcron.core.values import ACCOUNT_REASONS, Report

HOLD_REASONS = {"limited": "usage_limit", "logged_out": "auth", "unreachable": "unreachable"}
TRIES_TO_ALERT = 3


def hold(d: Decision, agent: str) -> tuple[str, str, float] | None:
    """The reason, the detail and the end of the hold on this agent's flows, if there is one."""
    account = d.state.accounts.get(agent)
    if account and account.until is not None and account.until > d.now:
        return HOLD_REASONS[account.state], f"{agent}: {account.detail}", account.until
    return None


def on_launch(d: Decision, agent: str) -> None:
    if account := d.state.accounts.get(agent):
        until = d.now + backoff_seconds(account.tries)
        _move(d, agent, "probe", account.detail, until, account.tries)


def on_report(d: Decision, agent: str, began: float, report: Report) -> None:
    """Of a run that `began` then."""
    if report.cause not in ACCOUNT_REASONS:
        if report.turns:
            on_answer(d, agent, began)
        return
    account = d.state.accounts.get(agent, Account())
    if report.cause != "usage_limit":
        until = d.now + backoff_seconds(account.tries)
    elif report.resets_at and report.resets_at > d.now:
        until = report.resets_at
    else:
        until = d.now + backoff_seconds(account.tries, first=300, longest=3600)
    if account.state == "limited" and began <= account.since:
        until = max(until, account.until or 0)
    _move(d, agent, report.cause, report.detail, until, account.tries + 1)
    if report.cause == "auth":
        alerts.logged_out(d, agent, report.detail)
    elif report.cause == "usage_limit" and not report.resets_at and account.tries >= TRIES_TO_ALERT:
        alerts.out_of_credit(d, agent, report.detail)
    d.wake_held(*ACCOUNT_REASONS)


def on_answer(d: Decision, agent: str, began: float) -> None:
    """The model has replied. That proves nothing about trouble found after this run began."""
    account = d.state.accounts.get(agent)
    if account and account.tries and (account.state == "ok" or began >= account.since):
        _move(d, agent, "answer")
        alerts.logged_in(d, agent)
        d.wake_held(*ACCOUNT_REASONS)


def on_new_settings(d: Decision) -> None:
    """They may be the remedy, as `pass_env` is, so a held slot may try at once."""
    for agent, account in sorted(d.state.accounts.items()):
        if account.state == "logged_out":
            _move(d, agent, "probe", account.detail, d.now, account.tries)


def on_tick(d: Decision) -> None:
    for agent, account in sorted(d.state.accounts.items()):
        if (account.until or 0) <= d.now:
            _move(d, agent, "reset", tries=account.tries)


def _move(
    d: Decision,
    agent: str,
    move: str,
    detail: str = "",
    until: float | None = None,
    tries: int = 0,
) -> None:
    source = d.state.accounts.get(agent, Account()).state
    if row := ACCOUNT.choose(source, move):
        d.emit(AccountMoved(agent, move, source, row.dest or source, detail, until, tries))
