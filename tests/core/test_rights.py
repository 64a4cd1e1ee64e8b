"""The default budget, the floor on wake-ups, and the alert for an edit that widens a flow."""

import pytest

from fsmcron.core.events import AlertRaised
from fsmcron.core.inputs import CreateJob, SetWakeup
from fsmcron.flow.spec import Flow, Safety, Sandbox
from fsmcron.schedule.spec import Schedule
from fsmcron.testing import Report, RunScript
from tests.support.jobs import inside, soon

FLOW = {"id": "a", "prompt": "go", "context": {"working_directory": "/app"}, "verify": "check"}
STANDARD = {"tier": "standard", "daily_budget_usd": 5, "denied_tools": ["WebSearch"]}


def told(sim):
    return [each.alert.text for each in sim.events(AlertRaised) if each.alert.kind == "rights"]


def test_with_no_settings_all_flows_together_spend_a_hundred_dollars_a_day(sim):
    sim.add_flow({"id": "a", "prompt": "go", "schedule": {"every": "1h"}})
    sim.script_runs("a", {"cost_usd": 25})
    sim.advance("12h")
    sim.expect(outcome="succeeded", count=4)
    sim.configure({"daily_budget_usd": False})
    assert told(sim) == ["daily_budget_usd was 100, and is off"]


def test_a_halted_run_waits_for_the_budget_and_costs_no_retry(sim):
    sim.add_flow({"id": "a", "prompt": "go", "safety": {"daily_budget_usd": 5, "max_failures": 1}})
    halted = RunScript(exit=1, report=Report(cause="daily_budget", cost_usd=6, tool_calls=1))
    sim.script_runs("a", halted, {})
    sim.run("a")
    sim.advance("23h")
    assert sim.status("a")["held_reason"] == "budget"
    sim.advance("2h")
    sim.expect(outcome="succeeded", attempts=2, count=1)


def test_a_run_that_anothers_spending_halts_does_not_spin(sim):
    sim.add_flow({"id": "a", "prompt": "go"})
    sim.script_runs("a", RunScript(exit=1, report=Report(cause="daily_budget")))
    sim.run("a")
    sim.advance("10m")
    assert 9 <= sim.state.flows["a"].slots[0].attempts <= 11


@pytest.mark.parametrize(("work", "seconds"), [({"prompt": "go"}, 60), ({"command": "go"}, 1)])
def test_only_an_agents_wakeup_has_a_floor(sim, work, seconds):
    sim.add_flow({"id": "a", **work})
    sim.script_runs("a", {"seconds": 5})
    sim.run("a")
    sim.submit(SetWakeup(inside(sim, "a", agent="prompt" in work), 1))
    assert sim.state.flows["a"].wakeup.at == sim.now + seconds


@pytest.mark.parametrize(
    ("safety", "said"),
    [
        ({"tier": "elevated"}, "the tier was standard, and is elevated"),
        ({"daily_budget_usd": 50}, "daily_budget_usd was 5, and is 50"),
        ({"sandbox": False}, "the sandbox is off"),
        ({"sandbox": {"network": ["example.com"]}}, "sandbox.network has gained example.com"),
        ({"allowed_tools": ["Bash(git push *)"]}, "allowed_tools has gained Bash(git push *)"),
        ({"denied_tools": []}, "denied_tools has lost WebSearch"),
        ({"tier": "readonly", "daily_budget_usd": 1, "retries": 2}, None),
    ],
)
@pytest.mark.parametrize("by_way_of_deleting", [False, True])
def test_an_edit_that_widens_a_flow_is_told_once(sim, safety, said, by_way_of_deleting):
    sim.add_flow(FLOW | {"safety": STANDARD})
    if by_way_of_deleting:
        sim.remove_flow("a")
    sim.add_flow(FLOW | {"safety": STANDARD | safety, "notify": {"on": []}})
    sim.down("1m")
    assert told(sim) == [said] * bool(said)


@pytest.mark.parametrize(
    ("tier", "tools"), [("readonly", ("Bash(gh *)",)), ("standard", ("Bash(make *)",))]
)
def test_a_job_cannot_take_its_makers_commands_out_of_the_sandbox(sim, tier, tools):
    held = {"allowed_tools": ["Bash(make *)"], "sandbox": {"outside": ["gh *"]}}
    sim.add_flow(FLOW | {"safety": STANDARD | held})
    sim.script_runs("a", {"seconds": 5})
    sim.run("a")
    wanted = Safety(tier, ("Bash(make *)", "Bash(gh *)"), sandbox=Sandbox(outside=("sh *",)))
    sim.submit(
        CreateJob(
            inside(sim, "a"), Flow(prompt="x", schedule=Schedule(**soon(sim, 60)), safety=wanted)
        )
    )
    [safety] = (sim.state.flows[id].spec.safety for id in sim.state.jobs)
    assert (safety.allowed_tools, safety.grants.outside) == (tools, ("gh *",))
    assert safety.denied_tools == ("WebSearch",)
