"""Jobs' answers wait until someone has been shown them."""

from fsmcron.base.limits import UNREAD_ANSWERS
from fsmcron.core.decision import Decision
from fsmcron.core.events import Ended, InboxAdded, InboxRead
from fsmcron.core.inputs import ReadInbox
from fsmcron.core.state import FlowState
from fsmcron.core.values import Unread


def slot_ended(d: Decision, flow: FlowState, row: Ended) -> None:
    if flow.job and not flow.reopens and row.verdict.outcome not in ("skipped", "killed"):
        directory = flow.spec.context.directory if flow.spec else None
        d.emit(InboxAdded(Unread(flow.id, row.slot, directory, flow.job.by.run)))
        if oldest := d.state.inbox[:-UNREAD_ANSWERS]:
            d.emit(InboxRead(tuple(unread.run for unread in oldest)))


def on_read(d: Decision, request: ReadInbox) -> None:
    if runs := tuple(unread.run for unread in d.state.inbox if unread.run in request.runs):
        d.emit(InboxRead(runs))
