"""Cases of time that need a loop or a look at the state. The rest are scenarios."""

from fsmcron.core.events import Defined, StepStarted

FLOW = {"id": "job", "schedule": {"every": "1h"}, "command": "go"}


def test_a_week_of_reloads_and_restarts_on_the_slots_loses_and_doubles_none(simulation):
    simulation.add_flow(FLOW)
    schedules = [{"cron": "0 * * * *"}, {"every": "1h"}]
    for hour in range(7 * 24):
        if hour % 3 == 0:
            simulation.crash()
        simulation.advance("1h")
        simulation.add_flow(FLOW | {"schedule": schedules[hour % 2]})
        simulation.restart()
    simulation.advance(1)
    simulation.expect(outcome="succeeded", count=7 * 24)
    assert len(simulation.events(StepStarted)) == simulation.verify().slots == 7 * 24


def test_each_edit_is_an_event_and_each_run_names_its_version(simulation):
    for number in range(50):
        simulation.add_flow(FLOW | {"command": f"go {number}"})
        simulation.advance("1h")
    versions = [event.version for event in simulation.events(Defined)]
    assert [row.version for row in simulation.rows()] == versions
    assert len(set(versions)) == 50


def test_jitter_is_bounded_and_no_restart_moves_it(simulation):
    for id in "abcdef":
        simulation.add_flow(FLOW | {"id": id, "schedule": {"every": "1h", "jitter": True}})
    for _ in range(4):
        simulation.advance("50m")
        simulation.restart()
    delays = {(row.flow, round(row.started - row.due, 2)) for row in simulation.rows()}
    assert len(delays) == len({delay for _, delay in delays}) == 6
    assert all(0 <= delay <= 360 for _, delay in delays)


def test_a_one_shot_on_the_hour_is_early_but_not_before_it_was_made(simulation):
    once = {"at": "2027-01-04T01:00", "jitter": True}
    simulation.add_flow(FLOW | {"schedule": once})
    simulation.advance_to("2027-01-04T00:59:58")
    simulation.add_flow(FLOW | {"id": "late", "schedule": once})
    simulation.advance("1h")
    early = {row.flow: row.due - row.started for row in simulation.rows()}
    assert 2 < early["job"] <= 90
    assert 0 < early["late"] <= 2


def test_a_slot_that_was_launched_and_then_aged_out_is_not_given_back(simulation):
    schedule = {"every": "1h", "catch_up_seconds": 20}
    simulation.add_flow({"id": "job", "prompt": "go", "schedule": schedule})
    simulation.script_runs("job", {"cause": "unreachable"}, {})
    simulation.advance("70m")
    simulation.set_clock("2027-01-04T00:30")
    simulation.advance("1h")
    assert len(simulation.events(StepStarted)) == 1
    simulation.expect(outcome="missed", slots=1)


def test_a_command_with_the_daemon_down_fires_no_schedule(simulation):
    simulation.add_flow(FLOW)
    simulation.crash()
    simulation.advance("150m")
    simulation.run("job")
    simulation.advance(5)
    assert [(row.trigger, row.outcome) for row in simulation.rows()] == [("manual", "succeeded")]
    simulation.restart()
    simulation.expect(trigger="schedule", count=2)


def test_a_broken_file_holds_its_slot_until_it_is_mended(simulation):
    simulation.add_flow(FLOW)
    simulation.break_flow("job")
    simulation.advance("90m")
    simulation.expect(outcome="held", reason="invalid")
    simulation.add_flow(FLOW)
    simulation.expect(outcome="running", due="2027-01-04T01:00")


def test_a_gate_that_always_crashes_is_shown_and_alerted_once_and_never_pauses(simulation):
    simulation.add_flow(FLOW | {"preflight": {"command": "ci"}})
    simulation.script_gates("job", {"exit": 127, "stderr": "ci: not found"})
    simulation.advance("14d")
    status = simulation.status("job")
    assert "ci: not found" in status["gate_error"]
    assert status["paused_reason"] is None
    assert [alert.kind for alert in simulation.alerts] == ["gate_errors"]


def test_a_clock_set_back_onto_a_missed_slot_and_then_past_it_gives_it_back(simulation):
    simulation.add_flow(FLOW)
    simulation.sleep("150m")
    simulation.advance("1m")
    simulation.set_clock("2027-01-04T01:00")
    simulation.set_clock("2027-01-04T00:59")
    simulation.advance("90m")
    simulation.expect(outcome="succeeded", count=2)


def test_a_slot_just_after_its_flow_was_loaded_is_not_given_back(sim):
    sim.advance_to("2027-01-04T08:59:59.7")
    sim.add_flow(FLOW | {"schedule": {"cron": "0 9 * * *"}})
    sim.advance_to("2027-01-04T09:05")
    sim.set_clock("2027-01-04T08:55")
    sim.advance("1h")
    sim.expect(count=1)


def test_a_slot_that_was_at_its_gate_keeps_its_row_when_the_clock_is_set_back_twice(simulation):
    schedule = {"every": "1h", "catch_up_seconds": 20}
    simulation.add_flow(FLOW | {"schedule": schedule, "preflight": {"command": "gate"}})
    simulation.script_gates("job", {"seconds": 40, "exit": 2, "stderr": "no network"}, {})
    simulation.advance_to("2027-01-04T01:00:10")
    for _ in range(2):
        simulation.set_clock("2027-01-04T00:59:50")
        simulation.advance("10m")
    simulation.expect(due="2027-01-04T01:00", count=1)
    simulation.verify()
