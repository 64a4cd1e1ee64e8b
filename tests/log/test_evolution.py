"""The log outlives the release that wrote it, and an earlier release does a later one's no harm."""

import json
import shutil
from typing import get_args

import msgspec
import pytest

from fsmcron.base.home import Home
from fsmcron.core.events import Event, Gap, Repaired
from fsmcron.core.inputs import Input, Repair
from fsmcron.flow.config import Config
from fsmcron.flow.spec import Flow
from fsmcron.flow.stored import ABSENT
from fsmcron.log.reader import Log
from fsmcron.log.record import FORMAT, RULES
from fsmcron.log.repair import repair
from fsmcron.views.proof import verify
from tests.log.damage import FIRST, home_with, signed
from tests.log.golden_log import CURRENT, GOLDEN
from tests.support.releases import use_changed_copy

NEW_DEFAULTS = [
    ("flow/spec.py", "max_failures: Count | Off = 5", "max_failures: Count | Off = 1"),
    ("flow/spec.py", 'tier: Tier = "readonly"', 'tier: Tier = "standard"'),
    ("flow/spec.py", "3600.0 if", "1800.0 if"),
    ("flow/spec.py", "Seconds | Off = 60.0", "Seconds | Off = 5.0"),
    ("flow/config.py", "Count | Off = 4", "Count | Off = 1"),
    ("flow/config.py", "Dollars | Off | None = 100.0", "Dollars | Off | None = 0.5"),
    ("schedule/spec.py", '"skip"] = "once"', '"skip"] = "skip"'),
    ("schedule/spec.py", "jitter: bool = False", "jitter: bool = True"),
]
NEW_WORDS = [
    ("core/verdicts.py", "exited with status", "gave the code"),
    ("core/obstacles.py", "was still", "had not finished, being"),
    ("core/state.py", "the circuit breaker", "stopped by"),
    ("core/calendar.py", "the machine was asleep", "the lid was shut"),
    ("core/alerts.py", "See: fsmcron why", "Ask: fsmcron why"),
    ("core/alerts.py", "is logged out", "needs a login"),
    ("core/health.py", 'f"health_check ', 'f"the health check '),
]


