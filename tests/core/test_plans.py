"""An attempt keeps the plan that it began with, and an edit counts from the next."""

from fsmcron.core.events import StepStarted

FLOW = {"id": "a", "command": "old", "preflight": {"command": "old gate"}, "verify": "old check"}
EDITED = {"id": "a", "command": "new", "preflight": {"command": "new gate"}, "verify": "new check"}


def started_commands(sim):
    """It fills as steps start, with what their keepers are told to run."""
    commands = []

    def note(events):
        starts = (event for event in events if isinstance(event, StepStarted))
        commands.extend(sim.keeper.live[start.step].step.command for start in starts)

    sim.on_turn = note
    return commands


def test_a_stale_gates_answer_does_not_launch_the_edited_flow(sim):
    commands = started_commands(sim)
    sim.add_flow(FLOW)
    sim.script_gates("a", {"seconds": 30}, {"exit": 1})
    sim.run("a")
    sim.add_flow(EDITED)
    sim.advance("1m")
    assert commands == ["old gate", "new gate"]
    sim.expect(outcome="skipped", reason="preflight", count=1)


def test_verify_is_that_of_the_definition_that_ran(sim):
    commands = started_commands(sim)
    sim.add_flow(FLOW)
    sim.run("a")
    ran_as = sim.state.flows["a"].version
    sim.add_flow(EDITED)
    sim.advance("1m")
    assert commands == ["old gate", "old", "old check"]
    assert [row.version for row in sim.rows()] == [ran_as]


def test_a_run_is_verified_though_its_flow_is_gone(sim):
    sim.add_flow(FLOW)
    sim.script_verify("a", {"exit": 1})
    sim.run("a")
    sim.remove_flow("a")
    sim.down("1m")
    sim.expect(outcome="failed", reason="verify")


def test_a_retry_takes_up_the_edit_and_asks_no_gate(sim):
    commands = started_commands(sim)
    sim.add_flow(FLOW | {"safety": {"retries": 1}})
    sim.script_runs("a", {"exit": 1}, {})
    sim.run("a")
    sim.add_flow(EDITED)
    sim.advance("5m")
    assert commands == ["old gate", "old", "new", "new check"]
