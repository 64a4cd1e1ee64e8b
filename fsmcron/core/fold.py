"""The one function from events to state, used live and in every replay. It decides nothing."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from msgspec import structs

from fsmcron.core import events as e
from fsmcron.core import fold_flow
from fsmcron.core.events import Moved
from fsmcron.core.state import (
    BETWEEN_STEPS,
    Absence,
    Account,
    FlowState,
    Health,
    PendingAlert,
    Quota,
    Slot,
    State,
)

# What folding raises for an event that refers to something that the state does not have.
DOES_NOT_FOLLOW = (LookupError, AssertionError, ValueError)


def fold(state: State, events: Iterable[e.Event], seq: int, at: float, offline: bool) -> None:
    """Apply events of record number `seq`, which was decided at the instant `at`."""
    state.seq, state.at = seq, at
    if not offline:
        state.served_at = at
    flows, id = state.flows, None
    event: Any
    for event in events:
        kind = type(event)
        if kind in _FOR_HOME:
            _FOR_HOME[kind](state, event)
            continue
        if event.flow != id:  # they come in runs, and a rebuild spends most of its time here
            try:
                flow = flows[event.flow]
            except KeyError:
                if kind is e.Noted:  # about a job that has been archived
                    continue
                flow = flows[event.flow] = FlowState(event.flow)
            flow.seq, id = seq, event.flow
        if kind is Moved:  # half of all events, and not worth a call
            flow.state = event.dest
        else:
            _FOR_FLOW[kind](state, flow, event)


def fold_after_gap(
    state: State, events: Iterable[e.Event], seq: int, at: float, offline: bool
) -> None:
    """As `fold`, where an event may refer to something whose own record is lost."""
    for event in events:
        id = getattr(event, "slot", None)
        if id and isinstance(event, e.FlowEvent) and not isinstance(event, e.Opened):
            flow = state.flows.setdefault(event.flow, FlowState(event.flow))
            if all(slot.id != id for slot in flow.slots):
                flow.slots.append(Slot(id, "schedule", at, state.tickets))
                state.open_flows.add(flow.id)
            if isinstance(event, e.Ended) and event.trigger == "schedule" and event.due == flow.due:
                flow.mark, flow.once_done = event.due, (*flow.once_done, event.due)
            if isinstance(event, e.Ended) and event.started:
                flow.last_run, flow.last_run_id = event.started, id
        with suppress(*DOES_NOT_FOLLOW):
            fold(state, (event,), seq, at, offline)


def _gap(state: State, event: e.Gap) -> None:
    state.in_gap = True


def _repaired(state: State, event: e.Repaired) -> None:
    state.in_gap, state.slots_opened = False, event.slots_opened
    state.open_flows = {id for id, flow in state.flows.items() if flow.slots}
    state.live, state.agents_busy, state.locks = {}, set(), {}
    for flow in state.flows.values():
        for slot in flow.slots:
            if slot.process:
                fold_flow.reserve(state, flow, slot)
            elif slot.state in BETWEEN_STEPS and not slot.plan.spec.context.worktree and slot.lock:
                state.locks[slot.lock] = slot.id


def _started(state: State, event: e.Started) -> None:
    state.serving, state.path = True, event.path
    state.defaults = event.defaults or state.defaults
    if event.since is not None:
        state.absence = Absence("down", event.since, state.at)
        _leave_out_of_holds(state, state.at - event.since)


def _stopped(state: State, event: e.Stopped) -> None:
    if state.serving:
        state.serving, state.served_at = False, state.at


def _slept(state: State, event: e.Slept) -> None:
    state.absence = Absence("asleep", event.since, state.at)
    state.settled = event.settled
    _leave_out_of_holds(state, state.at - event.since)


def _leave_out_of_holds(state: State, seconds: float) -> None:
    for flow in state.flows.values():
        if flow.hold:
            flow.hold.since = min(flow.hold.since + seconds, state.at)


def _dozed(state: State, event: e.Dozed) -> None:
    state.settled = event.settled


def _folder_seen(state: State, event: e.FolderSeen) -> None:
    state.folder_error = event.error


def _clock_stepped(state: State, event: e.ClockStepped) -> None:
    """Delays and the budget's window measure elapsed time, so a step must not stretch them."""
    step = event.seconds

    def moved(instant: float | None) -> float | None:
        return None if instant is None else instant + step

    state.absence = Absence("clock_step", state.at - step, state.at) if step > 0 else None
    state.settled = state.settled and state.settled + step
    _leave_out_of_holds(state, step)
    state.health.until = moved(state.health.until)
    state.spend = [(at + step, usd) for at, usd in state.spend]
    for account in state.accounts.values():
        account.since, account.until = account.since + step, moved(account.until)
    for pending in state.outbox.values():
        pending.again = moved(pending.again)
    for flow in state.flows.values():
        flow.spend = [(at + step, usd) for at, usd in flow.spend]
        flow.redeliver_at = moved(flow.redeliver_at)
        flow.backoffs = {key: at + step for key, at in flow.backoffs.items()}
        if flow.wakeup:
            flow.wakeup = structs.replace(flow.wakeup, at=flow.wakeup.at + step)
        for slot in flow.slots:
            slot.until = moved(slot.until)
            slot.delivery.since = slot.delivery.since and slot.delivery.since + step
            if slot.process:
                slot.process.began += step


