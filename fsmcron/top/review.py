"""The page on which a person sees a run's change or question, and answers it."""

from itertools import islice
from typing import Any

from rich.text import Text
from textual.binding import Binding

from fsmcron.top.dialogs import Page
from fsmcron.top.drawing import STYLES
from fsmcron.views.patch import EDITED, coloured_lines, harmless

# The page is laid out whole, which takes seconds for a lock file.
MOST_LINES, MOST_CHARS = 3000, 300_000
KEY_WORDS = {"approve": "a approve", "reply": "r reply", "reject": "x reject"}


class Review(Page):
    """Its result is the one of `choices` that the person made."""

    BINDINGS = [
        Binding("a", "choose('approve')"),
        Binding("r", "choose('reply')"),
        Binding("x", "choose('reject')"),
    ]

    def __init__(self, title: str, text: Text, choices: list[str]) -> None:
        super().__init__(title, text, [KEY_WORDS[each] for each in choices])
        self._choices = choices

    def action_choose(self, choice: str) -> None:
        if choice in self._choices:
            self.dismiss(choice)


def review_text(headline: str, shown: dict[str, Any]) -> Text:
    """`shown` is what `diff --json` printed."""
    notes = [headline, EDITED if shown["edited"] else ""]
    patch, answer = shown["diff"], shown["answer"] or ""
    if patch.count("\n") >= MOST_LINES or max(len(patch), len(answer)) > MOST_CHARS:
        notes.append(f"Only the start is shown here. For all of it: fsmcron diff {shown['run']}")
    parts = [Text(harmless("\n".join(filter(None, notes))), "bold yellow")]
    if answer:
        parts.append(Text.assemble(("Its answer:\n", "bold"), harmless(answer[:MOST_CHARS])))
    if patch:
        lines = islice(coloured_lines(patch[:MOST_CHARS]), MOST_LINES)
        parts.append(
            Text("\n").join(Text(it, STYLES.get(colour or "", "")) for it, colour in lines)
        )
    return Text("\n\n").join(filter(None, parts))
