"""What opens over the view."""

from collections.abc import Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, Static


class Page(ModalScreen[str]):
    """Some text to read and scroll."""

    AUTO_FOCUS = "VerticalScroll"
    BINDINGS = [Binding("escape,q,w,enter", "dismiss")]
    DEFAULT_CSS = """
    Page { align: center middle; }
    Page > VerticalScroll {
        width: 100%; max-width: 120; height: auto; max-height: 100%;
        border: round $accent; padding: 0 1; background: $surface;
    }
    """

    def __init__(self, title: str, text: Text, keys: Sequence[str] = ()) -> None:
        super().__init__()
        self._heading, self._text, self._keys = title, text, ", ".join([*keys, "Esc closes"])

    def compose(self) -> ComposeResult:
        box = VerticalScroll(Static(self._text))
        box.border_title, box.border_subtitle = Text(self._heading), self._keys
        yield box


class Prompt(ModalScreen[str]):
    """Its result is the line that the person typed."""

    AUTO_FOCUS = "Input"
    BINDINGS = [Binding("escape", "dismiss")]
    DEFAULT_CSS = "Prompt { align: center middle; }"

    def __init__(self, hint: str) -> None:
        super().__init__()
        self._hint = hint

    def compose(self) -> ComposeResult:
        yield Input(placeholder=f"{self._hint}; Enter sends it, Esc does not")

    def on_input_submitted(self, line: Input.Submitted) -> None:
        self.dismiss(line.value.strip())


class Confirm(ModalScreen[bool]):
    BINDINGS = [Binding("y", "dismiss(True)"), Binding("n,escape,q", "dismiss(False)")]
    DEFAULT_CSS = """
    Confirm { align: center middle; }
    Confirm > Static { width: auto; border: round $error; padding: 1 2; background: $surface; }
    """

    def __init__(self, question: str) -> None:
        super().__init__()
        self._question = question

    def compose(self) -> ComposeResult:
        yield Static(Text(f"{self._question} (y/n)"))
