from pathlib import Path

import pytest

from fsmcron.schedule.notation import parse_instant
from fsmcron.schedule.tzdb import load_zone
from fsmcron.schedule.when import parse_time
from tests.support.command import ask, fsmcron

FLOW = {"id": "job", "schedule": {"every": "1h"}, "command": "go", "safety": {"max_failures": 1}}


def test_each_transition_has_its_cause(simulation):
    simulation.add_flow(FLOW)
    simulation.add_flow(FLOW | {"id": "other"})
    simulation.script_runs("job", {"exit": 7})
    simulation.advance("90m")
    simulation.resume("job")
    moves = ask(simulation, "replay", "job", "--json").lines
    assert [(move["dest"], move["cause"]) for move in moves] == [
        ("gated", "the slot of 2027-01-04T01:00:00+00:00 is due"),
        ("running", "nothing was in its way; run r1 starts"),
        ("failed", "run r1 failed (exit): exited with status 7"),
        ("paused", "circuit_breaker: 1 failed in a row"),
        ("idle", "resumed by you"),
    ]
    assert "did you mean job?" in ask(simulation, "replay", "jbo", status=1).err


def test_at_gives_the_flows_that_status_gave_then(simulation):
    simulation.add_flow(FLOW)
    simulation.script_runs("job", {"seconds": 3000}, {"exit": 1})
    then = {}
    for time in ("2027-01-04T01:30", "2027-01-04T02:30"):
        simulation.advance_to(time)
        then[time] = ask(simulation, "status", "--json").lines[0]["flows"]
    simulation.advance(1)
    simulation.remove_flow("job")
    assert then["2027-01-04T01:30"][0]["state"] == "running"
    for time, flows in (*then.items(), ("2027-01-03T00:00", []), ("2027-01-05T00:00", [])):
        assert ask(simulation, "replay", "--at", time, "--json").lines[0]["flows"] == flows


def test_at_looks_past_a_spell_with_a_wrong_date(simulation):
    simulation.add_flow(FLOW)
    simulation.set_clock("2030-01-01")
    simulation.set_clock("2027-01-04T00:10")
    simulation.advance(5)
    simulation.pause("job")
    [answer] = ask(simulation, "replay", "--at", "2027-01-04T00:20", "--json").lines
    assert answer["flows"][0]["state"] == "paused"


def test_replay_never_writes(simulation, tmp_path):
    simulation.add_flow(FLOW | {"schedule": {"every": "1m"}})
    simulation.advance("2d")  # enough that any other reader would save a snapshot

    def files():
        return {path: path.stat().st_mtime_ns for path in Path(simulation.home.path).rglob("*")}

    before = files()
    for options in ([], ["--verify"], ["--at", "2027-01-05"]):
        ask(simulation, "replay", *options)
        fsmcron("replay", *options, "--home", tmp_path / "none")
    assert files() == before
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("9:00", "2027-01-04T09:00"),
        ("13:00", "2027-01-03T13:00"),
        ("Yesterday 9:00", "2027-01-03T09:00"),
        ("2h ago", "2027-01-04T10:00"),
        ("2027-01-01 08:00Z", "2027-01-01T09:00"),
    ],
)
def test_a_past_time_as_people_type_it(typed, meant):
    zone = load_zone("Europe/Paris")
    now = parse_instant("2027-01-04T12:00", zone)
    assert parse_time(typed, now, zone, past=True) == parse_instant(meant, zone)


def test_the_timeline_draws_what_each_flow_did(make_simulation):
    sim = make_simulation("2021-01-04")
    sim.add_flow({"id": "a", "schedule": {"every": "2h"}, "command": "go", "safety": {"lock": "x"}})
    gated = {"id": "b", "schedule": {"cron": "30 2,6 * * *"}, "preflight": {"command": "ask"}}
    sim.add_flow(gated | {"command": "go", "safety": {"lock": "x"}})
    sim.script_runs("a", {"seconds": 7000}, {"exit": 1}, {})
    sim.script_gates("b", {}, {"exit": 1})
    sim.advance("450m")
    sim.pause("a")
    sim.advance("150m")
    sim.sleep("10h")
    drawn = ask(sim, "history", "--timeline", COLUMNS="43").out.splitlines()
    assert drawn[1:3] == [
        "a  ····████X···█··=====zzzzzzzzzzzzzzzzzzzz",
        "b  ·····▒▒█·····-······zzzzzzzzzzzzzzzzzzzz",
    ]
