"""Print a run's output, for `logs` and `run --wait`."""

import sys

from fsmcron.home import Home
from fsmcron.runtime.output_tail import OutputTail


class OutputPrinter:
    """Each `print_more` prints what has been added since the last."""

    def __init__(self, home: Home, run: str, *, raw: bool = False) -> None:
        self._tail = OutputTail(home, run)

    def print_more(self) -> None:
        while data := self._tail.read():
            sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
