import json
import os
import subprocess
import sys
from contextlib import suppress
from datetime import timedelta

import pytest

from fsmcron.base.errors import UserError
from fsmcron.core.events import Slept
from fsmcron.testing import Report
from tests.support.command import fsmcron

FLOW = {"id": "job", "schedule": {"cron": "0 9 * * *"}, "command": "go"}
BASE = {"start": "2027-01-04T00:00Z", "until": "2027-01-07T00:00Z", "flows": [FLOW]}
NOON = "2027-01-04T12:00Z"


@pytest.fixture
def scenario(tmp_path):
    def write(**fields):
        path = tmp_path / "scenario.json"
        path.write_text(json.dumps(BASE | fields))
        return path

    return write


def test_a_scenario_gives_the_same_log_on_any_machine(scenario, tmp_path):
    flows = [FLOW | {"id": id, "safety": {"lock": "x"}} for id in "abcd"]
    path = scenario(flows=flows, script=[{"at": NOON, "do": "down", "seconds": 100000}])
    logs = set()
    for seed, zone in enumerate(["UTC", "Asia/Tokyo"]):
        home = tmp_path / str(seed)
        fsmcron("simulate", path, "--keep", home, TZ=zone, PYTHONHASHSEED=str(seed))
        logs.add(b"".join(file.read_bytes() for file in (home / "events").iterdir()))
    assert len(logs) == 1


def test_it_runs_nothing_and_leaves_nothing(scenario, tmp_path):
    touch = f"touch {tmp_path}/ran"
    path = scenario(flows=[FLOW | {"command": touch, "preflight": {"command": touch}}])
    rows = fsmcron("simulate", path, "--json", HOME=str(tmp_path), TMPDIR=str(tmp_path)).lines
    assert [row["outcome"] for row in rows] == ["succeeded"] * 3
    assert list(tmp_path.iterdir()) == [path]


def test_a_flow_file_needs_no_scenario(tmp_path):
    (path := tmp_path / "daily.toml").write_text('command = "go"\nschedule.cron = "0 9 * * *"')
    rows = fsmcron("simulate", path, "--for", "7d", "--json", TZ="Asia/Tokyo").lines
    assert [row["due"][10:] for row in rows] == ["T09:00:00+09:00"] * 7


def test_the_timeline_shows_actions_and_totals(scenario):
    path = scenario(
        flows=[{"id": "job", "schedule": FLOW["schedule"], "prompt": "go"}],
        runs={"job": [{"cost_usd": 0.4}]},
        script=[{"at": "2027-01-05T12:00Z", "do": "pause", "flow": "job"}],
    )
    lines = fsmcron("simulate", path).out.splitlines()
    assert "you pause job" in lines[3]
    totals = dict(zip(lines[-2].split(), lines[-1].split(), strict=True))
    assert (totals["RUNS"], totals["SKIPPED"], totals["SPEND"]) == ("2", "1", "$0.80")


def test_progress_shows_on_a_terminal_only(scenario):
    path = scenario()
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "fsmcron", "simulate", path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs):
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            shown = b""
            while more := terminal.read(4096):
                shown += more
    assert b"simulating:  50%" in shown
    assert fsmcron("simulate", path).err == ""


