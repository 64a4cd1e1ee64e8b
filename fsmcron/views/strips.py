"""Draw `history --timeline`."""

import shutil
from collections.abc import Iterable
from itertools import groupby

from fsmcron.base.clock import SystemClock
from fsmcron.log.reader import Log
from fsmcron.schedule.notation import format_duration
from fsmcron.views import terminal
from fsmcron.views.timeline import Timeline

# Each has its own shape, so that the picture reads without colour.
MARKS = {
    "ran": ("█", terminal.GREEN),
    "failed": ("X", terminal.RED),
    "skipped": ("-", terminal.DIM),
    "held": ("▒", terminal.YELLOW),
    "paused": ("=", terminal.YELLOW),
    "missed": ("!", terminal.YELLOW),
    "asleep": ("z", terminal.BLUE),
    "down": ("_", terminal.RED),
    "idle": ("·", terminal.DIM),
}
FEWEST_CELLS = 40


def print_strips(log: Log, flow: str | None, seconds: float, *, as_json: bool) -> None:
    """The last `seconds` up to now; for a log that ends outside them, up to its end."""
    state, now = log.state, SystemClock().read().wall
    end = now if state.at <= now < state.at + seconds else state.at
    begun = min((segment.first_at for segment in log.segments if segment.size), default=end)

    def draw(ids: Iterable[str]) -> tuple[Timeline, int]:
        margin = max(map(len, ids), default=0) + 2
        width = max(shutil.get_terminal_size().columns - margin, FEWEST_CELLS)
        return Timeline(log, flow, min(max(end - seconds, begun), end - width), end, width), margin

    timeline, margin = draw([flow] if flow else state.flows)
    if any(len(id) + 2 > margin for id in timeline.strips()):  # a job that has left the state
        timeline, margin = draw(timeline.strips())
    strips, zone, width = timeline.strips(), state.zone, timeline.width
    if as_json:
        span = {"from": zone.iso(timeline.start), "until": zone.iso(end)}
        terminal.print_json_lines(
            {"flow": id, **span, "cells": cells} for id, cells in strips.items()
        )
        return
    if not strips:
        print("No slot has come yet.")
        return
    first, last = (terminal.local_time(instant, zone)[:16] for instant in (timeline.start, end))
    print(" " * margin + first + last.rjust(width - len(first)))
    for id, cells in strips.items():
        print(id.ljust(margin) + "".join(_draw(kind, len([*run])) for kind, run in groupby(cells)))
    print("\n" + "  ".join(f"{_draw(kind)} {kind}" for kind in MARKS if kind != "idle"))
    print(f"One cell is {format_duration(timeline.cell_seconds)}.")


def _draw(kind: str, count: int = 1) -> str:
    mark, colour = MARKS[kind]
    return terminal.paint(mark * count, colour)