def lay(world, golden=CURRENT):
    shutil.copytree(golden / "events", world.home / "events")
    return [json.loads(line) for line in (golden / "history.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("golden", sorted(GOLDEN.iterdir()), ids=lambda path: path.name)
def test_the_log_of_each_release_opens_whole_and_goes_on(world, golden):
    expected, rows = lay(world, golden), world.history()
    pairs = zip(rows, expected, strict=True)
    assert [{key: row[key] for key in old} for row, old in pairs] == expected
    world.cli("replay", "--verify")
    world.flow("new", command="true")
    world.start()
    assert world.run("new")["outcome"] == "succeeded"
    world.cli("replay", "--verify")


def test_an_older_formats_file_is_never_touched_and_the_proof_says_what_it_left_out(world):
    lay(world, GOLDEN / "format-1")
    world.flow("new", command="true")
    world.run("new")
    old, new = sorted(world.home.glob("events/*"))
    assert old.read_bytes() == (GOLDEN / "format-1/events" / FIRST).read_bytes()
    assert {json.loads(line)["v"] for line in new.read_text().splitlines()} == {FORMAT}
    for said in (world.cli("replay", "--verify").stdout, world.cli("doctor", status=1).stdout):
        [line] = [line for line in said.splitlines() if "verified" in line]
        assert "except that the decisions of 89 records were not made again" in line


@pytest.mark.parametrize("golden", sorted(GOLDEN.iterdir()), ids=lambda path: path.name)
def test_whichever_record_about_a_job_is_lost_repair_leaves_none_of_them_stuck(tmp_path, golden):
    lines = (golden / "events" / FIRST).read_bytes().splitlines(keepends=True)
    lost = [at for at, line in enumerate(lines[:-1]) if b'"flow":"job-' in line]
    assert lost
    for at in lost:
        home = home_with(tmp_path / "home", b"".join([*lines[:at], *lines[at + 1 :]]))
        assert repair(home, 2e9).lost == [at + 1]
        state = Log.open(home).state
        assert all((job := state.flows[id]).due or job.slots or job.wakeup for id in state.jobs)
        assert verify(home).lost == 1


def test_every_decision_in_the_golden_log_of_these_rules_is_made_again():
    assert CURRENT.is_dir(), "new rules need a golden log: python -m tests.log.golden_log"
    proof = verify(Home(CURRENT))
    assert proof.decisions == proof.records > 0, "a decision has changed: raise RULES"
    records = list(Log(Home(CURRENT)).follow())
    assert set(get_args(Input)) - {type(record.input) for record in records} == {Repair}
    seen = {type(event) for record in records for event in record.events}
    assert set(get_args(Event)) - seen == {Gap, Repaired}


def test_the_log_knows_what_every_field_means_when_it_is_left_out():
    schemas = msgspec.json.schema_components([Flow, Config])[1]
    assert schemas.keys() == {kind.__name__ for kind in ABSENT}
    for kind, absent in ABSENT.items():
        assert absent.keys() == {f.name for f in msgspec.structs.fields(kind) if not f.required}


@pytest.mark.parametrize("golden", [GOLDEN / "format-1", CURRENT], ids=lambda path: path.name)
@pytest.mark.parametrize("changes", [NEW_DEFAULTS, NEW_WORDS], ids=["defaults", "words"])
def test_a_later_release_reads_and_proves_the_same(world, golden, changes):
    def answers():
        at = world.lines("replay", "--at", "2027-01-04T00:20Z")
        return world.history(), world.lines("status"), at, world.lines("replay", "--verify")

    lay(world, golden)
    before = answers()
    Log.open(Home(world.home)).save_snapshot()
    use_changed_copy(world, changes)
    assert answers() == before


def test_what_a_release_with_other_defaults_writes_means_the_same_to_this_one(world):
    use_changed_copy(world, NEW_DEFAULTS)
    world.flow("new", command="false")
    world.flow("old", command="false", safety={"max_failures": 5})
    world.start()
    assert [world.run(id)["outcome"] for id in ("new", "old")] == ["failed"] * 2
    assert [world.status(id)["state"] for id in ("new", "old")] == ["paused", "idle"]
    world.cli("stop")
    state = Log.open(Home(world.home)).state
    assert [flow.spec.safety.max_failures for flow in state.flows.values()] == [1, 5]
    assert (state.config.max_concurrent_agents, state.defaults.safety.max_failures) == (1, 1)
    assert verify(Home(world.home)).conclusion() == "verified"


def test_no_record_names_a_module():
    assert b'"session":' in (data := (CURRENT / "events" / FIRST).read_bytes())
    assert b"fsmcron." not in data


def with_spec(record, **fields):
    record["events"][0]["spec"] |= fields


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda r: r.update(v=FORMAT + 1, events="other"), f"in format {FORMAT + 1}, newer"),
        (lambda r: r.update(rules=RULES + 1), f"rules {RULES + 1}, newer"),
        (lambda r: r.update(host="desk"), "`host`"),
        (lambda r: r["input"].update(why="edit"), "`why`"),
        (lambda r: r["events"][0].update(owner="me"), "`owner`"),
        (lambda r: r["events"].append({"type": "teleported"}), "'teleported'"),
        (lambda r: with_spec(r, colour="red"), "`colour`"),
        (lambda r: with_spec(r, safety={"tier": "godlike"}), "'godlike'"),
    ],
    ids=["format", "rules", "record", "input", "event", "type", "definition", "value"],
)
@pytest.mark.parametrize("also_damaged", [False, True])
def test_what_a_later_release_wrote_is_refused_by_name_and_left_alone(
    world, change, name, also_damaged
):
    lines = (CURRENT / "events" / FIRST).read_bytes().splitlines(keepends=True)[:20]
    record = json.loads(next(line for line in lines if b'"type":"defined"' in line))
    change(record)
    lines[record["seq"] - 1] = signed(record)
    if also_damaged:
        lines[0] = lines[0].replace(b'"at":1', b'"at":2')
    (world.home / "events").mkdir()
    (world.home / "events" / FIRST).write_bytes(data := b"".join(lines) + b'{"crc":"torn')
    for command in ["repair"] if also_damaged else ["status", "start", "repair"]:
        said = world.cli(command, status=1).stderr
        assert f"line {record['seq']}: a later release wrote" in said and name in said
        assert "fsmcron repair" not in said
    assert [path.read_bytes() for path in world.home.glob("events*/*")] == [data]
