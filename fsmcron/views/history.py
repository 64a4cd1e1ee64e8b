"""One row a slot, read from the end of the log backward, and only as far as is needed."""

import re
from collections.abc import Iterable, Iterator
from heapq import heappush, heappushpop
from math import inf
from typing import Any

from msgspec import Struct

from fsmcron.base.home import Home
from fsmcron.core.events import DeliveryRetried, Ended, Missed, StepStarted, Voided
from fsmcron.core.inputs import Exit
from fsmcron.core.state import FlowState, Slot, State
from fsmcron.core.values import Report
from fsmcron.log.reader import Log
from fsmcron.log.record import Record
from fsmcron.schedule.zone import Zone

# Jitter can close a one-shot this long before it is due.
EARLY_SECONDS = 90
FAILURES = ("failed", "lost")


class Row(Struct, gc=False):
    """What became of a slot. One row stands for `count` missed slots, from `due` to `last`."""

    flow: str
    trigger: str
    due: float
    outcome: str
    seq: int
    at: float
    slot: str | None = None
    count: int = 1
    last: float | None = None
    started: float | None = None
    ended: float | None = None
    reason: str | None = None
    detail: str | None = None
    rule: int | None = None
    evidence: str | None = None
    exit_code: int | None = None
    cost_usd: float | None = None
    attempts: int = 0
    version: str | None = None
    report: Report | None = None
    rounds: int = 0
    pull_request: str | None = None
    warning: str | None = None
    item: str | None = None
    item_version: str | None = None
    place: str | None = None  # the run that its worktree is named for, if that is another
    agent: str | None = None
    fallback_reason: str | None = None

    @property
    def warnings(self) -> tuple[str, ...]:
        return (*(self.report.warnings if self.report else ()), *filter(None, [self.warning]))

    @property
    def run(self) -> str | None:
        """The slot's id, if it was ever launched."""
        return self.slot if self.attempts else None

    @property
    def fallback_note(self) -> str | None:
        model = f" ({self.report.model})" if self.report and self.report.model else ""
        return f"on the fallback {self.agent}{model}" if self.fallback_reason else None

    def worktree(self, home: Home) -> str:
        """Where it is, if there is one. All the runs of an item share theirs."""
        return home.worktree(self.flow, self.place or self.slot or "")

    def to_json(self, zone: Zone) -> dict[str, Any]:
        report = self.report or Report()
        return {
            "flow": self.flow,
            "run": self.run,
            "trigger": self.trigger,
            "item": self.item,
            "item_version": self.item_version,
            "count": self.count,
            "due": zone.iso(self.due),
            "started": self.started and zone.iso(self.started),
            "ended": self.ended and zone.iso(self.ended),
            "outcome": self.outcome,
            "reason": self.reason,
            "detail": self.detail,
            "exit_code": self.exit_code,
            "cost_usd": self.cost_usd,
            "attempts": self.attempts,
            "rounds": self.rounds,
            "pull_request": self.pull_request,
            "version": self.version,
            "rule": self.rule,
            "evidence": self.evidence,
            "answer": report.answer or None,
            "warnings": self.warnings,
            "turns": report.turns if self.report else None,
            "input_tokens": report.input_tokens,
            "output_tokens": report.output_tokens,
            "conversation": report.conversation,
            "agent": self.agent,
            "fallback": self.fallback_reason is not None,
            "fallback_reason": self.fallback_reason,
            "model": report.model,
            "cli_version": report.cli_version,
        }


def history(
    log: Log,
    flow: str | None = None,
    limit: int | None = None,
    *,
    since: float | None = None,
    only_failed: bool = False,
) -> list[Row]:
    """The last `limit` rows by due time, oldest first.

    With `since`, only the slots that are open, or that were due or ended since then.
    """
    if limit == 0:
        return []
    rows = [] if only_failed else list(open_rows(log.state, flow))
    latest: list[float] = []
    if since is None:
        closed = rows_in(log.backward(flow, notable=only_failed), flow)
    else:
        recent = rows_in(records_since(log, since - EARLY_SECONDS, flow, notable=only_failed), flow)
        closed = (row for row in recent if max(row.last or row.due, row.ended or 0) >= since)
    for row in closed:
        # A slot is closed after it is due, so much older records cannot hold a later slot.
        if len(latest) == limit and row.at + EARLY_SECONDS < latest[0]:
            break
        if only_failed and row.outcome not in FAILURES:
            continue
        rows.append(row)
        if limit:
            (heappushpop if len(latest) == limit else heappush)(latest, row.due)
    rows.sort(key=_order)
    return rows[-limit:] if limit else rows


def records_since(
    log: Log, since: float, flow: str | None = None, *, notable: bool = False
) -> Iterator[Record]:
    """Newest first. The file in which that time falls is read whole, as a clock can be set back."""
    first = next((each.first_seq for each in reversed(log.segments) if each.first_at < since), 1)
    records = log.backward(flow, after=first - 1, notable=notable)
    return (record for record in records if record.at >= since)


def open_rows(state: State, flow: str | None = None) -> Iterator[Row]:
    """The slots that are still held or running."""
    for id in state.open_flows & {flow} if flow else state.open_flows:
        for slot in state.flows[id].slots:
            yield open_row(state, state.flows[id], slot)


