"""The one entrance to the rules. The daemon, the simulator and `replay --verify` all use it."""

from collections.abc import Callable
from typing import Any

from fsmcron.core import (
    accounts,
    alerts,
    answers,
    calendar,
    clock,
    commands,
    definitions,
    exits,
    gaps,
    health,
    inbox,
    inputs,
    jobs,
    pull_requests,
    slots,
    triggers,
)
from fsmcron.core.agenda import Agenda
from fsmcron.core.decision import Decision
from fsmcron.core.events import Event, ItemDue, Resumed
from fsmcron.core.state import FlowState, State


class Core:
    """A home's state, and the rules that move it on."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.agenda = Agenda(state)

    def decide(self, input: inputs.Input, now: float, *, offline: bool = False) -> list[Event]:
        """The events that follow from `input`, already folded into the state.

        They depend on the arguments and the state alone. A request that is refused raises
        UserError and changes nothing. `now` may be earlier than the last decision only for
        SetClock. If the events cannot be logged, the state must be read back from the log.
        """
        d = Decision(self.state, now, offline)
        if type(input) is inputs.Tick:
            _tick(d, self.agenda.take_due(now))
        else:
            _RULES[type(input)](d, input)
        may_archive = type(input) is inputs.Start
        while d.woken:
            # In an order that comes from the state: that of a set differs between processes.
            woken = sorted(d.woken.values(), key=lambda flow: (flow.fires or 0.0, flow.id))
            for flow in woken:
                _meet_deadlines(d, flow)
            if len(woken) > 1:
                woken.sort(key=slots.place_in_line)
            for flow in woken:
                del d.woken[flow.id]
                slots.advance(d, flow)
                may_archive |= flow.id in self.state.removed_jobs
            self.agenda.update(woken)
        for id in jobs.archive(d) if may_archive else ():
            self.agenda.forget(id)
        if type(input) in (inputs.SetClock, inputs.Repair):
            self.agenda.update(self.state.flows.values())
        elif type(input) is inputs.Wake:  # sleep is no part of a hold's length
            self.agenda.update(self.state.flows[id] for id in self.state.open_flows)
        return d.events


def _tick(d: Decision, due: list[FlowState]) -> None:
    if d.state.accounts:
        accounts.on_tick(d)
    health.on_tick(d)
    for flow in due:
        d.wake(flow)


def _meet_deadlines(d: Decision, flow: FlowState) -> None:
    """Whatever woke the flow, a held slot must not launch while a newer one is already due."""
    if flow.pause and flow.pause.until is not None and flow.pause.until <= d.now:
        d.emit(Resumed(flow.id))
    if d.offline:
        return
    if flow.fires is not None and flow.fires <= d.now:
        calendar.collect(d, flow)
    if flow.wakeup and flow.wakeup.at <= d.now and not flow.removed:
        jobs.open_wakeup(d, flow, flow.wakeup)
    if flow.redeliver_at is not None and flow.redeliver_at <= d.now:
        slots.redeliver(d, flow)
    for key in [key for key, at in flow.backoffs.items() if at <= d.now] if flow.backoffs else ():
        d.emit(ItemDue(flow.id, key))


_RULES: dict[type, Callable[[Decision, Any], None]] = {
    inputs.Start: clock.on_start,
    inputs.Wake: clock.on_wake,
    inputs.Doze: clock.on_doze,
    inputs.SeeFolder: definitions.on_see_folder,
    inputs.SetClock: clock.on_set_clock,
    inputs.SeeZone: clock.on_see_zone,
    inputs.Configure: definitions.on_configure,
    inputs.Define: definitions.on_define,
    inputs.Undefine: definitions.on_undefine,
    inputs.Complain: triggers.on_complain,
    inputs.ChangeFiles: triggers.on_change_files,
    inputs.Exit: exits.on_exit,
    inputs.SeePullRequests: pull_requests.on_see,
    inputs.Observe: exits.on_observe,
    inputs.AlertResult: alerts.on_result,
    inputs.Repair: gaps.on_repair,
    inputs.Stop: commands.on_stop,
    inputs.Run: commands.on_run,
    inputs.Queue: commands.on_queue,
    inputs.Pause: commands.on_pause,
    inputs.Resume: commands.on_resume,
    inputs.Kill: commands.on_kill,
    inputs.Extend: commands.on_extend,
    inputs.Approve: answers.on_approve,
    inputs.Reject: answers.on_reject,
    inputs.Reply: answers.on_reply,
    inputs.Note: commands.on_note,
    inputs.SetCursor: commands.on_set_cursor,
    inputs.RetryItem: commands.on_retry_item,
    inputs.DropItem: commands.on_drop_item,
    inputs.LeaveItems: commands.on_leave_items,
    inputs.SetWakeup: jobs.on_set_wakeup,
    inputs.CreateJob: jobs.on_create,
    inputs.DeleteJob: jobs.on_delete,
    inputs.ReadInbox: inbox.on_read,
}
