"""Every pair of a state and a move has a decided answer, and every row decides something."""

from collections import defaultdict
from itertools import product

import pytest

from fsmcron.core.actions import ACTIONS
from fsmcron.core.tables import ACCOUNT, FLOW, SLOT
from fsmcron.log.ledger import Undecidable
from fsmcron.log.record import LogError
from fsmcron.testing import Simulation
from tests.core.busy_stories import play

SEEDS = 250
# Every other row changes what is done. A flow that is paused while it has a held slot, or whose run
# waits, or that has another item at work, starts the same with these rows or without them. They
# decide what `status` calls it.
ONLY_SHOWN = [
    ("gated", "pause", "paused"),
    ("running", "wait", "gated"),
    *[(state, "settle", "running") for state in ("succeeded", "failed")],
]
# Where a move can lead, by a state's first three letters. `=` stays and `.` is a refusal.
SLOT_ANSWERS = """
            start        hold  skip   supersede  merge  miss  kill
waiting     at_,run      =     =,clo  clo        clo    clo   clo
at_gate     .            .     .      .          .      .     =
running     .            .     .      .          .      .     =
verifying   .            .     .      .          .      .     =
delivering  .            .     .      .          .      .     =
retrying    run          =     =,clo  .          .      .     clo
resuming    del,run,ver  =     clo    .          .      .     clo
parked      .            .     .      .          .      .     clo
closed      .            .     .      .          .      .     .

            cancel  extend  approve  reply  expire  withdraw  exit
waiting     .       .       .        .      .       clo       .
at_gate     .,=     .       .        .      .       .         at_,clo,run,wai
running     .       =       .        .      .       .         clo,par,res,ret,run,ver,wai
verifying   .       .       .        .      .       .         clo,par,res,ret,ver
delivering  .       .       .        .      .       .         clo,par,res
retrying    .       .       .        .      .       .         .
resuming    .       .       .,=      .,=    .       .         .
parked      .       .       .,res    .,res  clo     .         .
closed      .       .       .        .      .       .         .
"""
FLOW_ANSWERS = """
           due    skip     launch  retry  wait   succeed  fail
idle       .,gat  .        .       .      .      .        .
gated      .,=    idl,pau  run     .      .      suc      fai
running    .,=    .        .       .,gat  .,gat  suc      fai
succeeded  .      .        .       .      .      .        .
failed     .      .        .       .      .      .        .
paused     .,gat  .        .       .      .      .        .

           settle           pause  resume  finish
idle       .                pau    .       =
gated      .                .,pau  .       .
running    .                .      .       .
succeeded  gat,idl,pau,run  .      .       .
failed     gat,idl,pau,run  .      .       .
paused     .                .      idl     =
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
    """With the facts of each row, with and without those that rule a row out."""
    rows = [row for row in table.rows if (row.source, row.move) == (state, move)]
    for facts in [
        "",
        *(f"{a} {b}" for a, b in product([r.when for r in rows], ["", *(r.unless for r in rows)])),
    ]:
        row = table.choose(state, move, **dict.fromkeys(facts.split(), True))
        yield "." if row is None else (row.dest or "=")[:3]


@pytest.mark.parametrize(
    ("name", "grid"), [("slot", SLOT_ANSWERS), ("flow", FLOW_ANSWERS), ("account", ACCOUNT_ANSWERS)]
)
def test_every_pair(name, grid):
    table, listed = TABLES[name], set()
    for part in grid.strip().split("\n\n"):
        moves, *lines = (line.split() for line in part.splitlines())
        listed.update(moves)
        assert lines == [
            [state, *(",".join(sorted(set(possible(table, state, move)))) for move in moves)]
            for state in table.states
        ]
    assert listed == {row.move for row in table.rows}


def test_each_action_has_a_row_and_each_row_its_action():
    assert {row.action for row in SLOT.rows} - {None} == ACTIONS.keys()


def outcome_of(seed):
    with Simulation() as sim:
        try:
            return play(sim, seed)
        except (AssertionError, Undecidable, LogError) as error:  # the core cannot go on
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
                part = 1 if (row.source, row.move, row.dest) in ONLY_SHOWN else 0
                seeds = seeds_that_use[name, row]
                if all(outcome_of(seed)[part] == outcomes[seed][part] for seed in seeds):
                    idle.append((name, row, len(seeds)))
            finally:
                table.load(rows)
    assert not idle, "\n".join(map(str, idle))