def _zone_learned(state: State, event: e.ZoneLearned) -> None:
    state.zones[event.zone.name] = event.zone


def _zone_changed(state: State, event: e.ZoneChanged) -> None:
    state.zone_name = event.name


def _configured(state: State, event: e.Configured) -> None:
    state.config, state.config_error = event.config, event.error


def _account_moved(state: State, event: e.AccountMoved) -> None:
    account = Account(event.agent, event.login, event.part)
    account = state.accounts.setdefault(account.key, account)
    account.state, account.since, account.detail = event.dest, state.at, event.detail
    account.until, account.tries = event.until, event.tries
    if not event.tries:
        account.flows = ()
    elif event.flow and event.flow not in account.flows:
        account.flows += (event.flow,)


def _quota_read(state: State, event: e.QuotaRead) -> None:
    key = Account(event.agent, event.login).key
    earlier = state.quotas[key].windows if key in state.quotas else ()
    latest = {window.minutes: window for window in (*earlier, *event.windows)}
    state.quotas[key] = Quota(tuple(latest[it] for it in sorted(latest)), event.read_at)


def _health_asked(state: State, event: e.HealthAsked) -> None:
    state.health.step, state.health.until = event.step, None


def _health_known(state: State, event: e.HealthKnown) -> None:
    state.health = Health(None, event.error, event.until, event.is_broken)


def _trouble_seen(state: State, event: e.TroubleSeen) -> None:
    state.troubles.setdefault(event.key, []).append(event.cause)


def _trouble_over(state: State, event: e.TroubleOver) -> None:
    del state.troubles[event.key]


def _alert_raised(state: State, event: e.AlertRaised) -> None:
    state.alerts_raised = event.alert.id
    state.outbox[event.alert.id] = PendingAlert(event.alert)


def _alert_tried(state: State, event: e.AlertTried) -> None:
    pending = state.outbox.pop(event.alert)
    if event.again is not None:
        left = structs.replace(pending.alert, to=tuple(event.failed))
        state.outbox[event.alert] = PendingAlert(left, pending.tries + 1, event.again)


def _inbox_added(state: State, event: e.InboxAdded) -> None:
    state.inbox.append(event.unread)


def _inbox_read(state: State, event: e.InboxRead) -> None:
    state.inbox = [unread for unread in state.inbox if unread.run not in event.runs]


_FOR_FLOW = fold_flow.APPLY
_FOR_HOME: dict[type, Callable[[State, Any], None]] = {
    e.Gap: _gap,
    e.Repaired: _repaired,
    e.Started: _started,
    e.Stopped: _stopped,
    e.Slept: _slept,
    e.Dozed: _dozed,
    e.FolderSeen: _folder_seen,
    e.ClockStepped: _clock_stepped,
    e.ZoneLearned: _zone_learned,
    e.ZoneChanged: _zone_changed,
    e.Configured: _configured,
    e.AccountMoved: _account_moved,
    e.QuotaRead: _quota_read,
    e.HealthAsked: _health_asked,
    e.HealthKnown: _health_known,
    e.TroubleSeen: _trouble_seen,
    e.TroubleOver: _trouble_over,
    e.AlertRaised: _alert_raised,
    e.AlertTried: _alert_tried,
    e.InboxAdded: _inbox_added,
    e.InboxRead: _inbox_read,
}
