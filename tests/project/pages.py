"""The manual's pages, and their code blocks."""

import re
from typing import NamedTuple

from tests.support.world import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


class Block(NamedTuple):
    """`path` is the file that the sentence before it says to save it as."""

    language: str
    text: str
    path: str | None


def blocks(page, *languages):
    pattern = r"(?:`(~/\S+)`:\n\n)?^```(\w+)\n(.*?)^```"
    found = re.findall(pattern, (ROOT / page).read_text(), flags=re.S | re.M)
    return [Block(kind, text, path or None) for path, kind, text in found if kind in languages]


def commands_in(console):
    """Each command of a `console` block, with the output that is shown for it."""
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", console, flags=re.M)


def is_shown_as(output, shown):
    """`...` stands for part of a line, or on a line of its own, for any lines."""
    pattern = "".join(
        r"(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in shown.splitlines()
    )
    return re.fullmatch(pattern, output) is not None
