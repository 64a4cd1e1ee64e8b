"""Whatever holds a flow for over an hour sends one alert with the remedy, and fails the check."""

import pytest

from fsmcron.core.events import AlertRaised
from fsmcron.core.inputs import Complain, Doze, SeeFolder
from fsmcron.testing import Report, RunScript
from fsmcron.views.status import flow_faults

OFTEN = {"schedule": {"every": "10m"}}


def fails_check(sim, id="a"):
    return bool(flow_faults(sim.state, sim.state.flows[id]))


def unhealthy(sim):
    sim.configure({"health_check": "ping"})
    sim.script_health({"exit": 1})
    return {"command": "x"}, lambda: sim.script_health({})


def locked(sim):
    sim.add_flow({"id": "holder", "command": "x", "safety": {"lock": "l"}})
    sim.script_runs("holder", {"seconds": 80_000})
    sim.run("holder")
    return {"command": "x", "safety": {"lock": "l"}}, lambda: sim.kill("holder")


def at_capacity(sim):
    sim.configure({"max_concurrent_agents": 1})
    sim.add_flow({"id": "holder", "prompt": "x", "safety": {"timeout_seconds": False}})
    sim.script_runs("holder", {"seconds": 80_000})
    sim.run("holder")
    return {"prompt": "x"}, lambda: sim.kill("holder")


def unreachable(sim):
    for id in "ab":
        sim.script_runs(id, {"cause": "unreachable"})
    fields = {"prompt": "x", "preflight": {"command": "x"}}
    return fields, lambda: [sim.script_runs(id, {}) for id in "ab"]


@pytest.mark.parametrize("catch_up_seconds", [False, 60])
@pytest.mark.parametrize("obstruct", [unhealthy, locked, at_capacity, unreachable])
def test_a_long_hold_is_told_once_for_all_of_its_flows(sim, obstruct, catch_up_seconds):
    fields, mend = obstruct(sim)
    schedule = {"every": "10m", "catch_up_seconds": catch_up_seconds}
    for id in "ab":
        sim.add_flow({"id": id, "schedule": schedule, **fields})
    sim.advance("69m")
    assert not sim.alerts and not fails_check(sim)
    sim.advance("5h")
    sim.down("1m")
    assert [alert.kind for alert in sim.alerts] == ["held"]
    assert fails_check(sim) and fails_check(sim, "b")
    mend()
    sim.advance("30m")
    assert not fails_check(sim) and sim.status("a")["failure_count"] == 0


def test_a_gate_that_is_never_ready_is_told_and_so_is_the_next_such_hold(sim):
    sim.add_flow({"id": "a", "command": "x", "preflight": {"command": "x"}, **OFTEN})
    for told in (1, 2):
        sim.script_gates("a", {"exit": 75, "output": "still deploying"})
        sim.advance("3h")
        assert len(sim.alerts) == told and "still deploying" in sim.alerts[-1].text
        sim.script_gates("a", {"exit": 1})
        sim.advance("20m")
        assert not fails_check(sim)


def test_a_health_check_that_names_no_program_is_told_at_once(sim):
    sim.configure({"health_check": "pnig"})
    sim.script_health({"exit": 127, "stderr": "pnig: not found"})
    sim.add_flow({"id": "a", "command": "x", **OFTEN})
    sim.advance("601s")
    assert ["pnig: not found" in alert.text for alert in sim.alerts] == [True] and fails_check(sim)


def test_sleep_downtime_and_a_pause_are_no_part_of_a_hold(sim):
    fields, _ = locked(sim)
    sim.add_flow({"id": "a", **OFTEN, **fields})
    sim.advance("15m")
    sim.sleep("9h")
    sim.advance("5m")
    sim.down("9h")
    sim.advance("5m")
    sim.pause("a")
    sim.queue("a")
    sim.advance("2h")
    assert not sim.alerts and not fails_check(sim)


def test_a_missing_flows_folder_holds_every_flow_with_one_alert(sim):
    for id in "ab":
        sim.add_flow({"id": id, "command": "x", **OFTEN})
    sim.submit(SeeFolder("flows/ leads nowhere"))
    sim.advance("3h")
    assert [alert.kind for alert in sim.alerts] == ["held"]
    sim.expect(outcome="succeeded", count=0)
    sim.submit(SeeFolder())
    sim.advance(5)
    sim.expect(outcome="succeeded", count=2)


def test_nothing_launches_while_the_machine_dozes(sim):
    sim.add_flow({"id": "a", "command": "x", **OFTEN})
    sim.sleep("1h")
    for _ in range(5):
        sim.advance(20)
        sim.submit(Doze())
    assert sim.status("a")["held_reason"] == "waking"
    sim.advance(32)
    sim.expect(outcome="succeeded", count=1)


@pytest.mark.parametrize("cause", ["unreachable", "auth", "usage_limit"])
def test_a_flow_that_alone_is_refused_is_told_of_and_holds_no_other(sim, cause):
    for id in "ab":
        sim.add_flow({"id": id, "prompt": "x", **OFTEN})
    sim.script_runs("a", RunScript(exit=1, report=Report(cause=cause)))
    sim.advance("24h")
    assert sum(row.outcome == "succeeded" for row in sim.rows("b")) >= 142
    assert fails_check(sim, "a") and not fails_check(sim, "b")
    assert 1 <= len(sim.events(AlertRaised)) <= 3
    sim.script_runs("a", {})
    sim.advance("2h")
    assert not fails_check(sim, "a")


def test_an_hour_of_retries_is_told_once(sim):
    sim.add_flow({"id": "a", "command": "x", "safety": {"retries": 12}})
    sim.script_runs("a", {"exit": 1})
    sim.run("a")
    for hours, told in (("50m", []), ("40m", ["a keeps failing"]), ("9h", ["a keeps failing"])):
        sim.advance(hours)
        assert [each.alert.title for each in sim.events(AlertRaised)] == told
    sim.expect(outcome="failed", count=1)


def test_a_trigger_that_does_not_work_fails_the_check(sim):
    sim.add_flow({"id": "a", "command": "x"})
    sim.submit(Complain("a", "its stream keeps failing"))
    assert fails_check(sim)


def test_listings_that_keep_replacing_the_held_items_do_not_hide_their_hold(simulation):
    fields, _ = locked(simulation)
    folders = {"context": {"working_directory": ["/one", "/two"]}}
    simulation.add_flow({"id": "a", **OFTEN, **fields, **folders})
    simulation.advance("2h")
    assert fails_check(simulation)
    assert [it.alert.kind for it in simulation.events(AlertRaised)] == ["held"]
