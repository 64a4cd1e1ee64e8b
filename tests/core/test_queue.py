"""Events and cursors on the fake clock."""

import json

import pytest

from fsmcron.base import limits
from fsmcron.base.errors import UserError
from fsmcron.core.events import Queued, StepStarted
from fsmcron.core.inputs import ChangeFiles
from fsmcron.core.values import Payload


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
    assert [json.loads(event.payload.text)["outcome"] for event in sim.events(Queued)] == heard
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
