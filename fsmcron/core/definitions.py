"""Flow files and settings coming, changing and going. An edit applies from when it is seen."""

from fsmcron.core import accounts, alerts, calendar, listing, rights, slots
from fsmcron.core.cause import Cause
from fsmcron.core.decision import Decision
from fsmcron.core.events import Broken, Configured, Defined, FolderSeen, Removed
from fsmcron.core.inputs import Configure, Define, SeeFolder, Undefine
from fsmcron.core.state import FlowState
from fsmcron.core.values import Caller


def on_configure(d: Decision, seen: Configure) -> None:
    config = seen.config or d.state.config
    if (config, seen.error) != (d.state.config, d.state.config_error):
        was, now = d.state.config.daily_budget_usd, config.daily_budget_usd
        alerts.widened(d, None, rights.raised_budget("daily_budget_usd", was, now))
        d.emit(Configured(config, seen.error))
        alerts.file_checked(d, None, seen.error)
        accounts.on_new_settings(d)
        d.wake_held()


def on_see_folder(d: Decision, seen: SeeFolder) -> None:
    if seen.error != d.state.folder_error:
        d.emit(FolderSeen(seen.error))
        alerts.folder_checked(d)
        d.wake_held()


def on_define(d: Decision, seen: Define) -> None:
    flow = d.state.flows.get(seen.flow) or FlowState(seen.flow)
    if seen.spec:
        known = (flow.spec, flow.version, flow.source, flow.directory, flow.logins)
        found = (seen.spec, seen.version, seen.source, seen.directory)
        if flow.removed or known != (*found, seen.logins):
            flow = _define(d, flow, Defined(flow.id, *found, logins=seen.logins))
    if seen.error != flow.error:
        is_back = bool(flow.removed)
        d.emit(Broken(flow.id, seen.error, seen.source))
        flow = d.state.flows[flow.id]
        if is_back and flow.queue:  # half written, as yet
            slots.open_for_events(d, flow)
        alerts.file_checked(d, flow, seen.error)
        d.wake(flow)


def on_undefine(d: Decision, gone: Undefine) -> None:
    flow = d.state.flows.get(gone.flow)
    if flow and flow.exists and not flow.job:
        remove(d, flow, "file")
        alerts.file_checked(d, flow, None)


def remove(d: Decision, flow: FlowState, reason: str, by: Caller | None = None) -> None:
    """A live run finishes. A slot that has not launched is skipped."""
    calendar.collect(d, flow, hurry=True)
    d.emit(Removed(flow.id, reason, by))
    stop_gate(d, flow)


def stop_gate(d: Decision, flow: FlowState) -> None:
    """The slot at a gate can no longer launch, so the gate's answer is not worth waiting for."""
    for slot in flow.slots:
        if slot.process:
            slots.move(d, flow, slot, "cancel", Cause(), is_stopping=slot.process.stopping)
    d.wake(flow)


def _define(d: Decision, flow: FlowState, event: Defined) -> FlowState:
    old = flow.spec.schedule if flow.spec and not flow.removed else None
    new = event.spec.schedule
    if old != new:
        calendar.collect(d, flow, hurry=True)
    # In another zone, a local `at` time that has fired would look like a new instant.
    has_fired = bool(old and new and old.at and flow.due is None and flow.once_done)
    same_once = has_fired and old and new and (old.at, old.timezone) == (new.at, new.timezone)
    same_times = old and new and (old.cron, old.timezone) == (new.cron, new.timezone)
    wall = calendar.last_fixed_wall(d, flow) if same_times else None
    is_back = bool(flow.removed)
    if was := flow.spec or flow.last_spec:  # under the old `notify`, which the edit may switch off
        alerts.widened(d, flow, rights.widenings(was, event.spec))
    alerts.key_changed(d, flow, event.spec)
    d.emit(event)
    flow = d.state.flows[flow.id]
    listing.withdraw_unlisted(d, flow)
    if is_back and flow.queue:
        slots.open_for_events(d, flow)
    if old != new and not same_once:
        calendar.rebase(d, flow, wall=wall)
    d.wake(flow)
    return flow
