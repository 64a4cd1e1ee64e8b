"""What agents have spent, by flow and local day, and what that has got merged."""

from msgspec import Struct

from fsmcron.core.events import (
    Charged,
    DeliveryRetried,
    Ended,
    PullRequestClosed,
    PullRequestOpened,
)
from fsmcron.log.reader import Log
from fsmcron.views.history import add_cost, open_rows, records_since

Counted = Charged | Ended | PullRequestOpened | PullRequestClosed


class Spent(Struct):
    """One flow's day. A cost that no run reported is None, and never 0.

    It has the pull requests that were `opened`, `merged` and `closed` unmerged that day.
    `merged_cost_usd` has what the runs of each merged one cost, whenever they ran.
    `item_cost_usd` has what the runs of each item cost, of those that ended that day.
    """

    day: str | None
    flow: str
    runs: int = 0
    cost_usd: float | None = None
    runs_without_cost: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    opened: int = 0
    merged: int = 0
    closed: int = 0
    merged_cost_usd: dict[str, float | None] = {}
    item_cost_usd: dict[str, float] = {}


def spending(log: Log, since: float, flow: str | None = None) -> list[Spent]:
    """Oldest first. An attempt is charged to the day on which it ended."""
    days: dict[tuple[str, str], Spent] = {}
    reopened: set[str] = set()
    for record in records_since(log, since, flow, notable=True):
        for event in reversed(record.events):
            if isinstance(event, DeliveryRetried):
                reopened.add(event.slot)
            if not isinstance(event, Counted) or flow not in (None, event.flow):
                continue
            if not isinstance(event, Ended) or (
                event.verdict.report and event.slot not in reopened
            ):
                key = log.state.zone.iso(record.at)[:10], event.flow
                _add(days.setdefault(key, Spent(*key)), event)
    _price_merged(log, [spent for spent in days.values() if spent.merged])
    return [days[key] for key in sorted(days)]


def _add(spent: Spent, event: Counted) -> None:
    if isinstance(event, Charged):
        spent.cost_usd = add_cost(spent.cost_usd, event.usd)
    elif isinstance(event, PullRequestOpened):
        spent.opened += 1
    elif isinstance(event, PullRequestClosed):
        spent.merged += event.is_merged
        spent.closed += not event.is_merged
        spent.merged_cost_usd |= {event.url: None} if event.is_merged else {}
    else:
        report = event.verdict.report
        spent.runs += 1
        # Only its reviewer may have told of a cost.
        is_in_part = report is not None and report.cost_usd is None and report.turns > 0
        spent.runs_without_cost += event.cost_usd is None or is_in_part
        if event.cost_usd is not None:  # a run that waited may have spent it all on an earlier day
            spent.cost_usd = spent.cost_usd or 0.0
            if (key := event.item) is not None:
                costs = spent.item_cost_usd
                costs[key] = round(costs.get(key, 0.0) + event.cost_usd, 6)
        if report and report.input_tokens is not None:
            spent.input_tokens = (spent.input_tokens or 0) + report.input_tokens
            spent.output_tokens = (spent.output_tokens or 0) + (report.output_tokens or 0)


def _price_merged(log: Log, days: list[Spent]) -> None:
    """Read back until each has been opened. The run that did that ended later."""
    costs = {url: spent.merged_cost_usd for spent in days for url in spent.merged_cost_usd}
    unopened, counted = set(costs), set[str]()
    for row in open_rows(log.state):
        if (url := row.pull_request or "") in costs:
            costs[url][url] = row.cost_usd
            counted.add(row.slot or "")
    for record in log.backward(containing=b"pull_request") if costs else ():
        for event in record.events:
            if type(event) is PullRequestOpened:
                unopened.discard(event.url)
            elif type(event) is Ended and (url := event.pull_request or "") in costs:
                if event.slot not in counted:
                    costs[url][url] = add_cost(costs[url][url], event.cost_usd)
                counted.add(event.slot)
        if not unopened:
            return
