"""Accounts and daily budgets, on the fake clock."""

from itertools import pairwise

import pytest

from fsmcron.core.events import AccountMoved, AlertRaised, StepStarted
from fsmcron.testing import Report

HOURLY = {"schedule": {"cron": "0 * * * *"}}
AGENT = {**HOURLY, "prompt": "hi"}


@pytest.fixture
def sim(make_simulation):
    simulation = make_simulation(start="2027-01-04T00:30Z")
    yield simulation
    simulation.verify()


def alerts(sim, kind):
    return [event for event in sim.events(AlertRaised) if event.alert.kind == kind]


def test_a_usage_limit_holds_one_agents_flows_until_the_reset_and_no_longer(sim):
    sim.add_flow({"id": "hits", **AGENT})
    sim.add_flow({"id": "other", "prompt": "hi", "schedule": {"cron": "10 * * * *"}})
    sim.add_flow({"id": "codex", **AGENT, "agent": "codex"})
    sim.add_flow({"id": "plain", **HOURLY, "command": "true"})
    sim.script_runs("hits", {"usage_limit_until": "2027-01-04T08:20Z"})
    sim.advance("3h")
    sim.down("10m")
    sim.advance_to("2027-01-04T08:19Z")
    assert [sim.status(id)["held_reason"] for id in ("hits", "other")] == ["usage_limit"] * 2
    assert not [event for event in sim.events(StepStarted) if event.flow == "other"]
    sim.expect(flow="codex", outcome="succeeded", count=8)
    sim.expect(flow="plain", outcome="succeeded", count=8)
    sim.advance("2m")
    sim.expect(flow="hits", outcome="succeeded", count=1)
    sim.expect(flow="other", outcome="succeeded", count=1)
    assert [event.dest for event in sim.events(AccountMoved)][:2] == ["limited", "ok"]


@pytest.mark.parametrize(("cause", "logins"), [("auth", 1), ("unreachable", 0)])
def test_a_dead_account_is_probed_with_backoff_and_trips_no_breaker(sim, cause, logins):
    sim.add_flow({"id": "job", **AGENT})
    sim.script_runs("job", {"cause": cause, "exit": 1})
    sim.advance("12h")
    status = sim.status("job")
    assert (status["held_reason"], status["failure_count"]) == (cause, 0)
    waits = [e.until for e in sim.events(AccountMoved) if e.trigger == cause]
    gaps = [later - earlier for earlier, later in pairwise(waits)]
    assert gaps[0] < gaps[1] < gaps[2] and 600 < gaps[-1] < 3600
    assert len(alerts(sim, "login")) == logins
    sim.script_runs("job", {})
    sim.advance("20m")
    sim.expect(flow="job", outcome="succeeded", count=1)
    assert sim.state.accounts["claude"].state == "ok"


def test_a_limit_that_strikes_after_real_work_fails_the_slot_but_not_the_flow(sim):
    sim.add_flow({"id": "job", **AGENT, "safety": {"max_failures": 1}})
    report = Report(True, cause="usage_limit", detail="limit", turns=3, tool_calls=2)
    sim.script_runs("job", {"exit": 1, "report": report}, {})
    sim.advance("2h")
    assert [(row.outcome, row.reason) for row in sim.rows("job")] == [
        ("failed", "usage_limit"),
        ("succeeded", None),
    ]


def test_a_runaway_that_always_succeeds_is_stopped_by_its_budget_across_restarts(sim):
    sim.add_flow({"id": "job", **AGENT, "safety": {"daily_budget_usd": 5}})
    sim.script_runs("job", {"cost_usd": 2})
    sim.advance("5h")
    sim.down("5m")
    sim.advance("18h")
    sim.expect(flow="job", outcome="succeeded", count=3)
    sim.expect(flow="job", outcome="skipped", reason="budget", count=20)
    assert len(alerts(sim, "budget")) == 1
    sim.advance("3h")
    sim.expect(flow="job", outcome="succeeded", count=4)


def test_failed_killed_and_timed_out_runs_count_against_the_overall_budget(sim):
    sim.configure({"daily_budget_usd": 3})
    for id, script in {
        "fails": {"exit": 1},
        "slow": {"seconds": 999},
        "shot": {"seconds": 50},
    }.items():
        sim.add_flow({"id": id, "prompt": "hi", "safety": {"timeout_seconds": 60}})
        sim.script_runs(id, script | {"cost_usd": 1})
        sim.run(id)
    sim.add_flow({"id": "next", **AGENT})
    sim.add_flow({"id": "plain", **HOURLY, "command": "true"})
    sim.kill("shot")
    sim.advance("1h")
    sim.expect(flow="next", outcome="skipped", reason="budget", count=1)
    sim.expect(flow="plain", outcome="succeeded", count=1)
