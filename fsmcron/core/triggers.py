"""What a flow's event sources report.

No system says who wrote a file, so a change made during the flow's own run may be the run's or a
person's. It gets a follow-up run. A run that changes its files every time gets three: two at once,
and one after a minute, when a person has stopped typing. What that last one changes goes out with
the next change. An edit to a file that those runs had left alone always gets a run.
"""

from fsmcron.core import alerts, slots
from fsmcron.core.decision import Decision
from fsmcron.core.events import FollowedUp, FollowUpHeld, TriggerFailed
from fsmcron.core.inputs import ChangeFiles, Complain

FOLLOW_UP_DELAYS = (0.0, 0.0, 60.0)


def on_change_files(d: Decision, change: ChangeFiles) -> None:
    flow = d.state.find(change.flow)
    count = flow.follow_ups
    if change.run_ended is None:
        count = 0
    elif not (count and change.is_news):
        if count >= len(FOLLOW_UP_DELAYS):
            d.emit(FollowUpHeld(flow.id, change.payload))
            return
        if (until := min(change.run_ended, d.now) + FOLLOW_UP_DELAYS[count]) > d.now:
            d.emit(FollowUpHeld(flow.id, change.payload, until))
            return
        count += 1
    if count != flow.follow_ups:
        d.emit(FollowedUp(flow.id, count))
    slots.queue_event(d, flow, change.payload)


def on_complain(d: Decision, complaint: Complain) -> None:
    flow = d.state.flows[complaint.flow]
    if bool(complaint.error) != bool(flow.trigger_error):
        d.emit(TriggerFailed(flow.id, complaint.error))
        alerts.trigger_checked(d, flow)
