"""`run --wait` for a flow with items: see each one that it took through, and say how they stand."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import plain, plural
from fsmcron.cli.waiting import NEEDS_PERSON, exit_status, news_of, sentence, standing, tidy_up
from fsmcron.control.follow import follow, wait_for_kills
from fsmcron.control.protocol import daemon_pid
from fsmcron.control.requests import submit
from fsmcron.control.taken_items import TakenItems
from fsmcron.core.inputs import Kill, LeaveItems
from fsmcron.core.values import Caller
from fsmcron.log.reader import Log
from fsmcron.views import terminal
from fsmcron.views.history import Row
from fsmcron.views.item_names import short_key
from fsmcron.views.output import OutputPrinter

FAILED, DID_NOT_RUN = 1, 3


def wait_for_items(
    log: Log, flow_id: str, taken: TakenItems, owner: Caller, interrupts: list[int], *, quiet: bool
) -> None:
    """An interrupt kills those that are at work. The rest stay queued."""
    outputs, said = _Outputs(log.home), set[str]()
    for events in follow(log):
        taken.read(events)
        if interrupts:
            _kill(log, flow_id, taken, owner)
        is_over = interrupts or not taken.can_go_on(has_daemon=daemon_pid(log.home) is not None)
        if not quiet:
            outputs.print_more(
                taken.begun_rows() if events or is_over else None, is_last=bool(is_over)
            )
        if is_over:
            tidy_up(log, flow_id)
            return
        for slot in taken.slots():
            if slot.held != "parallel" and (news := news_of(log.find(flow_id), slot)):
                if news not in said:
                    print(f"{flow_id}: {plain(news)}", file=sys.stderr)
                said.add(news)


def print_outcomes(args: argparse.Namespace, log: Log, listing: Row, rows: list[Row]) -> int:
    """Returns the exit status, which is that of the item that most needs looking at."""
    if args.json:
        zone = log.state.zone
        terminal.print_json(listing.to_json(zone) | {"items": [row.to_json(zone) for row in rows]})
    else:
        lines = _lines(log, listing, rows) if rows else standing(log, listing)
        print(plain("\n".join(lines), lines=True), file=sys.stderr)
    statuses = set(map(_status, rows)) or {exit_status(listing)}
    return next((each for each in (FAILED, NEEDS_PERSON, DID_NOT_RUN) if each in statuses), 0)


def _status(row: Row) -> int:
    if row.reason in ("invalid", "preflight_error"):
        return FAILED
    return exit_status(row) or (0 if row.outcome == "succeeded" else DID_NOT_RUN)


def _lines(log: Log, listing: Row, rows: list[Row]) -> Iterator[str]:
    for row in rows:
        yield from standing(log, row) if row.run else [sentence(row)]
    counts = Counter(row.outcome for row in rows)
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
    if listing.reason == "listed":
        yield f"{listing.flow} listed: {listing.detail}."
    yield f"{listing.flow} had {plural(len(rows), 'item')}: {outcomes}."
    if counts.keys() != {"succeeded"}:
        yield f"To see what comes next for each: fsmcron items {listing.flow}"


def _kill(log: Log, flow_id: str, taken: TakenItems, owner: Caller) -> None:
    # Or else the end of each would start the next, with nobody left to see it through.
    submit(log.home, LeaveItems(flow_id, owner))
    taken.read(event for record in log.follow() for event in record.events)
    for run in [slot.id for slot in taken.slots() if slot.process]:
        with suppress(UserError):  # it has just ended
            submit(log.home, Kill(flow_id, owner, run))
    wait_for_kills(Log.open(log.home), flow_id)
    taken.read(event for record in log.follow() for event in record.events)


class _Outputs:
    """One run's output at a time, so that those at work together are not mixed up."""

    def __init__(self, home: Home) -> None:
        self._home, self._rows = home, list[Row]()
        self._printers: dict[str, OutputPrinter] = {}
        self._current: str | None = None
        self._printed = set[str | None]()  # runs that are over

    def print_more(self, rows: list[Row] | None, *, is_last: bool) -> None:
        """`rows` are None if they have not changed."""
        self._rows = [it for it in rows or self._rows if it.run not in self._printed]
        for row in sorted(self._rows, key=lambda row: row.run != self._current):
            if not (run := row.run):
                continue
            if run not in self._printers:
                self._printers[run] = OutputPrinter(self._home, run)
                heading = f"-- run {run}, for {short_key(row.item or '')}"
                print(heading, file=sys.stderr, flush=True)
            self._current, printer = run, self._printers[run]
            printer.print_more()
            if row.outcome == "running" and not is_last:
                return
            printer.end_line()
            if row.outcome not in ("running", "held"):
                self._printed.add(run)
