"""How commands print: aligned tables, relative times, JSON, and colour only on a terminal."""

import os
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

import msgspec

from fsmcron.base.text import plain
from fsmcron.schedule.notation import format_duration
from fsmcron.schedule.zone import Zone

GREEN, RED, YELLOW, BLUE, DIM, BOLD = "32", "31", "33", "36", "2", "1"
COLOURS = {
    "succeeded": GREEN,
    "done": GREEN,
    "failed": RED,
    "set_aside": RED,
    "lost": RED,
    "broken": RED,
    "killed": YELLOW,
    "missed": YELLOW,
    "paused": YELLOW,
    "held": YELLOW,
    "waiting": YELLOW,
    "gated": BLUE,
    "running": BLUE,
    "skipped": DIM,
}


def print_json(value: object) -> None:
    print_json_lines([value])


def print_json_lines(values: Iterable[object]) -> None:
    encode, write = msgspec.json.Encoder().encode, sys.stdout.buffer.write
    sys.stdout.flush()
    for value in values:
        write(encode(value) + b"\n")


def paint(text: str, colour: str | None = None) -> str:
    """Colour `text`; by default, with the colour of the state or outcome that it starts with."""
    colour = colour or COLOURS.get(text.partition(" ")[0])
    return f"\x1b[{colour}m{text}\x1b[0m" if colour and has_colour() else text


def has_colour() -> bool:
    return (
        sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    )


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[str]], painted: Sequence[int] = ()
) -> None:
    """Columns with nothing in them are left out. Cells in `painted` columns get their colour."""
    cells = [[plain(cell) for cell in row] for row in rows]
    used = [n for n in range(len(headers)) if any(row[n] for row in cells)]
    widths = {n: max(len(headers[n]), *(len(row[n]) for row in cells)) for n in used}
    coloured = painted if has_colour() else ()
    lines = [paint("  ".join(headers[n].ljust(widths[n]) for n in used).rstrip(), BOLD)]
    for row in cells:
        padded = (
            (paint(row[n]) if n in coloured else row[n]) + " " * (widths[n] - len(row[n]))
            for n in used
        )
        lines.append("  ".join(padded).rstrip())
    print("\n".join(lines))


def print_fields(fields: Sequence[tuple[str, object]], indent: int = 0) -> None:
    """Each label with its value, whose further lines are aligned under the first."""
    width = indent + max(len(label) for label, _ in fields) + 2
    for label, value in fields:
        text = plain(str(value), lines=True).replace("\n", "\n" + " " * width)
        print(f"{' ' * indent + label:{width}}{text}".rstrip())


def print_warnings(warnings: Iterable[str], file: TextIO | None = None) -> None:
    for warning in warnings:
        print(paint(f"! {plain(warning)}", YELLOW), file=file)


def relative(instant: float | None, now: float) -> str:
    if instant is None:
        return ""
    if abs(instant - now) < 1:
        return "now"
    span = format_duration(instant - now)
    return f"in {span}" if instant > now else f"{span} ago"


def local_time(instant: float, zone: Zone) -> str:
    return zone.iso(instant)[:19].replace("T", " ")


def dollars(usd: float | None) -> str:
    if usd is None:
        return ""
    return f"${usd:.3f}" if 0 < usd < 0.1 else f"${usd:.2f}"