def test_a_failed_expectation_says_what_there_was_instead(scenario):
    expect = [{"flow": "job", "outcome": "succeeded", "count": 3}]
    path = scenario(runs={"job": [{"exit": 1}, {}]}, expect=expect)
    said = fsmcron("simulate", path, "--json", status=1).err
    assert "expect[0] failed: expected 3 with flow job, outcome succeeded; found 2" in said
    assert "1 with flow job, outcome failed, reason exit (first due 2027-01-04T09:00" in said


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"strat": 1}, "strat: unknown field; did you mean start?"),
        ({"until": "2027-01-01"}, "until: it must be later than start"),
        ({"start": "soon"}, "start: 'soon' is not an ISO time"),
        ({"timezone": "Mars/Base"}, "timezone: unknown time zone"),
        ({"flows": [FLOW, FLOW]}, "flows[1]: the id job is given twice"),
        ({"flows": ["gone.json"]}, "flows[0]: gone.json: cannot read it"),
        ({"flows": [FLOW | {"schedule": {"cron": "61 * * * *"}}]}, "flows[0]: schedule.cron:"),
        ({"flows": [FLOW | {"on": [{"after": "job"}]}]}, "cycle"),
        ({"runs": {"jobb": [{}]}}, "runs.jobb: there is no flow named 'jobb'; did you mean job?"),
        ({"runs": {"job": [{"seconds": -1}]}}, "runs.job[0].seconds:"),
        ({"script": [{"at": NOON, "do": "nap"}]}, "script[0].do: 'nap' is not one of"),
        ({"script": [{"at": NOON, "do": "sleep"}]}, "script[0].seconds: sleep needs it"),
        ({"script": [{"at": "2028-01-01", "do": "resume"}]}, "script[0].at: it is after until"),
        ({"expect": [{"outcome": "succeded"}]}, "did you mean succeeded?"),
        ({"until": "2090-01-01"}, "limit of 10 years"),
        ({"until": "2028-01-01", "flows": [FLOW | {"schedule": {"every": "1s"}}]}, "2,000,000"),
    ],
)
def test_a_faulty_scenario_is_refused_with_the_field_and_the_cause(scenario, fields, message):
    assert message in fsmcron("simulate", scenario(**fields), status=1).err


def test_keep_never_writes_into_a_folder_in_use(scenario, tmp_path):
    path = scenario()
    assert "is not empty" in fsmcron("simulate", path, "--keep", tmp_path, status=1).err
    assert list(tmp_path.iterdir()) == [path]


def test_a_kept_home_answers_the_reading_commands(scenario, tmp_path):
    home = tmp_path / "kept"
    path = scenario(runs={"job": [{"output": "all tidy"}]})
    rows = fsmcron("simulate", path, "--json", "--keep", home).lines
    assert fsmcron("history", "--json", "--home", home).lines == rows
    assert "all tidy" in fsmcron("logs", "job", "--home", home).out
    [status] = fsmcron("status", "--json", "--home", home).lines
    assert status["flows"][0]["last_result"] == "succeeded"


def test_a_month_asleep_is_within_the_limit_and_costs_a_few_records(scenario, tmp_path):
    path = scenario(
        until="2027-02-03T00:00:05Z",
        flows=[FLOW | {"schedule": {"every": "1s"}}],
        script=[{"at": "2027-01-04T00:00:05Z", "do": "sleep", "seconds": 30 * 86400}],
    )
    rows = fsmcron("simulate", path, "--json", "--keep", tmp_path / "home").lines
    assert sum(row["count"] for row in rows) == 30 * 86400 + 5
    [log] = (tmp_path / "home/events").iterdir()
    assert len(log.read_bytes().splitlines()) < 15


def test_python_can_script_a_report_and_a_cursor_and_read_alerts(simulation):
    simulation.add_flow({"id": "job", "prompt": "go", "schedule": {"every": "1h"}})
    denied = {"report": Report(finished=True, denied="Bash(rm x)"), "cursor": "1"}
    simulation.script_runs("job", denied, {"cursor": "2"})
    simulation.advance("90m")
    assert simulation.state.flows["job"].cursor is None
    simulation.sleep(timedelta(hours=1))
    simulation.advance(31)
    assert [row.reason for row in simulation.rows("job")] == ["tool_denied", None]
    assert simulation.state.flows["job"].cursor == "2"
    assert [alert.kind for alert in simulation.alerts] == ["failure", "recovery"]
    assert len(simulation.events(Slept)) == 1
    with pytest.raises(AssertionError, match="found 1"):
        simulation.expect(outcome="succeeded", count=2)
    with pytest.raises(UserError, match="not running"):
        simulation.kill("job")


def test_an_extended_run_outlasts_its_timeout_and_can_be_killed(simulation):
    simulation.add_flow({"id": "job", "command": "go", "safety": {"timeout_seconds": 60}})
    simulation.script_runs("job", {"seconds": 9999})
    simulation.run("job")
    simulation.extend("job", "1m")
    simulation.advance(119)
    simulation.expect(outcome="running")
    simulation.kill("job")
    simulation.expect(outcome="killed", count=1)
