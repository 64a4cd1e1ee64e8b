"""A state machine as a list of rows, from which `transitions` chooses."""

from collections.abc import Iterable
from functools import cache, partial
from types import SimpleNamespace
from typing import NamedTuple

from transitions import EventData, Machine


class Row(NamedTuple):
    """In the state `source`, a `move` does the `action` and leads to `dest`; with none, it stays.

    All of the facts in `when` must hold, and none of those in `unless`. Each is a list of words.
    """

    source: str
    move: str
    dest: str | None
    action: str | None = None
    when: str = ""
    unless: str = ""


class Table:
    """The first state is the initial one. Of the rows that fit a move, the first is chosen."""

    def __init__(self, states: Iterable[str], rows: Iterable[Row]) -> None:
        self.states = list(states)
        self.load(rows)

    def load(self, rows: Iterable[Row]) -> None:
        self.rows = list(rows)
        self._facts = {fact for row in self.rows for fact in f"{row.when} {row.unless}".split()}
        self._machine = Machine(
            model=None,
            states=self.states,
            initial=self.states[0],
            auto_transitions=False,
            send_event=True,
        )
        for row in self.rows:
            self._machine.add_transition(
                row.move,
                row.source,
                row.dest,
                conditions=[*row.when.split()],
                unless=[*row.unless.split()],
                after=partial(_remember, row),
            )
        # The answer depends on the question alone, and asking is a third of a decision's cost.
        self.choose = cache(self._choose)

    def _choose(self, state: str, move: str, **facts: bool) -> Row | None:
        """The row that fits, or None if the table refuses. A fact that is not given is false."""
        # The library moves this token, so that the real state changes only in the fold.
        token = SimpleNamespace(**dict.fromkeys(self._facts, False) | facts, state=state, row=None)
        if move in self._machine.get_triggers(state):
            self._machine.events[move].trigger(token)
        chosen: Row | None = token.row
        return chosen


def _remember(row: Row, event: EventData) -> None:
    vars(event.model)["row"] = row
