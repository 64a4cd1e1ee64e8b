"""The view's layout, keys and refresh. Only the rows on the screen are ever drawn."""

import asyncio
import json
import subprocess
import time
from contextlib import suppress

from rich.text import Text
from textual import events, work
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.widgets import Footer, Input, Static

from fsmcron.base.children import module_command
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import plain
from fsmcron.control.daemon_status import daemon_status
from fsmcron.core.state import FlowState, Slot, State
from fsmcron.log.reader import Log
from fsmcron.runner.sessions import interactive_run
from fsmcron.top import drawing
from fsmcron.top.dialogs import Confirm, Page, Prompt
from fsmcron.top.reading import Strips, output_tail
from fsmcron.top.review import Review, review_text
from fsmcron.views.item_names import name_to_type, run_name
from fsmcron.views.status import attention_order, listed_flows, remark
from fsmcron.views.waiting import answerable, choices, headline, open_runs, waits_for

REFRESH_SECONDS = 0.5
PING_SECONDS = 2.0
# The heading, the table's titles, the output's border and the keys.
FRAME_LINES = 5
FLOWS_SHARE = 0.6
# The footer has one line, so a narrower screen gets the keys in two.
FOOTER_COLUMNS = 76
KEYS = "r Run  p Pause/resume  k Kill  a Attach\nw Why  d Review  / Filter  q Quit"


