"""Trials of the log itself. The tests run a slice of each, and benchmarks/campaign.py all."""

import json
import os
import random
import shutil
from collections import Counter
from pathlib import Path
from zlib import crc32

import pytest

from fsmcron.base.clock import FakeClock
from fsmcron.base.home import Home
from fsmcron.core import inputs
from fsmcron.core.events import StepStarted
from fsmcron.log.ledger import Ledger
from fsmcron.log.reader import Log
from fsmcron.log.record import BODY, PREFIX, LogError
from fsmcron.log.repair import repair
from fsmcron.testing import YOU, Simulation
from fsmcron.views.history import history
from fsmcron.views.proof import verify

FIRST = "000000000001.jsonl"


def write_story(folder):
    """A home whose log has most kinds of record."""
    with Simulation(keep=folder) as sim:
        sim.add_flow({"id": "a", "command": "x", "schedule": {"every": "10m"}, "verify": "x"})
        hourly = {"cron": "5 * * * *", "timezone": "Asia/Kathmandu", "jitter": True}
        gate = {"preflight": {"command": "x"}, "safety": {"retries": 1, "lock": "l"}}
        sim.add_flow({"id": "b", "prompt": "x", "schedule": hourly, **gate})
        sim.add_flow({"id": "c", "command": "x", "on": [{"after": "b"}]})
        sim.add_flow({"id": "d", "command": "x", "schedule": {"at": "2027-01-04T00:35"}})
        sim.script_runs("b", {"exit": 1}, {"cost_usd": 0.5, "seconds": 700})
        sim.advance("45m")
        sim.pause("a")
        sim.sleep("1h")
        sim.resume("a")
        sim.down("15m")
        sim.advance("20m")
    return Path(folder, "events", FIRST).read_bytes()


def home_with(folder, data):
    shutil.rmtree(folder, ignore_errors=True)
    home = Home(folder)
    home.create()
    Path(home.events, FIRST).write_bytes(data)
    return home


def cut_at(folder, data, size):
    """A log cut anywhere opens with its whole records, and a writer sets the rest aside."""
    home, whole = home_with(folder, data[:size]), data[:size].count(b"\n")
    assert Log.open(home).state.seq == whole
    ledger = Ledger(home, FakeClock(2e9), durable=False)
    ledger.begin(offline=True)
    ledger.decide(inputs.Pause(YOU, "z", ahead=True), offline=True)
    ledger.commit()
    ledger.close()
    assert verify(home).records == whole + 1
    aside = b"".join(path.read_bytes() for path in Path(home.events).glob("*.torn-*"))
    assert aside == data[:size].rpartition(b"\n")[2]


def flip_in(folder, data, line, seed):
    """A flipped bit is reported at its line. After `repair`, no slot is launched a second time."""
    draw, lines = random.Random(seed), data.splitlines(keepends=True)
    launched = {
        (row.flow, row.due) for row in history(Log.open(home_with(folder, data))) if row.run
    }
    changed = bytearray(lines[line])
    changed[draw.randrange(len(changed)) if seed % 8 else -1] ^= 1 << draw.randrange(8)
    damaged = b"".join([*lines[:line], changed, *lines[line + 1 :]])
    now = Log.open(Home(folder)).state.at + 1
    home = home_with(folder, damaged)
    os.utime(Path(home.events, FIRST), (now, now))
    with pytest.raises(LogError, match=f"{FIRST}, line {line + 1}: "):
        Log.open(home)
    outcome = repair(home, now)
    assert Path(outcome.original, FIRST).read_bytes() == damaged
    assert outcome.lost in ([], [line + 1]) and outcome.saved + len(outcome.lost) == len(lines)
    ledger = Ledger(home, FakeClock(now), durable=False)
    ledger.begin()
    ledger.decide(inputs.Start())
    ledger.decide(inputs.Tick())
    for event in ledger.commit():
        if isinstance(event, StepStarted):
            assert (event.flow, ledger.state.flows[event.flow].slot(event.slot).due) not in launched
    ledger.close()
    assert verify(home).lost == len(outcome.lost)
    rows = Counter((row.flow, row.due) for row in history(Log.open(home)))
    assert max(rows.values()) == 1


def signed(record):
    body = json.dumps(record, separators=(",", ":")).encode()[BODY:]
    return PREFIX % crc32(body) + body + b"\n"
