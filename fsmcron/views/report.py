"""What needs a person, and what failed, was done and was quiet since some time.

Slots are counted as they are read, and only the log's files since that time are opened.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from fsmcron.core.events import Charged, PullRequestClosed, PullRequestOpened
from fsmcron.core.state import FlowState
from fsmcron.log.reader import Log
from fsmcron.log.record import Record
from fsmcron.views.history import FAILURES, Row, add_cost, records_since, rows_in
from fsmcron.views.needs import Need, needs_of, still_failing
from fsmcron.views.status import is_failing, state_word

# A slot that is skipped for one of these had work that was not done, or could not find out.
BAD_SKIPS = ("preflight_error", "budget")


class Failed(Struct):
    """A flow's slots that went wrong in one way. The other fields are those of the latest."""

    flow: str
    outcome: str
    reason: str | None
    detail: str | None
    evidence: str | None
    run: str | None
    item: str | None
    time: str
    command: str
    has_recovered: bool
    count: int = 0
    cost_usd: float | None = None


class Done(Struct):
    """A flow's successes. `run` and `answer` are those of the latest."""

    flow: str
    count: int = 0
    cost_usd: float | None = None
    run: str | None = None
    answer: str | None = None
    pull_requests: list[str] = []
    merged: list[str] = []


class Quiet(Struct):
    """A flow with nothing to tell. `slots` counts those that it had, by their reasons."""

    flow: str
    state: str
    slots: dict[str, int]


class Summary(Struct):
    """`cost_usd` is all that was spent in that time, by runs that are not over too."""

    since: str
    until: str
    cost_usd: float | None
    needs_you: list[Need]
    failed: list[Failed]
    done: list[Done]
    quiet: list[Quiet]


def summarize(
    log: Log, flows: Sequence[FlowState], problems: Sequence[Need], since: float, now: float
) -> Summary:
    """`problems` are those of the daemon and the home."""
    tally, zone = _Tally(log), log.state.zone
    for row in rows_in(tally.records(since)):
        tally.add(row)
    needs = [*problems, *(need for flow in flows for need in needs_of(flow))]
    # A laptop misses slots every night. That is news only if the flow then did nothing at all.
    failed = [
        each
        for each in tally.failed.values()
        if each.outcome != "missed" or each.flow not in tally.served
    ]
    failed.sort(key=lambda each: (each.has_recovered, each.flow))
    done = sorted(tally.done.values(), key=lambda each: (not each.pull_requests, each.flow))
    told = {need.flow for need in needs} | {each.flow for each in failed} | tally.done.keys()
    # It failed before that time, and has not run since, which must not pass for a quiet night.
    failing = [
        flow for flow in flows if flow.id not in told and is_failing(flow) and not flow.pause
    ]
    needs += map(still_failing, failing)
    told |= {flow.id for flow in failing}
    quiet = [
        Quiet(flow.id, state_word(flow), dict(tally.reasons[flow.id]))
        for flow in flows
        if flow.id not in told
    ]
    return Summary(zone.iso(since), zone.iso(now), tally.cost_usd, needs, failed, done, quiet)


class _Tally:
    """It is given the newest first."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._succeeded: set[tuple[str, str | None]] = set()
        self.cost_usd: float | None = None
        self.failed: dict[tuple[str, str, str | None, int | None], Failed] = {}
        self.done: dict[str, Done] = {}
        self.reasons: dict[str, Counter[str]] = defaultdict(Counter)
        self.served: set[str] = set()

    def records(self, since: float) -> Iterator[Record]:
        """Those since then, of which it notes what no row has."""
        for record in records_since(self._log, since):
            for event in record.events:
                if type(event) is Charged:
                    self.cost_usd = add_cost(self.cost_usd, event.usd)
                elif type(event) is PullRequestOpened:
                    self._link(event.flow, event.url)
                elif type(event) is PullRequestClosed and event.is_merged:
                    self._link(event.flow, event.url).merged.append(event.url)
            yield record

    def add(self, row: Row) -> None:
        self.reasons[row.flow][row.reason or row.outcome] += row.count
        if row.outcome != "missed":
            self.served.add(row.flow)
        if row.outcome == "succeeded":
            self._succeeded.add((row.flow, row.item))
            if row.reason != "nothing":
                self._add_success(row)
        elif _went_wrong(row):
            self._add_failure(row)

    def _add_success(self, row: Row) -> None:
        done = self._link(row.flow, row.pull_request)
        if not done.count:
            done.run, done.answer = row.run, (row.report and row.report.answer) or None
        done.count, done.cost_usd = done.count + 1, add_cost(done.cost_usd, row.cost_usd)

    def _add_failure(self, row: Row) -> None:
        has_recovered = (row.flow, row.item) in self._succeeded
        key = row.flow, row.outcome, row.reason, row.exit_code
        if not (failed := self.failed.get(key)):
            failed = self.failed[key] = Failed(
                row.flow,
                row.outcome,
                row.reason,
                row.detail,
                row.evidence,
                row.run,
                row.item,
                self._log.state.zone.iso(row.ended or row.last or row.due),
                f"fsmcron why {row.slot or row.flow}",
                has_recovered,
            )
        failed.has_recovered &= has_recovered
        failed.count += row.count
        failed.cost_usd = add_cost(failed.cost_usd, row.cost_usd)

    def _link(self, flow: str, url: str | None) -> Done:
        done = self.done.get(flow) or self.done.setdefault(flow, Done(flow))
        if url and url not in done.pull_requests:
            done.pull_requests.append(url)
        return done


def _went_wrong(row: Row) -> bool:
    if row.outcome == "skipped":
        return row.reason in BAD_SKIPS
    return row.outcome in (*FAILURES, "missed", "killed") and row.reason != "rejected"
