"""`replay --verify` passes honest logs, and names the place in any other."""

from contextlib import nullcontext
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from fsmcron.core import events as e
from fsmcron.core.inputs import CreateJob, SeeZone, Tick
from fsmcron.flow.spec import Flow
from fsmcron.log.record import LogError, decode_line, encode_line
from fsmcron.schedule.spec import Schedule
from fsmcron.schedule.zone import Zone
from fsmcron.testing import YOU
from tests.support.command import ask

FLOW = {"id": "job", "schedule": {"every": "1h"}, "command": "go", "notify": {"on": []}}


@pytest.fixture
def sim(simulation):
    simulation.add_flow(FLOW)
    simulation.script_runs("job", {"exit": 1}, {})
    simulation.advance("150m")
    simulation.sleep("5h")
    simulation.advance("2h")
    return simulation


def log_file(sim):
    [path] = Path(sim.home.events).iterdir()
    return path


def forge(sim, change, rules=None):
    """Rewrite the log, with right numbers and checksums."""
    records = [decode_line(line) for line in log_file(sim).read_bytes().splitlines()]
    change(records)
    for seq, record in enumerate(records, 1):
        record.seq, record.rules = seq, record.rules if rules is None else rules
    log_file(sim).write_bytes(b"".join(map(encode_line, records)))


def find(records, kind, nth=0):
    """The index of a record with such an event, and the event's."""
    places = [
        (n, k) for n, r in enumerate(records) for k, x in enumerate(r.events) if type(x) is kind
    ]
    return places[nth]


def alter(kind, nth=0, **fields):
    def change(records):
        n, k = find(records, kind, nth)
        records[n].events[k] = replace(records[n].events[k], **fields)

    return change


def drop_a_slot(records):
    n, _ = find(records, e.Opened, 1)
    del records[n : n + 2]


def repeat_a_slot(records):
    n, _ = find(records, e.Opened, 1)
    records[n + 2 : n + 2] = [replace(each, at=records[n + 1].at) for each in records[n : n + 2]]


def launch_twice(records):
    n, k = find(records, e.StepStarted)
    records[n].events.append(records[n].events[k])


def fall_silent(records):
    n, _ = find(records, e.Opened, -1)
    records[n:] = [replace(records[n], at=records[n].at + 7200, events=[e.HealthKnown()])]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda line: b"", "line 5: record 5 is missing"),
        (lambda line: line * 2, "line 6: record 6 is a repeat of record 5"),
        (lambda line: line.replace(b'"job"', b'"jab"'), "line 5: the line is damaged"),
    ],
)
def test_a_removed_repeated_or_altered_line_is_named(sim, spoil, cause):
    lines = log_file(sim).read_bytes().splitlines(keepends=True)
    lines[4] = spoil(lines[4])
    log_file(sim).write_bytes(b"".join(lines))
    result = ask(sim, "replay", "--verify", "--json", status=1)
    assert f"events/000000000001.jsonl, {cause}" in result.err
    assert result.lines[0]["ok"] is False


@pytest.mark.parametrize(
    "change",
    [
        alter(e.Ended, verdict=e.Verdict("succeeded")),
        alter(e.Ended, failures=0),
        alter(e.Moved, dest="paused"),
        alter(e.Held, until=0.0),
        drop_a_slot,
        launch_twice,
    ],
)
def test_a_well_formed_decision_that_the_machine_would_not_make_fails(sim, change):
    forge(sim, change)
    with pytest.raises(LogError, match=r"line \d+: record \d+: the machine would not have made"):
        sim.verify()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (drop_a_slot, "the slot 2027-01-04T02:00:00.00:00 is not accounted for"),
        (repeat_a_slot, "accounted for twice"),
        (launch_twice, "launched twice"),
        (alter(e.Missed, count=3), "4 slots came from .* not 3"),
        (alter(e.Planned, due=1.0), "the next slot is 2027-01-04T01:00"),
        (alter(e.Rebased, spent=((0.0, 2e9),)), "writes off slots"),
        (fall_silent, "the slot 2027-01-04T09:00:00.00:00 is not accounted for"),
    ],
)
def test_the_slot_check_holds_under_older_rules(sim, change, cause):
    forge(sim, change, rules=0)
    with pytest.raises(LogError, match=cause):
        sim.verify()


def test_older_rules_are_not_condemned_and_the_output_says_so(sim):
    forge(sim, alter(e.Held, detail="an older wording"), rules=0)
    assert "integrity and slot checks only" in ask(sim, "replay", "--verify").out


@pytest.mark.parametrize("offline", [True, False])
def test_only_a_daemons_tick_must_have_fired_every_slot(sim, offline):
    def tick_days_later(records):
        tick = {"input": Tick(), "events": [e.HoldOver("job")], "offline": offline}
        records.append(replace(records[-1], at=records[-1].at + 200_000, **tick))

    forge(sim, tick_days_later, rules=0)
    with nullcontext() if offline else pytest.raises(LogError, match="not accounted for"):
        assert sim.verify().slots == 9


def test_a_time_zone_update_does_not_condemn_an_honest_log(simulation):
    simulation.add_flow(FLOW | {"schedule": {"cron": "0 9 * * *", "timezone": "Europe/Paris"}})
    simulation.advance("1d")
    simulation.submit(SeeZone(Zone("Europe/Paris", (), (7200,))))  # summer time is made permanent
    simulation.advance("1d")
    simulation.down("1m")  # the update is rolled back
    simulation.advance("1d")
    assert [row.due % 86400 / 3600 for row in simulation.rows()] == [8, 7, 8]
    assert simulation.verify().slots == 3


def test_a_job_that_expires_under_a_wrong_date_comes_back_and_verifies(simulation):
    simulation.submit(CreateJob(YOU, Flow(prompt="go", schedule=Schedule(cron="0 9 * * *"))))
    simulation.advance("1d")
    simulation.set_clock("2028-01-01")
    simulation.advance(60)
    assert not simulation.state.jobs
    simulation.set_clock("2027-01-05")
    simulation.advance("30d")
    simulation.expect(outcome="succeeded", count=8)
    simulation.expect(count=8)
    simulation.verify()


def test_it_counts_what_it_checked(sim):
    lines = len(log_file(sim).read_bytes().splitlines())
    proof = msgspec.structs.asdict(sim.verify())
    assert (proof["records"], proof["decisions"], proof["slots"]) == (lines, lines, 9)
