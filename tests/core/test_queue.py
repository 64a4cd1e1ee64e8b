"""Events and cursors on the fake clock."""

import pytest
from msgspec.structs import replace

from fsmcron.base import limits
from fsmcron.base.errors import UserError
from fsmcron.core.events import Queued, StepStarted
from fsmcron.core.inputs import ChangeFiles, DropItem, RetryItem, SetCursor, SetWakeup
from fsmcron.core.values import Payload
from fsmcron.testing import YOU
from fsmcron.views.items import items
from tests.support.jobs import inside


@pytest.fixture
def sim(simulation):
    simulation.add_flow({"id": "work", "command": "./work"})
    yield simulation
    simulation.verify()


def batches(sim):
    return [len(step.events) for step in sim.events(StepStarted) if step.kind == "run"]


def test_events_that_come_during_a_run_go_to_the_next_together(sim):
    sim.script_runs("work", {"seconds": 60})
    for _ in range(4):
        sim.queue("work")
    sim.down("10s")
    sim.advance("1h")
    assert batches(sim) == [1, 3]


def test_events_stay_queued_until_a_run_succeeds(sim):
    sim.script_runs("work", {"exit": 1}, {"exit": 1}, {})
    sim.queue("work")
    sim.advance("1h")
    assert batches(sim) == [1, 1, 1]
    assert sim.state.flows["work"].queue == []


def test_a_full_queue_refuses_people_and_accounts_for_the_rest(sim):
    sim.add_flow({"id": "build", "command": "make"})
    sim.add_flow({"id": "work", "command": "./work", "on": [{"after": "build"}]})
    sim.pause("work")
    for _ in range(limits.QUEUED_EVENTS):
        sim.queue("work")
    with pytest.raises(UserError, match="limit of 1000"):
        sim.queue("work")
    sim.run("build")
    sim.advance("1m")
    sim.expect(flow="work", outcome="missed", reason="overflow", count=1)
    sim.resume("work")
    assert batches(sim)[-1] == limits.QUEUED_EVENTS


@pytest.mark.parametrize(
    ("outcome", "heard"),
    [
        (None, ["succeeded"]),
        ("failed", ["failed", "lost"]),
        ("any", ["succeeded", "failed", "lost"]),
    ],
)
def test_a_flow_follows_anothers_outcome(sim, outcome, heard):
    sim.add_flow({"id": "next", "command": "x", "on": [{"after": "work", "outcome": outcome}]})
    sim.script_runs("work", {}, {"exit": 1}, {"lost": True})
    for _ in range(3):
        sim.run("work")
        sim.advance("1m")
    assert [event.payload.leader.outcome for event in sim.events(Queued)] == heard
    sim.expect(flow="next", trigger="after", outcome="succeeded", count=len(heard))


def test_the_cursor_moves_only_when_the_run_and_its_verify_succeed(sim):
    sim.add_flow({"id": "poll", "command": "x", "preflight": {"command": "y"}, "verify": "z"})
    sim.script_gates("poll", {"cursor": "1", "exit": 1}, {"cursor": "2"})
    sim.script_runs("poll", {"exit": 1}, {})
    sim.script_verify("poll", {"exit": 1}, {})
    cursors = []
    for _ in range(4):
        sim.run("poll")
        sim.advance("1m")
        cursors.append(sim.state.flows["poll"].cursor)
    assert cursors == [None, None, None, "2"]


def test_a_run_that_always_changes_its_files_gets_three_follow_ups(sim):
    def change(**facts):
        [*_, last] = sim.submit(ChangeFiles("a", Payload("files", "a.py"), **facts))
        sim.advance(5)
        return getattr(last, "until", "runs")

    sim.add_flow({"id": "a", "command": "x"})
    assert [change(), change(run_ended=sim.now), change(run_ended=sim.now)] == ["runs"] * 3
    ended = sim.now
    assert change(run_ended=ended) == ended + 60
    sim.advance(60)
    assert [change(run_ended=ended), change(run_ended=sim.now)] == ["runs", None]
    assert [change(run_ended=sim.now, is_news=True), change(run_ended=sim.now)] == ["runs", None]
    assert [change(), change(run_ended=sim.now)] == ["runs"] * 2


