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
from fsmcron.views.status import next_due, remark
from fsmcron.views.waiting import open_runs, parked_slots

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
NEEDS_ATTENTION = ("broken", "tripped", "waiting")
FIXED_WIDTHS = {"STATE": 7, "NEXT": 10, "RECENT": STRIP_LENGTH, "24H": 7}
GAP, ROOM_FOR_NOTE = 2, 16


def word_for(flow: FlowState) -> str:
    """Its state, made more exact where a person would want that."""
    processes = [slot.process for slot in flow.slots if slot.process]
    if parked_slots(flow) or any(each.progress.activity == "waiting" for each in processes):
        return "waiting"
    if flow.error and flow.state != "running":
        return "broken"
    if flow.state == "paused" and flow.pause and flow.pause.reason == "circuit_breaker":
        return "tripped"
    return "held" if flow.state == "gated" and not processes else flow.state


def heading(state: State, flows: Sequence[FlowState], problem: str | None, now: float) -> Text:
    words = [word_for(flow) for flow in flows]
    parts = [Text("fsmcron", "bold"), Text(plural(len(flows), "flow"))]
    if problem:
        parts.insert(1, Text(plain(problem), "bold red"))
    for word in (*NEEDS_ATTENTION, "running", "held", "paused"):
        if number := words.count(word):
            parts.append(Text(f"{number} {word}", _style(word)))
    if spent := spent_today(state.spend, now):
        parts.append(Text(f"{terminal.dollars(spent)} in 24 h"))
    return Text(" · ", no_wrap=True, overflow="ellipsis").join(parts)


def table(
    state: State,
    flows: Sequence[FlowState],
    selected: str | None,
    outcomes: Mapping[str, list[str]],
    widths: tuple[int, int],
    now: float,
) -> Table:
    """`widths` are those of the screen and of the longest id."""
    spare = widths[0] - sum(width + GAP for width in FIXED_WIDTHS.values()) - 1
    columns = {"FLOW": max(min(widths[1], spare - 1, 40), 4) + 1, **FIXED_WIDTHS}
    if (left := spare - columns["FLOW"] - GAP) >= ROOM_FOR_NOTE:
        columns["NOTE"] = left
    drawn = Table(box=None, header_style="bold dim", pad_edge=False, expand=True)
    for title, width in columns.items():
        drawn.add_column(f" {title}" if title == "FLOW" else title, width=width, no_wrap=True)
    for flow in flows:
        word, is_selected = word_for(flow), flow.id == selected
        marks = ((MARKS[each], _style(each)) for each in outcomes.get(flow.id, ()))
        cells = (
            Text(f"{'▌' if is_selected else ' '}{flow.id}"),
            Text(word, _style(word)),
            Text(terminal.relative(next_due(flow), now)),
            Text.assemble(*marks),
            Text(terminal.dollars(spent_today(flow.spend, now) or None)),
            Text(plain(remark(state, flow)), "dim"),
        )
        drawn.add_row(*cells[: len(columns)], style="bold on grey23" if is_selected else None)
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
    colour = terminal.RED if word == "tripped" else terminal.COLOURS.get(word)
    return STYLES.get(colour or "", "")
