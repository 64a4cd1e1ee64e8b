"""Accounts and daily budgets, on the fake clock."""

from itertools import pairwise

import pytest
from msgspec.structs import replace

from fsmcron.core.events import AccountMoved, AlertRaised, StepStarted
from fsmcron.testing import Report
from fsmcron.views.status import flow_faults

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


def limit(sim, hours, **fields):
    report = Report(True, cause="usage_limit", detail="limit", resets_at=sim.now + hours * 3600)
    return {"exit": 1, "report": replace(report, **fields)}


def faults(sim):
    return [fault for flow in sim.state.flows.values() for fault in flow_faults(sim.state, flow)]


def test_one_models_limit_holds_only_its_flows_on_that_login_and_is_told_once(sim):
    contexts = {
        "opus": {"model": "opus"},
        "opus-by-id": {"model": "claude-Opus-5"},
        "default-is-opus": {},
        "default-is-not": {},
        "sonnet": {"model": "sonnet"},
        "other-login": {"model": "opus", "env": {"CLAUDE_CONFIG_DIR": "/work-login"}},
    }
    for minute, (id, context) in enumerate(contexts.items()):
        hourly = {"cron": f"{minute} * * * *"}
        sim.add_flow({"id": id, "prompt": "hi", "schedule": hourly, "context": context})
    for id in ("opus", "default-is-opus"):
        sim.script_runs(id, limit(sim, 72, limited_model="opus"), {})
    sim.advance("1d")
    held = [id for id in contexts if sim.status(id)["held_reason"] == "usage_limit"]
    assert held == ["opus", "opus-by-id", "default-is-opus"] and len(faults(sim)) == 3
    for id in contexts.keys() - held:
        sim.expect(flow=id, outcome="succeeded", count=24)
    assert [(alert.kind, alert.title) for alert in sim.alerts] == [
        ("held", "opus is held for usage_limit until 2027-01-07T00:30:00+00:00")
    ]
    sim.add_flow({"id": "default-is-opus", **AGENT, "context": {"model": "sonnet"}})
    sim.advance("1m")
    sim.expect(flow="default-is-opus", outcome="succeeded")
    sim.advance("3d")
    assert not faults(sim) and len(sim.alerts) == 1


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_run_that_a_limit_interrupts_goes_on_after_the_reset(sim, by_hand):
    gated = {"preflight": {"command": "x"}, "safety": {"max_failures": 1}}
    sim.add_flow({"id": "job", **AGENT, **gated})
    half = {"turns": 3, "tool_calls": 2, "input_tokens": 10, "conversation": "c1"}
    rest = {"report": Report(True, "Done.", turns=1, input_tokens=5)}
    sim.script_runs("job", limit(sim, 3, **half) | {"cursor": "7"}, {"cause": "unreachable"}, rest)
    if by_hand:
        sim.run("job")
    sim.advance("2h")
    sim.pause("job", until=sim.now + 600)
    sim.down("5m")
    assert sim.state.flows["job"].busy_slot.interrupted.conversation == "c1"
    sim.advance("70m")
    first, *later = sim.rows("job")
    assert (first.outcome, first.attempts) == ("succeeded", 3)
    assert (first.report.turns, first.report.input_tokens) == (4, 15)
    assert {row.reason for row in later} == {"overlap"} and sim.state.flows["job"].cursor == "7"
    assert [step.kind for step in sim.events(StepStarted)] == ["gate", "run", "run", "run"]


def test_a_run_that_an_outage_leaves_half_done_is_told(sim):
    sim.add_flow({"id": "job", **AGENT})
    report = Report(True, cause="unreachable", detail="HTTP 500", turns=3, tool_calls=2)
    sim.script_runs("job", {"exit": 1, "report": report}, {})
    sim.advance("40m")
    assert [alert.title for alert in sim.alerts] == ["job failed"]
    assert sim.status("job")["failure_count"] == 0


def test_an_incompatible_cli_is_one_hold_and_one_alert_and_spares_the_flows_that_work(sim):
    for id in ("a", "b", "fine"):
        sim.add_flow({"id": id, **AGENT, "safety": {"max_failures": 1}})
    for id in "ab":
        sim.script_runs(id, {"cause": "incompatible", "output": "no --flag", "exit": 1})
    sim.advance("1801s")
    assert [alert.kind for alert in sim.alerts] == ["held"] and len(faults(sim)) == 2
    assert "no --flag" in sim.alerts[0].text
    sim.advance("1d")
    assert len(sim.alerts) == 1 and sim.status("a")["failure_count"] == 0
    sim.expect(flow="fine", outcome="succeeded", count=25)
    for id in "ab":
        sim.script_runs(id, {})
    sim.advance("20m")
    assert not faults(sim)


def test_a_runs_limits_span_its_retries_and_its_row_has_their_sums(sim):
    for id, safety in (("cost", {"max_cost_usd": 1}), ("turns", {"max_turns": 4}), ("free", {})):
        sim.add_flow({"id": id, "prompt": "hi", "safety": safety | {"retries": 2}})
        report = Report(True, turns=2, cost_usd=0.6, input_tokens=100, output_tokens=7)
        sim.script_runs(id, {"exit": 1, "report": report})
        sim.run(id)
    sim.advance(5)
    assert sim.state.flows["cost"].busy_slot.spec.safety.max_cost_usd == 0.4
    assert sim.state.flows["turns"].busy_slot.spec.safety.max_turns == 2
    sim.advance("1h")
    assert [(r.attempts, r.cost_usd, r.report.input_tokens) for r in sim.rows()] == [
        (2, 1.2, 200),
        (2, 1.2, 200),
        (3, 1.8, 300),
    ]
