"""How commands print: aligned tables, relative times, JSON, and colour only on a terminal."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

import msgspec

from fsmcron.base.text import plain
from fsmcron.schedule.notation import format_duration
from fsmcron.schedule.zone import Zone

GREEN, RED, YELLOW, BLUE, DIM, BOLD = "32", "31", "33", "36", "2", "1"
# A table's column of sentences.
PROSE_HEADERS = ("NOTE", "WHY")
# A word, or a command that we suggest, which goes on to the next punctuation outside its quotes.
UNBROKEN = (
    r"(?:\(|(?<=[:;] )|(?<=\b[Rr]un |\b[Ss]ee |\btry )|(?<=\bwith |\bthen )|^)"
    r"""fsmcron (?:'[^']*'|"[^"]*"|[^;,.:)]|[,.:](?! ))*[^ ]*|[^ ]+|(?<= )(?= )"""
)
COLOURS = {
    "succeeded": GREEN,
    "done": GREEN,
    "failed": RED,
    "set_aside": RED,
    "lost": RED,
    "broken": RED,
    "failing": RED,
    "tripped": RED,
    "killed": YELLOW,
    "missed": YELLOW,
    "paused": YELLOW,
    "held": YELLOW,
    "waiting": YELLOW,
    "gated": BLUE,
    "CI": BLUE,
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


def screen_width() -> int:
    """A pipe has no edge, so that each row stays one line for grep."""
    if not sys.stdout.isatty():
        return sys.maxsize
    return os.get_terminal_size(sys.stdout.fileno()).columns or sys.maxsize


def width_of(text: str) -> int:
    """In a terminal's columns, of which a Chinese character takes two and an accent none."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def wrapped(text: str, width: int, hanging: int = 0) -> list[str]:
    """Neither a word nor a command is ever split, so that both can be copied.

    Lines after the first have `hanging` fewer columns.
    """
    if width_of(text) <= width:
        return [text]
    lines: list[str] = []
    for part in re.findall(UNBROKEN, text):
        room = width - hanging if len(lines) > 1 else width
        if lines and width_of(f"{lines[-1]} {part}") <= room:
            lines[-1] += f" {part}"
        elif part:
            lines.append(part)
    return lines


def print_wrapped(text: str, indent: int = 0, colour: str | None = None) -> None:
    """One line, or on a narrow screen several, of which the later ones are indented more."""
    screen = screen_width()
    for n, line in enumerate(wrapped(plain(text), screen - indent, hanging=2)):
        margin, room = indent + 2 if n else indent, screen - width_of(line)
        # A command or an address gives up some of its margin, if it then fits.
        print(
            " " * (room if 0 < room < margin else margin)
            + (paint(line, colour) if colour else line)
        )


def print_table(
    headers: Sequence[str],
    rows: Iterable[Sequence[str]],
    painted: Sequence[int] = (),
    spare: Sequence[int] = (),
) -> None:
    """Columns with nothing in them are left out. Cells in `painted` columns get their colour.

    On a narrow screen the `spare` columns go, in that order. Any other cell that does not fit is
    printed under its row.
    """
    cells, screen = [[plain(cell) for cell in row] for row in rows], screen_width()
    used = [n for n in range(len(headers)) if any(row[n] for row in cells)]
    widths = {n: max(len(headers[n]), *(width_of(row[n]) for row in cells)) for n in used}
    prose = used.pop() if used[1:] and headers[used[-1]] in PROSE_HEADERS else None

    def span(columns: Iterable[int]) -> int:
        return sum(widths[n] + 2 for n in columns) - 2

    for n in spare:
        if n in used and span(used) > screen:
            used.remove(n)
    beside = used[:1]
    for n in sorted(used[1:], key=lambda n: n not in painted[:1]):
        if span([*beside, n]) <= screen:
            beside.append(n)
    beside.sort()
    under, margin = [n for n in used if n not in beside], span(beside) + 2
    lines, coloured, has_prose_beside = [], painted if has_colour() else (), False
    for row in cells:
        padded = [
            (paint(row[n]) if n in coloured else row[n]) + " " * (widths[n] - width_of(row[n]))
            for n in beside
        ]
        words = "" if prose is None else row[prose]
        if words and not under and margin + width_of(words) <= screen:
            padded, words, has_prose_beside = [*padded, words], "", True
        facts = ", ".join(f"{headers[n].lower()} {row[n]}".lstrip() for n in under if row[n])
        lines.append("  ".join(padded).rstrip())
        if below := "; ".join(filter(None, (facts, words))):
            lines += [f"  {line}" for line in wrapped(below, screen - 2)]
    titles = [headers[n].ljust(widths[n]) for n in beside]
    titles += [headers[prose]] if prose is not None and has_prose_beside else []
    lines.insert(0, paint("  ".join(titles).rstrip(), BOLD))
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
