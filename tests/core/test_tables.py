"""Every pair of a state and a trigger has a decided answer: a destination, or `.` for a refusal."""

import pytest
from transitions import MachineError

from fsmcron.core.tables import ACCOUNT, FLOW

FLOW_ANSWERS = """
           due    skip  launch   retry  succeed    fail    settle  pause   resume
idle       gated  .     .        .      .          .       .       paused  .
gated      .      idle  running  .      .          failed  .       paused  .
running    .      .     .        gated  succeeded  failed  .       .       .
succeeded  .      .     .        .      .          .       idle    .       .
failed     .      .     .        .      .          .       idle    .       .
paused     gated  .     .        .      .          .       .       .       idle
"""
ACCOUNT_ANSWERS = """
             usage_limit  unreachable  auth        probe        reset  answer
ok           limited      unreachable  logged_out  .            .      ok
limited      limited      unreachable  logged_out  .            ok     ok
unreachable  limited      unreachable  logged_out  unreachable  .      ok
logged_out   limited      unreachable  logged_out  logged_out   .      ok
"""


def answers(grid):
    triggers, *rows = (line.split() for line in grid.strip().splitlines())
    return {(s, t): dest for s, *dests in rows for t, dest in zip(triggers, dests, strict=True)}


def asked(table, is_paused=False):
    found = {}
    for state in table.states:
        for trigger in {row["trigger"] for row in table.rows}:
            try:
                found[state, trigger] = table.destination(state, trigger, is_paused=is_paused)
            except MachineError:
                found[state, trigger] = "."
    return found


@pytest.mark.parametrize(("table", "grid"), [(FLOW, FLOW_ANSWERS), (ACCOUNT, ACCOUNT_ANSWERS)])
def test_every_pair(table, grid):
    assert asked(table) == answers(grid)


def test_a_paused_flow_settles_to_paused_and_otherwise_moves_the_same():
    settling = [("gated", "skip"), ("succeeded", "settle"), ("failed", "settle")]
    assert asked(FLOW, is_paused=True) == answers(FLOW_ANSWERS) | dict.fromkeys(settling, "paused")