def test_new_events_do_not_cancel_the_backoff(sim):
    sim.script_runs("work", {"exit": 1, "seconds": 0.1}, {})
    for _ in range(8):
        sim.queue("work")
        sim.advance(0.5)
    assert batches(sim) == [1] and sim.status("work")["held_reason"] == "backoff"
    sim.advance("1m")
    assert batches(sim) == [1, 1, 7]


@pytest.mark.parametrize("where", ["run", "gate"])
def test_one_bad_event_is_set_aside_and_trips_no_breaker(sim, where):
    def judge(events):
        for step in (each for each in events if isinstance(each, StepStarted)):
            if step.kind == where and bad in step.events:
                process = sim.keeper.live[step.step]
                process.script = replace(process.script, exit=2)

    gated = {"preflight": {"command": "x"}, "safety": {"max_failures": 2}}
    sim.add_flow({"id": "work", "command": "x", **gated})
    sim.pause("work")
    for _ in range(3):
        sim.queue("work")
    bad, sim.on_turn = sim.events(Queued)[1].id, judge
    sim.resume("work")
    sim.advance("2h")
    sim.expect(outcome="succeeded", count=2)
    [row] = items(sim.state.flows["work"])
    assert (row["key"], row["state"], row["attempts"]) == (bad, "set_aside", 3)
    assert sum("set aside" in alert.title for alert in sim.alerts) == 1
    assert sim.status("work")["state"] == "idle"
    sim.on_turn = None
    sim.submit(RetryItem("work", YOU, bad))
    with pytest.raises(UserError, match=r"has e.* now"):
        sim.submit(DropItem("work", YOU, bad))
    sim.advance(5)
    assert items(sim.state.flows["work"]) == []


def test_failures_of_different_events_do_trip_the_breaker(sim):
    sim.script_runs("work", {"exit": 1})
    for _ in range(10):
        sim.queue("work")
    sim.advance("1d")
    assert sim.status("work")["paused_reason"] == "circuit_breaker"
    assert len(items(sim.state.flows["work"])) == 10


@pytest.mark.parametrize("wakeup_is_due", [False, True])
def test_events_and_a_wakeup_outlast_a_files_short_absence(sim, wakeup_is_due):
    sim.script_runs("work", {"seconds": 60}, {})
    sim.run("work")
    sim.submit(SetWakeup(inside(sim, "work"), 5 if wakeup_is_due else 600))
    sim.queue("work")
    sim.advance(10)
    sim.remove_flow("work")
    sim.advance(0.5)
    sim.add_flow({"id": "work", "command": "./work"})
    sim.advance("1h")
    ran = sorted(row.trigger for row in sim.rows() if row.outcome == "succeeded")
    assert ran == ["manual", "queue", "wakeup"] and not sim.state.flows["work"].queue


@pytest.mark.parametrize("after", [5, 15, 30])
def test_a_cursor_that_a_person_sets_during_a_run_stays(sim, after):
    gated = {"preflight": {"command": "x"}, "safety": {"retries": 1}}
    sim.add_flow({"id": "work", "command": "x", **gated})
    sim.script_gates("work", {"seconds": 10, "cursor": "gate's"})
    sim.script_runs("work", {"seconds": 10, "exit": 1}, {})
    sim.run("work")
    sim.advance(after)
    sim.submit(SetCursor("work", YOU, "mine"))
    sim.advance("5m")
    assert sim.state.flows["work"].cursor == "mine"
    sim.run("work")
    sim.advance("5m")
    assert sim.state.flows["work"].cursor == "gate's"


def test_a_gate_and_a_verify_are_reported_with_their_own_last_line(sim):
    sim.add_flow({"id": "work", "command": "x", "preflight": {"command": "x"}, "verify": "x"})
    sim.script_gates("work", {"exit": 1, "output": "looking\nCI is green"}, {})
    sim.script_verify("work", {"exit": 1, "output": "....F\n1 failed, 4 passed\n"})
    for _ in range(2):
        sim.run("work")
        sim.advance(5)
    assert [row.detail.rpartition(": ")[2] for row in sim.rows()] == [
        "CI is green",
        "1 failed, 4 passed",
    ]


def test_two_slots_at_a_gate_that_is_not_ready_each_keep_their_delay(sim):
    once = {"at": "2027-01-04T00:01"}
    sim.add_flow({"id": "a", "command": "go", "schedule": once, "preflight": {"command": "gate"}})
    sim.script_gates("a", {"exit": 75, "seconds": 1})
    sim.queue("a")
    sim.advance("10m")
    assert len(sim.events(StepStarted)) < 12
