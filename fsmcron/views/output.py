"""Print a run's output, for `logs` and `run --wait`. An agent's is shown as a transcript."""

import codecs
import os
import re
import sys
from collections.abc import Callable, Iterator

from fsmcron.agents.run_files import OUTPUT_FILE, TRANSCRIPT_FILE
from fsmcron.agents.task import task_in
from fsmcron.base.home import Home
from fsmcron.base.text import ESCAPES, plain
from fsmcron.views import terminal
from fsmcron.views.output_tail import OutputTail

# The next read may finish an escape sequence, or put a newline after a carriage return.
UNFINISHED = r"(\x1b(\[[0-?]{0,64}|\][^\x07\x1b\n]{0,512})?|\r)\Z"
STYLES = {
    "text": ("", None),
    "prompt": ("> ", terminal.BOLD),
    "call": ("* ", terminal.BLUE),
    "result": ("    ", terminal.DIM),
    "error": ("  ! ", terminal.RED),
    "note": ("-- ", terminal.DIM),
}


class OutputPrinter:
    """Each `print_more` prints what has been added since the last."""

    def __init__(self, home: Home, run: str, *, raw: bool = False, name: str = OUTPUT_FILE) -> None:
        self._home, self._run, self._is_mid_line = home, run, False
        self._tail = OutputTail(home, run, name)
        self._print: Callable[[bytes], object] | None = sys.stdout.buffer.write if raw else None
        if name != OUTPUT_FILE and not raw:
            self._print = _Text().print

    def print_more(self) -> None:
        self._print = self._print or self._choose()
        while self._print and (data := self._tail.read()):
            self._print(data)
            self._is_mid_line = not data.endswith(b"\n")
        sys.stdout.flush()

    def end_line(self) -> None:
        if self._is_mid_line:
            print()
        self._is_mid_line = False

    def _choose(self) -> Callable[[bytes], object] | None:
        """Nothing, until the run has begun and its folder tells what kind it is."""
        folder = self._home.run_folder(self._run)
        if not os.path.exists(f"{folder}/{OUTPUT_FILE}"):
            return None
        if not (task := task_in(folder)):
            return _Text().print
        if task.terminal:
            self._tail = OutputTail(self._home, self._run, TRANSCRIPT_FILE)
        return _Transcript(task.flow.agent).print


class _Text:
    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def print(self, data: bytes) -> None:
        text = self._held + self._decoder.decode(data)
        unfinished = re.search(UNFINISHED, text[-600:])
        self._held = unfinished[0] if unfinished else ""
        sys.stdout.write(_harmless(text.removesuffix(self._held)))


class _Transcript:
    def __init__(self, agent: str) -> None:
        self._agent, self._held, self._is_mid_line = agent, b"", False

    def print(self, data: bytes) -> None:
        *lines, self._held = (self._held + data).split(b"\n")
        for kind, said in self._pieces(lines):
            text = _harmless(said)
            if kind == "delta":
                print(text, end="")
            else:
                mark, colour = STYLES[kind]
                text = mark + text.replace("\n", "\n" + " " * len(mark))
                if self._is_mid_line:
                    print()
                print(terminal.paint(text, colour) if colour else text)
            self._is_mid_line = kind == "delta" and not text.endswith("\n")

    def _pieces(self, lines: list[bytes]) -> Iterator[tuple[str, str]]:
        from fsmcron.agents.transcript import AGENT_LINE, pieces_of
        from fsmcron.agents.vendor import agent_names

        for line in lines:
            name = line[len(AGENT_LINE) :].decode("latin-1") if line.startswith(AGENT_LINE) else ""
            self._agent = name if name in agent_names() else self._agent
            yield from pieces_of(self._agent, line)


def _harmless(text: str) -> str:
    if "\x1b" in text:
        text = re.sub(ESCAPES, "", text)
    if "\r" in text:
        text = re.sub("\r+\n?", "\n", text)
    return plain(text, lines=True)
