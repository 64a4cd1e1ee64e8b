"""The slower things that the view shows. Each is read for the rows on the screen only."""

import os
import re
import time
from collections.abc import Iterable
from itertools import groupby, islice

from fsmcron.agents.run_files import OUTPUT_FILE, TRANSCRIPT_FILE
from fsmcron.agents.task import task_in
from fsmcron.agents.transcript import Piece, pieces_of
from fsmcron.base.home import Home
from fsmcron.base.regular import regular
from fsmcron.base.text import ESCAPES, plain
from fsmcron.log.reader import Log
from fsmcron.views.history import Row, rows_in

STRIP_LENGTH = 12
TAIL_BYTES, SCREEN_BYTES, MOST_LINES = 256 * 1024, 32 * 1024, 200
SEARCH_SECONDS = 0.3


class Strips:
    """Flows' latest outcomes, oldest first. `update` is for a thread: it has a Log of its own."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._log: Log | None = None
        self._read_at: dict[str, int] = {}
        self._rows: dict[str, list[Row]] = {}
        self.outcomes: dict[str, list[str]] = {}

    def update(self, ids: Iterable[str]) -> None:
        """It stops after a moment, so that the first rows show while a large log is searched."""
        log = self._log = self._log or Log.open(self._home)
        log.catch_up()
        deadline = time.monotonic() + SEARCH_SECONDS
        for id in ids:
            flow, since = log.state.flows.get(id), self._read_at.get(id, 0)
            if flow and flow.seq > since and time.monotonic() < deadline:
                rows = islice(rows_in(log.backward(id, after=since), id), STRIP_LENGTH)
                newer = list(rows)[::-1]
                again = {row.slot for row in newer if row.slot}  # delivered at a later try
                older = [row for row in self._rows.get(id, ()) if row.slot not in again]
                self._rows[id] = (older + newer)[-STRIP_LENGTH:]
                self.outcomes[id] = [row.outcome for row in self._rows[id]]
                self._read_at[id] = log.state.seq


def output_tail(home: Home, run: str) -> list[Piece] | None:
    """The end of a run's output, a line a piece, or None if it has none."""
    task = task_in(folder := home.run_folder(run))
    name = TRANSCRIPT_FILE if task and task.terminal else OUTPUT_FILE
    try:
        with open(f"{folder}/{name}", "rb", opener=regular) as file:
            skipped = file.seek(max(os.fstat(file.fileno()).st_size - TAIL_BYTES, 0))
            data = file.read(TAIL_BYTES)
    except OSError:
        return None
    if not task:
        return _lines([Piece("text", data[-SCREEN_BYTES:].decode(errors="replace"))])
    whole = data.split(b"\n")[1 if skipped else 0 : -1]
    return _lines(piece for line in whole for piece in pieces_of(task.flow.agent, line))


def _lines(pieces: Iterable[Piece]) -> list[Piece]:
    lines = []
    for kind, alike in groupby(pieces, lambda piece: piece.kind):
        text = ("" if kind == "delta" else "\n").join(piece.text for piece in alike)
        for line in re.sub(ESCAPES, "", text[-SCREEN_BYTES:]).rstrip().split("\n")[-MOST_LINES:]:
            # After a carriage return, as in a progress bar, only what came last is to be seen.
            lines.append(Piece(kind, plain(line.rstrip("\r").rpartition("\r")[2].expandtabs())))
    return lines
