"""Every pair of a state and a move has a decided answer, and every row decides something."""

from collections import defaultdict
from itertools import product

import pytest

from fsmcron.core.actions import ACTIONS
from fsmcron.core.tables import ACCOUNT, FLOW, SLOT
from fsmcron.log.ledger import Undecidable
from fsmcron.testing import Simulation
from tests.core.busy_stories import play

SEEDS = 250
# Every other row changes what is done. A flow that is paused while it has a held slot starts
# nothing with this row or without it, and the row decides what `status` calls it.
ONLY_SHOWN = ("flow", "gated", "pause")
# Where a move can lead, by a state's first three letters. `=` stays and `.` is a refusal.
SLOT_ANSWERS = """
           start    hold  skip   supersede  merge  miss  kill  cancel  extend  exit
waiting    at_,run  =     =,clo  clo        clo    clo   clo   .       .       .
at_gate    .        .     .      .          .      .     =     .,=     .       at_,clo,run,wai
running    .        .     .      .          .      .     =     .       =       clo,ret,ver,wai
verifying  .        .     .      .          .      .     =     .       .       clo,ret
retrying   run      =     =,clo  .          .      .     clo   .       .       .
closed     .        .     .      .          .      .     .     .       .       .
"""
FLOW_ANSWERS = """
           due    skip     launch  retry  succeed  fail  settle   pause  resume  finish
idle       .,gat  .        .       .      .        .     .        pau    .       =
gated      .,=    idl,pau  run     .      .        fai   .        .,pau  .       .
running    .      .        .       gat    suc      fai   .        .      .       .
succeeded  .      .        .       .      .        .     idl,pau  .      .       .
failed     .      .        .       .      .        .     idl,pau  .      .       .
paused     .,gat  .        .       .      .        .     .        .      idl     =
"""
ACCOUNT_ANSWERS = """
             usage_limit  unreachable  auth  refuse  probe  reset  answer
ok           lim          unr          log   ref     .      .      ok
limited      lim          unr          log   .       .      ok     ok
unreachable  lim          unr          log   .       unr    .      ok
logged_out   lim          unr          log   .       log    .      ok
refusing     .            .            .     ref     ref    .      ok
"""
TABLES = {"slot": SLOT, "flow": FLOW, "account": ACCOUNT}


def possible(table, state, move):
    """Under every combination of the facts that its rows name."""
    rows = [row for row in table.rows if (row.source, row.move) == (state, move)]
    names = sorted({fact for row in rows for fact in f"{row.when} {row.unless}".split()})
    for truths in product((False, True), repeat=len(names)):
        row = table.choose(state, move, **dict(zip(names, truths, strict=True)))
        yield "." if row is None else (row.dest or "=")[:3]


@pytest.mark.parametrize(
    ("name", "grid"), [("slot", SLOT_ANSWERS), ("flow", FLOW_ANSWERS), ("account", ACCOUNT_ANSWERS)]
)
def test_every_pair(name, grid):
    table, (moves, *lines) = TABLES[name], (line.split() for line in grid.strip().splitlines())
    assert set(moves) == {row.move for row in table.rows}
    assert lines == [
        [state, *(",".join(sorted(set(possible(table, state, move)))) for move in moves)]
        for state in table.states
    ]


def test_each_action_has_a_row_and_each_row_its_action():
    assert {row.action for row in SLOT.rows} - {None} == ACTIONS.keys()


def outcome_of(seed):
    with Simulation() as sim:
        try:
            return play(sim, seed)
        except (AssertionError, Undecidable) as error:  # the core finds that it cannot go on
            return repr(error), None


def test_removing_any_one_row_changes_what_some_story_does(monkeypatch):
    outcomes, seeds_that_use = {}, defaultdict(dict)
    with monkeypatch.context() as patch:
        for name, table in TABLES.items():

            def choose(*question, name=name, real=table.choose, **facts):
                seeds_that_use[name, (row := real(*question, **facts))][len(outcomes)] = None
                return row

            patch.setattr(table, "choose", choose)
        for seed in range(SEEDS):
            outcomes[seed] = outcome_of(seed)
            assert not isinstance(outcomes[seed][0], str), seed

    idle = []
    for name, table in TABLES.items():
        for row in (rows := table.rows):
            table.load(other for other in rows if other != row)
            try:
                part = 1 if (name, row.source, row.move) == ONLY_SHOWN else 0
                seeds = seeds_that_use[name, row]
                if all(outcome_of(seed)[part] == outcomes[seed][part] for seed in seeds):
                    idle.append((name, row, len(seeds)))
            finally:
                table.load(rows)
    assert not idle, "\n".join(map(str, idle))
