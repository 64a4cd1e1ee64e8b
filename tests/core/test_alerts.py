"""What is worth an alert, on the fake clock."""

import pytest

from fsmcron.base.errors import UserError
from fsmcron.core.alerts import DELIVERY_TRIES
from fsmcron.core.decide import Core
from fsmcron.core.events import AlertRaised
from fsmcron.core.inputs import AlertResult, Define, Exit, Observe
from fsmcron.core.state import State
from fsmcron.core.values import Progress, Report
from fsmcron.testing import Simulation

HOURLY = {"id": "job", "schedule": {"every": "1h"}, "command": "true"}
AGENT = {"id": "job", "schedule": {"every": "1h"}, "prompt": "hello"}


@pytest.fixture
def sim():
    with Simulation() as simulation:
        yield simulation
        simulation.verify()


def kinds(sim):
    return [event.alert.kind for event in sim.events(AlertRaised)]


def live_step(sim):
    return next(step.id for _, _, step in sim.state.live_slots())


def test_a_hundred_failures_alert_once_then_for_a_new_cause_and_for_recovery(sim):
    sim.add_flow(HOURLY | {"safety": {"max_failures": False}})
    sim.script_runs("job", *[{"exit": 1}] * 100, {"exit": 2}, {"exit": 1}, {})
    sim.advance("50h")
    sim.down("1m")
    sim.advance("50h")
    assert kinds(sim) == ["failure"]
    sim.advance("10h")
    assert kinds(sim) == ["failure", "failure", "recovery"]


def test_a_tripped_breaker_alerts(sim):
    sim.add_flow(HOURLY)
    sim.script_runs("job", {"exit": 1})
    sim.advance("20h")
    assert kinds(sim) == ["failure", "breaker"]


def test_repeated_gate_errors_alert_once_and_a_single_one_never(sim):
    sim.add_flow(HOURLY | {"preflight": {"command": "gate"}})
    sim.script_gates("job", {"exit": 2}, {}, *[{"exit": 2}] * 20, {})
    sim.advance("90m")
    assert kinds(sim) == []
    sim.advance("20h")
    assert kinds(sim) == ["gate_errors", "recovery"]


def test_a_spent_budget_alerts_once(sim):
    sim.add_flow(AGENT | {"safety": {"daily_budget_usd": 1}})
    sim.script_runs("job", {"cost_usd": 0.6})
    sim.advance("12h")
    assert kinds(sim) == ["budget"]


def test_a_broken_file_alerts_once_across_restarts_and_again_after_mending(sim):
    sim.add_flow(HOURLY)
    sim.break_flow("job")
    sim.down("1m")
    assert kinds(sim) == ["broken"]
    sim.add_flow(HOURLY)
    sim.break_flow("job")
    assert kinds(sim) == ["broken", "broken"]


def test_success_is_quiet_unless_asked_for_and_a_one_shot_gives_its_answer(sim):
    sim.add_flow(HOURLY)
    sim.add_flow(HOURLY | {"id": "loud", "notify": {"on": ["success"]}})
    at = sim.state.zone.iso(sim.now + 60)
    sim.add_flow({"id": "once", "schedule": {"at": at}, "prompt": "hello"})
    sim.advance("150m")
    told = [(e.alert.flow, e.alert.kind, e.alert.with_answer) for e in sim.events(AlertRaised)]
    assert told == [("once", "answer", True), *[("loud", "success", False)] * 2]


def test_waiting_for_a_person_and_nearing_the_timeout_alert_with_the_command_to_join(sim):
    sim.add_flow(AGENT | {"interactive": True})
    sim.script_runs("job", {"seconds": 600})
    sim.run("job")
    for progress in (Progress("waiting"), Progress("working", near_timeout=True)):
        sim.submit(Observe("job", live_step(sim), progress))
    assert kinds(sim) == ["waiting", "near_timeout"]
    assert all("fsmcron attach job" in event.alert.text for event in sim.events(AlertRaised))


def test_a_lost_login_is_one_alert_for_all_its_flows(sim):
    for id in ("a", "b"):
        sim.add_flow(AGENT | {"id": id})
        sim.script_runs(id, {"seconds": 60}, {})
    sim.advance("3601s")
    for flow, _, step in list(sim.state.live_slots()):
        sim.submit(Exit(step.id, flow.id, code=1, report=Report(cause="auth")))
    assert kinds(sim) == ["login"]
    sim.advance("3h")
    assert kinds(sim) == ["login", "recovery"]


def test_a_delivery_is_retried_with_backoff_and_then_given_up():
    core, now, waits = Core(State()), 0.0, []
    core.decide(Define("job", error="broken"), now)
    while core.state.outbox:
        core.decide(AlertResult(1, {"slack": "it answered 500", "x": "no"}, ("x",)), now)
        if pending := core.state.outbox.get(1):
            assert pending.alert.to == ("slack",)
            waits.append(pending.again - now)
            now = pending.again
    assert waits == sorted(waits)
    assert (len(waits), waits[0], waits[-1]) == (DELIVERY_TRIES - 1, 5, 3600)


@pytest.mark.parametrize(
    ("config", "place"),
    [
        ({"notify": {"to": ["slak"]}, "destinations": {"slack": "json://x"}}, "notify.to"),
        ({"destinations": {"slack": "hooks.example/SECRET"}}, "destinations.slack"),
        ({"heartbeat_url": "ping.example/SECRET"}, "heartbeat_url"),
    ],
)
def test_settings_that_would_lose_alerts_are_refused_without_their_secrets(config, place):
    with pytest.raises(UserError, match=place) as refusal:
        Simulation(config=config)
    assert "SECRET" not in str(refusal.value)
