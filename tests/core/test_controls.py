"""Where people's commands and gates meet the schedule."""

import pytest

from fsmcron.base.errors import UserError
from fsmcron.core.inputs import Exit
from fsmcron.testing import Report, RunScript


def test_a_gate_that_is_lost_again_is_an_error_and_no_loop(simulation):
    simulation.add_flow({"id": "a", "command": "x", "preflight": {"command": "x"}})
    simulation.script_gates("a", {"seconds": 30})
    simulation.run("a")
    for step in ("r1.1", "r1.2"):
        simulation.submit(Exit(step, "a", lost="its keeper died"))
    simulation.expect(reason="preflight_error", count=1)
    assert "its keeper died" in simulation.status("a")["gate_error"]


def test_a_pause_that_runs_out_cannot_replace_a_tripped_breaker(simulation):
    simulation.add_flow({"id": "a", "command": "x", "safety": {"max_failures": 1}})
    simulation.script_runs("a", {"exit": 1})
    simulation.run("a")
    simulation.advance("1m")
    with pytest.raises(UserError, match="resume it first"):
        simulation.pause("a", until=simulation.now + 60)


def test_a_slot_that_will_be_skipped_does_not_replace_a_forced_run(simulation):
    locked = {"command": "x", "safety": {"lock": "l"}}
    simulation.add_flow({"id": "holder", **locked})
    simulation.add_flow({"id": "a", "schedule": {"every": "1m"}, **locked})
    simulation.script_runs("holder", {"seconds": 90})
    simulation.pause("a")
    simulation.run("holder")
    simulation.run("a", force=True)
    simulation.advance("2m")
    simulation.expect(flow="a", trigger="manual", outcome="succeeded")


@pytest.mark.parametrize("edit_first", [False, True])
def test_an_edit_does_not_let_a_flight_west_fire_a_time_twice(simulation, edit_first):
    def edit(**more):
        simulation.add_flow({"id": "a", "command": "x", "schedule": {"cron": "0 9 * * *", **more}})

    edit()
    simulation.advance("10h")
    steps = [lambda: simulation.set_timezone("America/New_York"), lambda: edit(catch_up="skip")]
    for step in reversed(steps) if edit_first else steps:
        step()
    simulation.advance("10h")
    simulation.expect(count=1)
    simulation.verify()


def test_a_command_in_the_downtime_is_not_the_daemon_being_heard_from(simulation):
    simulation.add_flow({"id": "a", "command": "x", "schedule": {"every": "1h"}})
    simulation.add_flow({"id": "b", "command": "x"})
    simulation.crash()
    simulation.advance("150m")
    simulation.pause("b")
    simulation.restart()
    assert "last heard from at 2027-01-04T00:00:00" in simulation.rows("a")[0].detail


def test_a_limit_with_no_reset_time_alerts_once(simulation):
    simulation.add_flow({"id": "a", "prompt": "x", "schedule": {"every": "1h"}})
    refusal = Report(cause="usage_limit", detail="Credit balance is too low")
    simulation.script_runs("a", RunScript(exit=1, report=refusal))
    simulation.advance("1d")
    assert [alert.title for alert in simulation.alerts] == ["claude keeps refusing work"]


def test_decisions_do_not_depend_on_the_process_that_makes_them(simulation, world):
    sim = simulation
    for id in "abcdefgh":
        fields = {"schedule": {"every": "1h"}, "preflight": {"command": "x"}}
        sim.add_flow({"id": id, "command": "x", **fields})
        sim.script_gates(id, {"exit": 75})
    sim.advance("90m")
    sim.down("2h")
    for seed in "123":
        world.cli("replay", "--verify", "--home", sim.home.path, env={"PYTHONHASHSEED": seed})