def rows_in(records: Iterable[Record], flow: str | None = None) -> Iterator[Row]:
    """The rows that these records close. They come newest first, as a voiding must be met first."""
    kept: dict[tuple[str, float], int] = {}
    reopened: set[str] = set()
    for record in records:
        for event in reversed(record.events):
            if isinstance(event, Voided):
                kept.setdefault((event.flow, event.due), event.kept)
            elif isinstance(event, DeliveryRetried):
                reopened.add(event.slot)
            if not isinstance(event, (Ended, Missed)):
                continue
            if reopened and isinstance(event, Ended) and event.slot in reopened:
                continue
            row = row_of(event, record.seq, record.at)
            if kept and row.outcome == "missed":
                row.count = kept.pop((row.flow, row.due), row.count)
            if row.count and flow in (None, row.flow):
                yield row


def find_run(log: Log, run: str) -> Row | None:
    """The row of a run, live or over, by its id."""
    for row in open_rows(log.state):
        if row.slot == run:
            return row
    number = int(run[1:], 36) if re.fullmatch("r[0-9a-z]{1,12}", run) else inf
    if not 0 < number <= log.state.slots_opened:
        return None
    # On from the file that opened it, so that an old run costs no more than a recent one.
    first = max((it.first_seq for it in log.segments if it.slots_opened < number), default=1)
    found = None
    for after, upto in log.stretches(first - 1):
        if ended := next(_ends_of(log, run, after, upto), None):
            record, event = ended
            found = row_of(event, record.seq, record.at)
            if not event.is_undelivered:  # or it may have been opened again
                break
    return found


def _ends_of(log: Log, run: str, after: int, upto: int) -> Iterator[tuple[Record, Ended]]:
    for record in log.backward(containing=f'"slot":"{run}"'.encode(), after=after, upto=upto):
        yield from ((record, it) for it in record.events if type(it) is Ended and it.slot == run)


def has_printed(log: Log, run: str) -> bool:
    """Of one that is over, by the excerpts of its steps. If not, it never had a folder to prune."""
    row = find_run(log, run)
    if not row or row.report:
        return True
    for record in log.backward(row.flow, containing=f'"step":"{run}.'.encode(), upto=row.seq):
        exit = record.input
        if type(exit) is Exit and exit.step.startswith(f"{run}.") and (exit.output or exit.stderr):
            return True
        if any(type(it) is StepStarted and it.step == f"{run}.1" for it in record.events):
            break
    return False


def flow_of_run(home: Home, name: str) -> str | None:
    """`name` has the shape of a run's id."""
    log = Log.open(home)
    row = find_run(log, name) if name not in log.state.flows else None
    return row.flow if row else None


def row_of(event: Ended | Missed, seq: int, at: float) -> Row:
    if isinstance(event, Missed):
        row = Row(event.flow, "schedule", event.due, "missed", seq, at, count=event.count)
        row.last, row.reason, row.detail = event.last, event.reason, event.detail
        return row
    verdict = event.verdict
    return Row(
        event.flow,
        event.trigger,
        event.due,
        verdict.outcome,
        seq,
        at,
        event.slot,
        started=event.started,
        ended=event.ended,
        reason=verdict.reason,
        detail=verdict.detail,
        rule=verdict.rule,
        evidence=verdict.evidence,
        exit_code=verdict.exit_code,
        cost_usd=event.cost_usd,
        attempts=event.attempts,
        version=event.version,
        report=verdict.report,
        rounds=event.rounds if event.attempts else 0,
        pull_request=event.pull_request,
        warning=verdict.warning,
        item=event.item,
        item_version=event.item_version,
        place=event.place,
        agent=event.agent,
        fallback_reason=event.fallback_reason,
    )


def open_row(state: State, flow: FlowState, slot: Slot) -> Row:
    row = Row(flow.id, slot.trigger, slot.due, "held", state.seq, state.at, slot.id)
    row.attempts, row.cost_usd, row.version = slot.attempts, slot.cost_usd, slot.version
    row.started, row.rounds = slot.started, slot.round if slot.first_run else 0
    row.pull_request = slot.delivery.pull_request.url if slot.delivery.pull_request else None
    row.agent, row.fallback_reason = slot.agent, slot.agent and slot.fallback_reason
    if slot.item:
        row.item, row.item_version, row.place = slot.item.key, slot.item.version, slot.place
    if slot.state in ("parked", "resuming", "delivering"):
        row.report = slot.verdict.report if slot.verdict else None
    if not slot.process:
        row.reason, row.detail, row.evidence = slot.held, slot.detail, slot.evidence
    elif slot.state == "at_gate":
        what = "listing" if slot.step.kind == "list" else "preflight"
        row.reason, row.detail = "at_gate", f"its {what} is running"
    elif not slot.is_at_work:
        row.reason = "pr_checks"
        row.detail = f"the checks of {row.pull_request} are being looked at"
    else:
        row.outcome = "running"
    return row


def add_cost(total: float | None, usd: float | None) -> float | None:
    """A cost that nobody reported is None, and never 0."""
    return total if usd is None else round((total or 0.0) + usd, 6)


def _order(row: Row) -> tuple[float, int, str, str]:
    return row.due, len(row.slot or ""), row.slot or "", row.flow
