"""Claude Code's tmux pane: what it shows, and how to type a message there and nothing else."""

import re
import subprocess
from collections.abc import Mapping
from enum import Enum

from fsmcron.agents.task import Terminal
from fsmcron.base.text import ESCAPES

TMUX_SECONDS = 5
RULE = "────"
STYLE = re.compile(r"\x1b\[([0-9;]*)m")
# An escape could end the paste, and have the rest taken for keys.
KEYS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Box(Enum):
    """The state of the input box. A dialog takes its place."""

    ABSENT = "a dialog is open"
    EMPTY = "its input box is empty"
    DRAFT = "its input box holds unsent text"


class Pane:
    def __init__(self, terminal: Terminal, environment: Mapping[str, str]) -> None:
        self._terminal, self._environment = terminal, environment
        # Its own id, as a person may have opened another pane beside it.
        self._id = environment.get("TMUX_PANE", f"={terminal.session}:")

    def screen(self) -> str:
        return self._tmux("capture-pane", "-p", "-e", "-t", self._id)

    def is_attached(self) -> bool:
        return bool(self._tmux("list-clients", "-t", f"={self._terminal.session}").strip())

    def paste(self, text: str) -> None:
        self._send(KEYS.sub("", text.replace("\r\n", "\n").replace("\r", "\n")), "-p")

    def press_enter(self) -> None:
        self._send("\r")  # send-keys would go to copy mode, if a person had scrolled back

    def press_escape(self) -> None:
        self._send("\x1b")

    def _send(self, text: str, *how: str) -> None:
        name = self._terminal.session
        paste = ("paste-buffer", *how, "-d", "-b", name, "-t", self._id)
        self._tmux("load-buffer", "-b", name, "-", ";", *paste, text=text)

    def _tmux(self, *arguments: str, text: str = "") -> str:
        try:
            return subprocess.run(
                ["tmux", "-u", "-S", self._terminal.socket, *arguments],
                input=text.encode(errors="replace"),
                capture_output=True,
                timeout=TMUX_SECONDS,
                env=self._environment,
            ).stdout.decode(errors="replace")
        except (OSError, subprocess.TimeoutExpired):
            return ""


def box_on(screen: str) -> Box:
    lines = screen.split("\n")
    rules = [number for number, line in enumerate(lines) if _text(line).startswith(RULE)]
    inside = lines[rules[-2] + 1 : rules[-1]] if len(rules) > 1 else []
    if not inside or not _text(inside[0]).startswith(("❯", "!")):
        return Box.ABSENT
    # A style lasts from line to line, and the ❯ itself is dim in some themes.
    styles = "".join(found[0] for found in STYLE.finditer("".join(lines[: rules[-2] + 1])))
    typed = _without_hint(styles + "\n".join(inside)).strip().removeprefix("❯")
    return Box.DRAFT if typed or _text(inside[0]).startswith("!") else Box.EMPTY


def lines_on(screen: str) -> list[str]:
    """The lines that have words in them."""
    return [line.strip() for line in _text(screen).split("\n") if re.search(r"\w", line)]


def _text(drawn: str) -> str:
    return re.sub(ESCAPES, "", drawn)


def _without_hint(drawn: str) -> str:
    """An empty box may show a hint: dim text, whose first letter is under the inverse cursor."""
    first, *rest = STYLE.split(drawn)
    kept, is_dim, is_inverse, under_cursor = first, False, False, ""
    for style, text in zip(rest[::2], rest[1::2], strict=True):
        for code in re.sub(r"[34]8;(5;\d+|2(;\d+){3})", "colour", style).split(";"):
            is_dim = code == "2" or (is_dim and code not in ("", "0", "22"))
            is_inverse = code == "7" or (is_inverse and code not in ("", "0", "27"))
        if text and is_dim:
            under_cursor = ""
        elif text:
            kept += under_cursor + ("" if is_inverse else text)
            under_cursor = text if is_inverse else ""
    return _text(kept + under_cursor)
