"""When jobs fire and end. The fake clock starts at midnight UTC on Monday 4 January 2027."""

import pytest

from fsmcron.base.errors import UserError
from fsmcron.core import inbox, jobs
from fsmcron.core.inputs import DeleteJob, ReadInbox, SetWakeup
from fsmcron.log import writer
from fsmcron.testing import YOU
from tests.support.command import ask
from tests.support.jobs import AGENT, create, inside, soon


def test_a_one_shot_fires_once_across_downtime_and_leaves_its_history(sim):
    id = create(sim, soon(sim, 480))
    sim.script_runs(id, {"output": "CI is green"})
    sim.down("1h")
    sim.advance("30d")
    assert [(row.outcome, row.report.answer) for row in sim.rows(id)] == [
        ("succeeded", "CI is green")
    ]
    assert sim.state.jobs == set()
    assert [(alert.kind, alert.with_answer) for alert in sim.alerts] == [("answer", True)]


def test_a_paused_one_shot_waits(sim):
    id = create(sim, soon(sim, 60))
    sim.pause()
    sim.advance("1d")
    sim.resume()
    sim.advance("1m")
    assert [row.outcome for row in sim.rows(id)] == ["succeeded"]


def test_a_time_that_passes_on_the_way_to_the_daemon_still_fires(sim):
    id = create(sim, soon(sim, -2))
    sim.advance("1m")
    sim.expect(flow=id, outcome="succeeded", count=1)
    with pytest.raises(UserError, match="already passed"):
        create(sim, soon(sim, -60))


def test_a_recurring_job_lives_seven_days_and_fires_one_last_time(sim):
    id = create(sim, {"cron": "7 9 * * *", "jitter": True})
    sim.advance("30d")
    assert [sim.state.zone.iso(row.due)[:10] for row in sim.rows(id)] == [
        f"2027-01-{day:02}" for day in range(4, 12)
    ]
    assert sim.state.flows[id].removed == "expired"


def test_a_job_that_expires_with_the_daemon_down_fires_once_more(sim):
    id = create(sim)
    sim.down("10d")
    sim.advance("10d")
    sim.expect(flow=id, outcome="succeeded", count=1)
    sim.expect(flow=id, outcome="missed", slots=7 * 24)
    assert sim.state.jobs == set()


@pytest.mark.parametrize(
    ("schedule", "earliest", "latest"),
    [
        ({"cron": "0 * * * *"}, 0, 360),
        ({"cron": "0 1 * * *"}, 0, 900),
        ({"at": "2027-01-04T01:00"}, -90, 0),
    ],
)
def test_jitter_spreads_jobs_within_its_bounds(make_simulation, schedule, earliest, latest):
    sim = make_simulation(config={"max_concurrent_agents": False})
    for _ in range(30):
        create(sim, schedule | {"jitter": True})
    sim.advance("80m")
    shifts = [row.started - row.due for row in sim.rows()]
    assert len(shifts) == 30
    assert earliest <= min(shifts) and max(shifts) <= latest
    assert max(shifts) - min(shifts) > (latest - earliest) / 2
    sim.verify()


def test_a_one_shot_off_the_half_hour_is_exact(sim):
    id = create(sim, {"at": "2027-01-04T00:08", "jitter": True})
    sim.advance("1h")
    sim.expect(flow=id, started="2027-01-04T00:08", count=1)


def test_a_deleted_job_finishes_its_run_and_fires_no_more(sim):
    id = create(sim)
    sim.script_runs(id, {"seconds": 600})
    sim.advance("10m")
    sim.submit(DeleteJob(id, AGENT))
    sim.advance("1d")
    assert [row.outcome for row in sim.rows(id)] == ["succeeded"]


def test_an_answer_is_unread_until_it_is_read(sim):
    create(sim)
    sim.advance("2h")
    first, second = [unread.run for unread in sim.state.inbox]
    sim.submit(ReadInbox((first,)))
    sim.down("1s")
    assert [unread.run for unread in sim.state.inbox] == [second]


def test_a_loop_goes_on_while_its_runs_ask_and_then_ends(sim):
    sim.add_flow({"id": "loop", "prompt": "watch the deploy"})
    sim.script_runs("loop", {"seconds": 30})
    sim.run("loop")
    for seconds in (300, 1200):
        sim.submit(SetWakeup(inside(sim, "loop"), 5))
        sim.submit(SetWakeup(inside(sim, "loop"), seconds))
        sim.down(seconds - 1)
        sim.advance(1)
    sim.advance("7d")
    start = sim.instant("2027-01-04")
    assert [(row.trigger, row.started - start) for row in sim.rows()] == [
        ("manual", 0),
        ("wakeup", 300),
        ("wakeup", 1500),
    ]


def test_a_wakeup_that_comes_in_mid_run_waits_for_it(sim):
    sim.add_flow({"id": "loop", "command": "true"})
    sim.script_runs("loop", {"seconds": 100})
    sim.run("loop")
    sim.submit(SetWakeup(inside(sim, "loop", agent=False), 10))
    sim.advance("1h")
    sim.expect(trigger="wakeup", started="2027-01-04T00:01:40", count=1)


def test_stop_cancels_a_wakeup_and_only_a_run_can_set_one(sim):
    sim.add_flow({"id": "loop", "prompt": "watch"})
    sim.run("loop")
    caller = inside(sim, "loop")
    sim.submit(SetWakeup(caller, 60))
    sim.submit(SetWakeup(caller))
    sim.advance("1h")
    assert len(sim.rows()) == 1
    for by, cause in ((YOU, "only from inside a run"), (caller, "is over")):
        with pytest.raises(UserError, match=cause):
            sim.submit(SetWakeup(by, 60))


def test_jobs_that_are_over_leave_the_state_and_stay_in_the_log(sim, monkeypatch):
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 5000)
    ids = []
    for _ in range(30):
        ids.append(create(sim, soon(sim, 5)))
        sim.script_runs(ids[-1], {"exit": 1})
        sim.advance(10)
    sim.submit(DeleteJob(create(sim), AGENT))
    assert (sim.state.flows, sim.state.troubles, len(sim.state.inbox)) == ({}, {}, 30)
    assert [sim.status(id)["last_result"] for id in ids] == ["failed"] * 30
    assert [len(sim.rows(id)) for id in ids] == [1] * 30
    for command in ("status", "history", "why", "replay"):
        assert "failed" in ask(sim, command, ids[0]).out
    assert "no flow named 'job-zzz'" in ask(sim, "why", "job-zzz", status=1).err
    with pytest.raises(UserError, match=f"see fsmcron history {ids[0]}"):
        sim.run(ids[0])


def test_only_the_latest_expired_jobs_and_unread_answers_are_kept(monkeypatch, sim):
    monkeypatch.setattr(jobs, "EXPIRED_KEPT", 2)
    monkeypatch.setattr(inbox, "UNREAD_ANSWERS", 3)
    ids = [create(sim, soon(sim, 60 + number)) for number in range(5)]
    sim.set_clock("2028-01-01")
    assert list(sim.state.flows) == ids[-2:]
    assert [unread.flow for unread in sim.state.inbox] == ids[-3:]
