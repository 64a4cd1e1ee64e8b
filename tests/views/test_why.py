import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fsmcron.base.home import Home
from fsmcron.core.inputs import Start
from fsmcron.log import segments, writer
from fsmcron.log.reader import Log
from fsmcron.log.repair import repair
from fsmcron.testing import Report
from fsmcron.views.history import find_run
from fsmcron.views.why import slot_at, why_row
from fsmcron.views.why import why as answer_for
from tests.support.command import ask

FLOW = {"id": "job", "schedule": {"every": "1h"}, "command": "go"}


@pytest.fixture
def sim(simulation):
    simulation.add_flow(FLOW)
    return simulation


def why(sim, time):
    return ask(sim, "why", "job", "--at", f"2027-01-04T{time}").out


def test_a_skip_shows_the_gates_output_made_harmless(sim):
    sim.add_flow(FLOW | {"preflight": {"command": "ci"}})
    sim.script_gates("job", {"exit": 1, "output": "no new \x1b[31missues"})
    sim.advance("90m")
    answer = why(sim, "01:30")
    assert "skipped (preflight)" in answer
    assert "no new \ufffd[31missues" in answer


def test_an_overlap_names_the_run_in_the_way(sim):
    sim.script_runs("job", {"seconds": 5000})
    sim.advance("4h")
    assert "Run r1 was in the way; its run began at 2027-01-04T01:00" in why(sim, "02:00")


def test_a_pause_shows_who_asked_and_when(sim):
    sim.advance("30m")
    sim.pause("job")
    sim.advance("1h")
    sim.resume("job")
    sim.advance("2h")
    assert "paused by you at 2027-01-04T00:30:00" in why(sim, "01:59")


def test_a_missed_slot_shows_when_the_machine_slept(sim):
    sim.advance("30m")
    sim.sleep("5h")
    assert "asleep from 2027-01-04T00:30:00+00:00 to 2027-01-04T05:30" in why(sim, "03:00")
    assert "is held (waking)" in why(sim, "05:10")
    assert "has had no slot at or before" in why(sim, "00:59")


def test_slots_that_came_with_the_daemon_down_are_not_passed_over(make_simulation):
    sim = make_simulation("2021-01-04")
    sim.add_flow(FLOW)
    sim.advance("90m")
    answer = ask(sim, "why", "job", "--at", "2021-01-04T05:00").out
    assert "from 2021-01-04T02:00:00+00:00 on have not run" in answer
    assert "fsmcron start" in answer


def test_a_slot_that_jitter_is_delaying_says_so(sim):
    sim.add_flow(FLOW | {"schedule": {"every": "1h", "jitter": True}})
    sim.advance("2h")
    answer = answer_for(sim.log, sim.state.flows["job"], sim.now)
    assert "at 2027-01-04T02:00:00+00:00 has not run yet: jitter" in answer.summary


def test_a_failure_shows_its_rule_and_what_changed_since_the_last_good_run(sim):
    flow = {"id": "job", "schedule": FLOW["schedule"], "prompt": "go"}
    sim.add_flow(flow)
    good = Report(finished=True, model="opus-1", cli_version="2.0")
    bad = Report(True, cause="max_turns", detail="out of turns", model="opus-2", cli_version="2.1")
    sim.script_runs("job", {"report": good}, {"report": bad})
    sim.submit(Start(path="/bin:/opt/node"))
    sim.advance("90m")
    sim.add_flow(flow | {"safety": {"tier": "standard"}, "context": {"working_directory": "/"}})
    sim.submit(Start(path="/bin"))
    sim.advance("2h")
    [answer] = ask(sim, "why", "job", "--json").lines
    assert (answer["reason"], answer["rule"], answer["last_good_run"]) == ("max_turns", 2, "r1")
    assert answer["changes"][0].startswith("the definition was edited at 2027-01-04T01:30")
    assert answer["changes"][1:] == [
        'safety.tier: "readonly" -> "standard"',
        'context.working_directory: null -> "/"',
        "the agent's version: 2.0 -> 2.1",
        "the model: opus-1 -> opus-2",
        "the daemon's PATH lost /opt/node",
    ]
    assert "safety.max_turns" in answer["advice"][0]


@pytest.mark.parametrize("lost", [b'"type":"defined"', b'"type":"step_started"'])
@pytest.mark.parametrize("which", [0, -1])
def test_a_failure_is_explained_after_a_repair_has_lost_its_records(sim, tmp_path, lost, which):
    sim.script_runs("job", {}, {"exit": 1})
    sim.advance("90m")
    sim.add_flow(FLOW | {"command": "other"})
    sim.advance("1h")
    home = Home(shutil.copytree(sim.home.path, tmp_path / "damaged"))
    [path] = Path(home.events).iterdir()
    line = [each for each in path.read_bytes().splitlines() if lost in each][which]
    path.write_bytes(path.read_bytes().replace(line, line[:-1]))
    assert repair(home, sim.state.at).lost
    log = Log.open(home)
    answer = why_row(log, log.find("job"), find_run(log, "r2"))
    assert (answer.row.outcome, answer.last_good.run) == ("failed", "r1")
    assert "the definition was edited" in answer.changes[0]


@pytest.fixture
def long_log(sim, monkeypatch):
    """Many small files, with a run, a sleep and a wrong date that each span several."""
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 5000)
    sim.add_flow({"id": "noise", "schedule": {"every": "20m"}, "command": "go"})
    sim.script_runs("job", {}, {"seconds": 80000}, {})
    sim.advance("2d")
    sim.sleep("2d")
    sim.set_clock("2030-01-01")
    sim.advance("3h")
    sim.set_clock("2027-01-08")
    sim.advance("3d")
    return sim


def test_any_time_finds_the_row_that_the_whole_history_has(long_log):
    rows = long_log.rows("job")
    for hour in range(7 * 24):
        instant = long_log.instant("2027-01-04T01:00") + hour * 3600
        expected = [row for row in rows if row.due <= instant][-1]
        assert slot_at(long_log.log, "job", instant) == expected


def test_a_time_long_ago_is_answered_from_a_few_files(long_log, monkeypatch):
    read, real = set(), segments.read_from
    monkeypatch.setattr(segments, "read_from", lambda path, *a: read.add(path) or real(path, *a))
    assert slot_at(long_log.log, "job", long_log.instant("2027-01-05T12:00")).outcome == "succeeded"
    assert len(long_log.log.segments) > 50
    assert 0 < len(read) <= 3


@pytest.mark.parametrize("command", ["why", "history"])
def test_reading_loads_none_of_the_heavy_libraries(command):
    heavy = {"croniter", "transitions", "structlog", "subprocess", "fsmcron.core.decide"}
    code = f"import sys, fsmcron.cli.{command}; print(*sys.modules)"
    assert not heavy & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
