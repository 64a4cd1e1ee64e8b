"""Turn the state into text. Users' words go in as Text, which is never read as markup."""

from collections.abc import Mapping, Sequence

from rich.table import Table
from rich.text import Text

from fsmcron.agents.transcript import Piece
from fsmcron.base.text import plain, plural
from fsmcron.core.state import FlowState, State, spent_today
from fsmcron.top.reading import STRIP_LENGTH
from fsmcron.views import output, terminal
from fsmcron.views.item_names import run_name
from fsmcron.views.status import NEEDS_ATTENTION, next_due, remark, state_word
from fsmcron.views.waiting import open_runs

STYLES = {
    terminal.GREEN: "green",
    terminal.RED: "red",
    terminal.YELLOW: "yellow",
    terminal.BLUE: "cyan",
    terminal.DIM: "dim",
    terminal.BOLD: "bold",
}
# Each has its own shape, so that a strip reads without colour.
MARKS = {"succeeded": "■", "failed": "x", "lost": "?", "killed": "k", "skipped": "·", "missed": "!"}
FIXED_WIDTHS = {"STATE": 7, "NEXT": 10, "RECENT": STRIP_LENGTH, "24H": 7}
GAP, ROOM_FOR_NOTE, ROOM_FOR_ID = 2, 16, 20
# On a narrow screen these go, in this order, until the ids have room.
SPARE = ("24H", "NEXT")


def heading(state: State, flows: Sequence[FlowState], problem: str | None, now: float) -> Text:
    words = [state_word(flow) for flow in flows]
    parts = [Text("fsmcron", "bold")]
    if problem:
        parts.append(Text(plain(problem), "bold red"))
    for word in (*NEEDS_ATTENTION, "running", "CI wait", "held", "paused"):
        if number := words.count(word):
            parts.append(Text(f"{number} {word}", _style(word)))
    parts.append(Text(plural(len(flows), "flow")))
    if spent := spent_today(state.spend, now):
        parts.append(Text(f"{terminal.dollars(spent)} in 24 h"))
    return Text(" · ", no_wrap=True, overflow="ellipsis").join(parts)


def table(
    state: State,
    flows: Sequence[FlowState],
    selected: str | None,
    outcomes: Mapping[str, list[str]],
    now: float,
    *,
    screen_width: int,
    id_width: int,
) -> Table:
    fixed = dict(FIXED_WIDTHS)
    spare = screen_width - sum(width + GAP for width in fixed.values()) - 1
    for title in SPARE:
        if spare - 1 < min(id_width, ROOM_FOR_ID):
            spare += fixed.pop(title) + GAP
    columns = {"FLOW": max(min(id_width, spare - 1, 40), 4) + 1, **fixed}
    if (left := spare - columns["FLOW"] - GAP) >= ROOM_FOR_NOTE:
        columns["NOTE"] = left
    drawn = Table(box=None, header_style="bold dim", pad_edge=False, expand=True)
    for title, width in columns.items():
        drawn.add_column(f" {title}" if title == "FLOW" else title, width=width, no_wrap=True)
    for flow in flows:
        word, is_selected = state_word(flow), flow.id == selected
        marks = ((MARKS[each], _style(each)) for each in outcomes.get(flow.id, ()))
        cells = {
            "FLOW": Text(f"{'▌' if is_selected else ' '}{flow.id}"),
            "STATE": Text(word, _style(word)),
            "NEXT": Text(terminal.relative(next_due(flow), now)),
            "RECENT": Text.assemble(*marks),
            "24H": Text(terminal.dollars(spent_today(flow.spend, now) or None)),
            "NOTE": Text(plain(remark(state, flow)), "dim"),
        }
        drawn.add_row(*map(cells.get, columns), style="bold on grey23" if is_selected else None)
    return drawn


def output_title(flow: FlowState, run: str | None, now: float) -> Text:
    title = Text(flow.id, "bold")
    if run:
        slot, runs = flow.slot_meant(run), open_runs(flow)
        word = (
            "waiting" if slot and slot.state == "parked" else "live" if slot else flow.last_result
        )
        title.append(f" · {run_name(slot) if slot else run} · ", "not bold")
        title.append(word or "", _style("running" if word == "live" else word or ""))
        if run in runs and runs[1:]:
            title.append(f" · run {runs.index(run) + 1} of {len(runs)}, n for the next", "not bold")
        started = slot.started if slot and slot.item else flow.last_run
        title.append(f" · started {terminal.relative(started, now)}", "not bold")
    return title


def output_line(piece: Piece) -> Text:
    mark, colour = output.STYLES.get(piece.kind, ("", None))
    return Text(mark + piece.text, STYLES.get(colour or "", ""))


def _style(word: str) -> str:
    colour = terminal.COLOURS.get(word.partition(" ")[0])
    return STYLES.get(colour or "", "")
