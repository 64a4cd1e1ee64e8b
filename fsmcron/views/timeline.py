"""One strip a flow: a span of time cut into cells, each named for the most telling thing in it."""

from collections.abc import Iterator

from fsmcron.core import events as e
from fsmcron.log.reader import Log
from fsmcron.log.record import Record
from fsmcron.views.history import Row, open_rows, rows_in

# Where several fall in one cell, the latest in this list shows.
KINDS = ("idle", "down", "missed", "skipped", "paused", "held", "asleep", "ran", "failed")
_KIND_OF = {"succeeded": "ran", "running": "ran", "killed": "failed", "lost": "failed"}


class Timeline:
    """The strips from `start` to `end`. Reads the log backward, and no further than `start`."""

    def __init__(self, log: Log, flow: str | None, start: float, end: float, width: int) -> None:
        self.start, self.end, self.width = start, end, width
        self.cell_seconds = (end - start) / width
        self._log, self._only = log, flow
        self._cells: dict[str | None, bytearray] = {None: bytearray(width)}
        state = log.state
        flows = [each for each in state.flows.values() if flow in (None, each.id)]
        self._cells |= {each.id: bytearray(width) for each in flows if each.exists or flow}
        # While reading backward: until when each pause or open slot lasted.
        self._paused_until = {each.id: end for each in flows if each.state == "paused"}
        self._next_news = {slot.id: end for each in flows for slot in each.slots}
        for row in (*open_rows(state, flow), *rows_in(self._records(), flow)):
            self._mark_row(row)
        for id, until in self._paused_until.items():
            self._mark(id, "paused", start, until)

    def strips(self) -> dict[str, list[str]]:
        machine = self._cells[None]
        return {
            id: [KINDS[max(pair)] for pair in zip(self._cells[id], machine, strict=True)]
            for id in sorted(filter(None, self._cells))
        }

    def _records(self) -> Iterator[Record]:
        for record in self._log.backward():
            if record.at < self.start:
                return
            for event in reversed(record.events):
                self._mark_event(event, record.at)
            yield record

    def _mark_event(self, event: e.Event, at: float) -> None:
        if isinstance(event, e.Slept):
            # Only cells that are mostly asleep, so that a nap hides nothing.
            half = self.cell_seconds / 2
            self._mark(None, "asleep", event.since + half, at - half)
        elif isinstance(event, e.Moved):
            if event.dest == "paused":
                self._mark(event.flow, "paused", at, self._paused_until.pop(event.flow, at))
            if event.source == "paused":
                self._paused_until[event.flow] = at
        elif isinstance(event, e.Held | e.StepStarted | e.Ended):
            if isinstance(event, e.Held) and event.reason != "health_check":
                self._mark(event.flow, "held", at, self._next_news.get(event.slot, at))
            self._next_news[event.slot] = at
        elif isinstance(event, e.Opened):
            self._next_news.pop(event.slot, None)

    def _mark_row(self, row: Row) -> None:
        kind = _KIND_OF.get(row.outcome, row.outcome)
        if row.outcome == "running":
            self._mark(row.flow, kind, row.started or row.due, self.end)
        elif row.started and row.ended:
            self._mark(row.flow, kind, row.started, row.ended)
        else:
            kind = row.reason if row.reason in ("paused", "asleep", "down") else kind
            self._mark(row.flow, kind, row.due, row.last or row.due)

    def _mark(self, flow: str | None, kind: str, first: float, last: float) -> None:
        """With no `flow`, it is the machine's mark, which shows in every strip."""
        is_other_flow = flow and self._only and flow != self._only
        if is_other_flow or last < max(first, self.start) or first > self.end:
            return
        cells, rank = self._cells.setdefault(flow, bytearray(self.width)), KINDS.index(kind)
        for index in range(self._cell(first), self._cell(last) + 1):
            cells[index] = max(cells[index], rank)

    def _cell(self, instant: float) -> int:
        return min(max(int((instant - self.start) / self.cell_seconds), 0), self.width - 1)
