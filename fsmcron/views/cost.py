"""What agents have spent, by flow and local day, counted from the log."""

from msgspec import Struct

from fsmcron.core.events import Charged, Ended
from fsmcron.log.reader import Log


class Spent(Struct):
    """One flow's day. A cost that no run reported is None, and never 0."""

    day: str | None
    flow: str
    runs: int = 0
    cost_usd: float | None = None
    runs_without_cost: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None


def spending(log: Log, since: float, flow: str | None = None) -> list[Spent]:
    """Oldest first. An attempt is charged to the day on which it ended."""
    days: dict[tuple[str, str], Spent] = {}
    for record in log.backward(flow):
        if record.at < since:
            break
        for event in record.events:
            if not isinstance(event, Charged | Ended) or flow not in (None, event.flow):
                continue
            if isinstance(event, Charged) or event.verdict.report:
                key = log.state.zone.iso(record.at)[:10], event.flow
                _add(days.setdefault(key, Spent(*key)), event)
    return [days[key] for key in sorted(days)]


def _add(spent: Spent, event: Charged | Ended) -> None:
    if isinstance(event, Charged):
        spent.cost_usd = round((spent.cost_usd or 0.0) + event.usd, 6)
        return
    report = event.verdict.report
    spent.runs += 1
    spent.runs_without_cost += event.cost_usd is None
    if report and report.input_tokens is not None:
        spent.input_tokens = (spent.input_tokens or 0) + report.input_tokens
        spent.output_tokens = (spent.output_tokens or 0) + (report.output_tokens or 0)
