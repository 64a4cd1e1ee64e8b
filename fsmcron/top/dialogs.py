"""What opens over the view."""

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, Static


class Page(ModalScreen[str]):
    """Some text to read and scroll."""

    KEYS = "Esc closes"
    BINDINGS = [Binding("escape,q,w,enter", "dismiss")]
    DEFAULT_CSS = """
    Page { align: center middle; }
    Page > VerticalScroll {
        width: 100%; max-width: 120; height: auto; max-height: 100%;
        border: round $accent; padding: 0 1; background: $surface;
    }
    """

    def __init__(self, title: str, text: str) -> None:
        super().__init__()
        self._heading, self._text = title, text

    def compose(self) -> ComposeResult:
        box = VerticalScroll(Static(Text(self._text)))
        box.border_title, box.border_subtitle = Text(self._heading), self.KEYS
        yield box


class Review(Page):
    """A run's change or question. Its result is what the person chose to do."""

    KEYS = "a approves, r replies, x rejects, Esc closes"
    BINDINGS = [
        Binding("a", "dismiss('approve')"),
        Binding("r", "dismiss('reply')"),
        Binding("x", "dismiss('reject')"),
    ]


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
