"""Every legal move of a flow, and of an agent's account.

The rules choose a trigger; these tables choose the destination, and refuse any pair that they do
not list. The diagrams in the docs are drawn from them.
"""

from functools import cache
from typing import Any

from transitions import Machine

FLOW_STATES = ["idle", "gated", "running", "succeeded", "failed", "paused"]
FLOW_TABLE: list[dict[str, Any]] = [
    {"trigger": "due", "source": ["idle", "paused"], "dest": "gated"},
    {"trigger": "skip", "source": "gated", "dest": "paused", "conditions": "is_paused"},
    {"trigger": "skip", "source": "gated", "dest": "idle"},
    {"trigger": "launch", "source": "gated", "dest": "running"},
    {"trigger": "retry", "source": "running", "dest": "gated"},
    {"trigger": "succeed", "source": "running", "dest": "succeeded"},
    {"trigger": "fail", "source": ["running", "gated"], "dest": "failed"},
    {
        "trigger": "settle",
        "source": ["succeeded", "failed"],
        "dest": "paused",
        "conditions": "is_paused",
    },
    {"trigger": "settle", "source": ["succeeded", "failed"], "dest": "idle"},
    {"trigger": "pause", "source": ["idle", "gated"], "dest": "paused"},
    {"trigger": "resume", "source": "paused", "dest": "idle"},
]

ACCOUNT_STATES = ["ok", "limited", "unreachable", "logged_out"]
ACCOUNT_TABLE: list[dict[str, Any]] = [
    {"trigger": "usage_limit", "source": ACCOUNT_STATES, "dest": "limited"},
    {"trigger": "unreachable", "source": ACCOUNT_STATES, "dest": "unreachable"},
    {"trigger": "auth", "source": ACCOUNT_STATES, "dest": "logged_out"},
    {"trigger": "probe", "source": ["unreachable", "logged_out"], "dest": "="},
    {"trigger": "reset", "source": "limited", "dest": "ok"},
    {"trigger": "answer", "source": ACCOUNT_STATES, "dest": "ok"},
]


class _Token:
    """What the library moves, so that real state changes only in the fold."""

    __slots__ = ("is_paused", "state")

    def __init__(self, state: str, is_paused: bool) -> None:
        self.state, self.is_paused = state, is_paused


class Table:
    def __init__(self, states: list[str], rows: list[dict[str, Any]]) -> None:
        self.states, self.rows = states, rows
        self._machine = Machine(
            model=None, states=states, transitions=rows, initial=states[0], auto_transitions=False
        )
        # The answer depends on the question alone, and asking is a third of a decision's cost.
        self.destination = cache(self._destination)

    def _destination(self, source: str, trigger: str, *, is_paused: bool = False) -> str:
        """Raises transitions.MachineError if the table has no such move."""
        token = _Token(source, is_paused)
        self._machine.events[trigger].trigger(token)
        return token.state


FLOW = Table(FLOW_STATES, FLOW_TABLE)
ACCOUNT = Table(ACCOUNT_STATES, ACCOUNT_TABLE)
