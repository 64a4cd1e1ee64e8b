"""Keep count of the pull requests that a flow has open."""

from collections.abc import Iterable

from fsmcron.core.decision import Decision
from fsmcron.core.events import PullRequestClosed, PullRequestOpened
from fsmcron.core.inputs import SeePullRequests
from fsmcron.core.state import FlowState, Slot
from fsmcron.core.values import PullRequestStatus

# A slot that waits for room asks GitHub again this often, if nothing has told it sooner.
ASK_AGAIN_SECONDS = 900.0


def on_see(d: Decision, seen: SeePullRequests) -> None:
    if flow := d.state.flows.get(seen.flow):
        note_closed(d, flow, seen.pull_requests)


def note_opened(d: Decision, flow: FlowState, slot: Slot, status: PullRequestStatus) -> None:
    known = slot.delivery.pull_request
    if (
        status.url
        and not (known and known.url == status.url)
        and status.url not in flow.pull_requests
    ):
        d.emit(PullRequestOpened(flow.id, status.url, slot.id))


def note_closed(d: Decision, flow: FlowState, statuses: Iterable[PullRequestStatus]) -> None:
    for status in statuses:
        if status.state != "open" and status.url in flow.pull_requests:
            d.emit(PullRequestClosed(flow.id, status.url, status.state == "merged"))
            d.wake(flow)


def why_full(flow: FlowState, slot: Slot) -> str | None:
    """Those that other runs are on their way to opening count too."""
    options = flow.spec and flow.spec.pull_request
    if slot.force or slot.delivery.pull_request or not options or not options.max_open:
        return None
    coming = sum(
        other is not slot
        and other.state not in ("waiting", "at_gate")
        and not other.delivery.pull_request
        for other in flow.slots
    )
    if (count := len(flow.pull_requests) + coming) < options.max_open:
        return None
    return (
        f"{count} of its pull requests are open or on their way, and max_open is {options.max_open}"
    )