class Top(App[str]):
    """Its result, if it has one, is the error that ended it."""

    TITLE = "fsmcron"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = None
    NOTIFICATION_TIMEOUT = 3
    CSS = """
    #heading { height: 1; padding: 0 1; background: $panel; }
    #output { height: 1fr; padding: 0 1; border: round $primary; border-title-color: $text; }
    #keys { display: none; height: 2; padding: 0 1; background: $panel; }
    #filter { display: none; }
    """
    BINDINGS = [
        Binding("r", "start", "Run"),
        Binding("p", "pause", "Pause/resume"),
        Binding("k", "kill", "Kill"),
        Binding("a", "attach", "Attach"),
        Binding("w,enter", "why", "Why"),
        Binding("d", "review", "Review"),
        # With priority it is handled before the next key, which must not pass for a command.
        Binding("slash", "filter", "Filter", priority=True),
        Binding("q,ctrl+c", "quit", "Quit"),
        Binding("n", "next_run", show=False),
        Binding("escape", "unfilter", show=False),
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home", "page(-1e9)", show=False),
        Binding("end", "page(1e9)", show=False),
    ]

    def __init__(self, home: Home) -> None:
        super().__init__()
        self._home, self._events, self._strips = home, Log.open(home), Strips(home)
        self._heading, self._table = Static(id="heading"), Static(id="flows")
        self._output, self._footer = Static(id="output"), Footer()
        self._keys = Static(KEYS, id="keys")
        self._search = Input(
            placeholder="part of an id; Esc clears",
            id="filter",
            compact=True,
            select_on_focus=False,
        )
        self._flows: list[FlowState] = []
        self._shown: list[FlowState] = []
        self._selected: FlowState | None = None
        self._chosen_run: str | None = None
        self._first = 0
        self._problem: str | None = None

    def compose(self) -> ComposeResult:
        yield from (self._heading, self._search, self._table, self._output, self._keys)
        yield self._footer

    def on_mount(self) -> None:
        self._follow()
        self._watch_daemon()

    def on_resize(self, resize: events.Resize) -> None:
        self._footer.display = resize.size.width >= FOOTER_COLUMNS
        self._keys.display = not self._footer.display
        self.call_after_refresh(self._draw)

    def on_input_changed(self) -> None:
        self._list()

    def on_input_submitted(self) -> None:
        self.set_focus(None)

    def on_mouse_scroll_down(self) -> None:
        self.action_move(1)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-1)

    def on_click(self, click: events.Click) -> None:
        row = click.screen_y - self._table.region.y - 1
        if click.widget is self._table and 0 <= row < len(self._shown):
            self._selected = self._shown[row]
            self._draw()

    def action_move(self, rows: int) -> None:
        if self._selected:
            place = self._place() + rows
            self._selected = self._flows[max(0, min(place, len(self._flows) - 1))]
            self._draw()

    def action_page(self, pages: float) -> None:
        self.action_move(int(pages) * len(self._shown))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """In a dialog, a slash is text."""
        return action != "filter" or len(self.screen_stack) == 1

    def action_filter(self) -> None:
        self._search.display = True
        self.set_focus(self._search)

    def action_unfilter(self) -> None:
        self._search.display, self._search.value = False, ""
        self.set_focus(None)

    def action_start(self) -> None:
        if self._selected:
            self._call("run", self._selected.id)

    def action_pause(self) -> None:
        if self._selected:
            self._call("resume" if self._selected.pause else "pause", self._selected.id)

    def action_next_run(self) -> None:
        if (flow := self._selected) and (runs := open_runs(flow)):
            self._chosen_run = runs[(runs.index(self._run_of(flow) or "") + 1) % len(runs)]
            self._draw()

    def action_why(self) -> None:
        if flow := self._selected:
            slot = self._slot_of(flow)
            self._call("why", name_to_type(flow, slot) if slot else flow.id)

    @work
    async def action_kill(self) -> None:
        if (flow := self._selected) and (slot := self._slot_of(flow)):
            if await self.push_screen_wait(Confirm(f"Kill run {run_name(slot)} of {flow.id}?")):
                self._call("kill", name_to_type(flow, slot))
        elif flow:
            self._tell(f"{flow.id} is not running", is_error=True)

    @work
    async def action_review(self) -> None:
        """Show the change of a run that waits. An approval is of that change alone."""
        self._events.catch_up()  # `diff` reads the log afresh, and must be about the same change
        if not (flow := self._selected):
            return
        if not (runs := flow.waiting_runs):
            self._tell(f"no run of {flow.id} is waiting", is_error=True)
            return
        run = shown if (shown := self._run_of(flow)) and shown in runs else runs[0]
        slot = answerable(flow, run)
        assert slot is not None
        offered, news = choices(slot), headline(flow, slot) if waits_for(slot) else ""
        checked = slot.change_shown
        said, has_failed = await self._output_of("diff", run, "--json")
        if has_failed:  # what cannot be seen is not approved from here
            text = Text(plain(f"{news}\n{said}".strip(), lines=True))
            offered = [each for each in offered if each != "approve"]
        else:
            text = review_text(news, json.loads(said))
        choice = await self.push_screen_wait(Review(f"{flow.id} {run_name(slot)}", text, offered))
        if choice == "approve":
            self._call("approve", run, *([f"--change={checked}"] if checked else []))
        elif choice == "reject" and await self.push_screen_wait(Confirm(f"Reject run {run}?")):
            self._call("reject", run)
        elif choice == "reply" and (words := await self.push_screen_wait(Prompt("Your reply"))):
            self._call("reply", run, "--", words)

    def action_attach(self) -> None:
        if not (flow := self._selected):
            return
        try:
            slot, _ = interactive_run(self._home, flow, self._run_of(flow))
        except UserError as error:
            self._tell(str(error), is_error=True)
            return
        with self.suspend():
            subprocess.run(self._command("attach", name_to_type(flow, slot)))

    @work
    async def _call(self, command: str, flow: str, *more: str) -> None:
        said, has_failed = await self._output_of(command, flow, *more)
        said = plain(said, lines=True)
        if command == "why":
            self.push_screen(Page(f"why {flow}", Text(said)))
        else:
            self._tell(said.removeprefix("fsmcron: "), is_error=has_failed)

    async def _output_of(self, command: str, flow: str, *more: str) -> tuple[str, bool]:
        child = await asyncio.create_subprocess_exec(
            *self._command(command, flow),
            *more,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        said = (await child.communicate())[0].decode(errors="replace").strip()
        return said, child.returncode != 0

    def _command(self, command: str, flow: str) -> list[str]:
        return module_command("fsmcron", command, "--home", self._home.path, flow)

    def _tell(self, text: str, *, is_error: bool) -> None:
        self.clear_notifications()
        self.notify(text, severity="error" if is_error else "information", markup=False)

    @work
    async def _follow(self) -> None:
        try:
            while True:
                self._events.catch_up()
                self._list()
                before = dict(self._strips.outcomes)
                await asyncio.to_thread(self._strips.update, [flow.id for flow in self._shown])
                if self._strips.outcomes != before:
                    self._draw()
                await asyncio.sleep(REFRESH_SECONDS)
        except (UserError, OSError) as error:
            self.exit(str(error))

    @work
    async def _watch_daemon(self) -> None:
        while True:
            with suppress(UserError, OSError):
                daemon = await asyncio.to_thread(daemon_status, self._home, State(), time.time())
                self._problem = next(iter(daemon["problems"]), None)
            await asyncio.sleep(PING_SECONDS)

    def _list(self) -> None:
        state, wanted = self._events.state, self._search.value.strip().lower()
        flows = sorted(listed_flows(state), key=attention_order)
        problem = self._problem or state.config_error
        self._heading.update(drawing.heading(state, flows, problem, time.time()), layout=False)
        self._flows = [flow for flow in flows if wanted in flow.id.lower()]
        if not any(flow is self._selected for flow in self._flows):
            self._selected = next(iter(self._flows), None)
        self._draw()

    def _run_of(self, flow: FlowState) -> str | None:
        """The one that is shown, and that the keys act on. It stays so while it is open."""
        if not (runs := open_runs(flow)):
            return flow.last_run_id
        if self._chosen_run not in runs:
            self._chosen_run = next((slot.id for slot in flow.slots if slot.is_at_work), runs[0])
        return self._chosen_run

    def _slot_of(self, flow: FlowState) -> Slot | None:
        return flow.slot_meant(self._run_of(flow) if open_runs(flow) else None)

    def _place(self) -> int:
        return next((n for n, flow in enumerate(self._flows) if flow is self._selected), 0)

    def _draw(self) -> None:
        state, now, (width, height) = self._events.state, time.time(), self.size
        room = height - FRAME_LINES - self._search.display - self._keys.display
        rows = max(min(len(self._flows), int(room * FLOWS_SHARE)), 1)
        place = self._place()
        self._first = max(min(self._first, place, len(self._flows) - rows), place - rows + 1, 0)
        self._shown = self._flows[self._first : self._first + rows]
        id_width = max((len(flow.id) for flow in self._flows), default=0)
        selected = self._selected.id if self._selected else None
        self._table.styles.height = rows + 1
        drawn = drawing.table(
            state,
            self._shown,
            selected,
            self._strips.outcomes,
            now,
            screen_width=width,
            id_width=id_width,
        )
        self._table.update(drawn, layout=False)
        self._output.border_subtitle = f"{place + 1} of {len(self._flows)}" if selected else ""
        flow = self._selected
        self._output.border_title = (
            drawing.output_title(flow, self._run_of(flow), now) if flow else ""
        )
        self._output.update(self._details(max(width - 4, 1), max(room - rows, 1)), layout=False)

    def _details(self, width: int, height: int) -> Text:
        """What is to be said of the selected flow, and as much of its output's end as fits."""
        if not (flow := self._selected):
            hint = "No flow matches." if self._search.value else "No flows; try fsmcron init."
            return Text(hint, "dim")
        note = plain(remark(self._events.state, flow))
        lines = (
            list(Text(note, "yellow").wrap(self.console, width))[: max(height // 2, 2)]
            if note
            else []
        )
        run = self._run_of(flow)
        tail = output_tail(self._home, run) if run else None
        if tail is None:
            lines.append(Text("There is no output." if run else "It has not run yet.", "dim"))
        room, output = height - len(lines), list[Text]()
        while tail and len(output) < room:
            output[:0] = drawing.output_line(tail.pop())[-width * room :].wrap(self.console, width)
        return Text("\n").join([*lines, *output[-room:]])
