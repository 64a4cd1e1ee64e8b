"""Setup, checks, rounds and questions, on the fake clock."""

import pytest

from fsmcron.core import events as e
from fsmcron.core.inputs import Approve, Exit, Reject, Reply
from fsmcron.core.values import Payload
from fsmcron.errors import UserError
from fsmcron.testing import Report
from fsmcron.views.status import flow_faults
from tests.support.jobs import AGENT

IN_WORKTREE = {"working_directory": "/app", "worktree": True}
FAIL, ASK = {"exit": 1, "output": "2 failed"}, {"output": "FSMCRON-ASK: which one?"}


def add(sim, id="a", safety=None, **fields):
    defaults = {"id": id, "prompt": "go", "verify": "test", "context": IN_WORKTREE}
    sim.add_flow(defaults | fields | {"safety": {"tier": "standard", "rounds": 4} | (safety or {})})


def steps(sim):
    return [event.kind for event in sim.events(e.StepStarted) if event.kind != "snapshot"]


def run(sim, duration="1m"):
    sim.run("a")
    sim.advance(duration)
    return sim.rows("a")[-1]


def test_the_agent_goes_on_until_every_check_passes(sim):
    add(sim, setup="install", verify=[{"command": "lint"}, "test"])
    sim.script_runs("a", {"cost_usd": 1})
    sim.script_verify("a", FAIL, {}, FAIL, {})
    row = run(sim)
    assert (row.outcome, row.rounds, row.attempts, row.cost_usd) == ("succeeded", 3, 1, 3)
    assert row.report.turns == 3
    assert steps(sim) == ["setup", "run", "verify", *["run", "verify", "verify"] * 2]
    assert [it.feedback.index for it in sim.events(e.RoundBegan)] == [0, 1]


def test_rounds_are_bounded(sim):
    add(sim)
    sim.script_verify("a", FAIL)
    row = run(sim, "12h")
    assert (row.reason, row.rounds, row.detail) == (
        "verify",
        4,
        "verify: exited with status 1: 2 failed",
    )


def test_a_failure_that_the_agent_cannot_touch_costs_two_rounds_and_no_retry(sim):
    add(sim, safety={"rounds": 100, "retries": 3})
    sim.script_runs("a", {}, {"changes": False})
    sim.script_verify("a", FAIL)
    row = run(sim, "1h")
    assert (row.reason, row.rounds, row.attempts) == ("no_progress", 2, 1)


def test_the_same_tree_with_another_failing_check_is_progress(sim):
    add(sim, verify=[{"command": "lint"}, {"command": "test"}])
    sim.script_runs("a", {"changes": False})
    sim.script_verify("a", FAIL, {}, FAIL, {})
    assert run(sim).outcome == "succeeded"


@pytest.mark.parametrize(
    ("check", "script"),
    [("test", {"exit": 126}), ("test", {"exit": 127}), ({"prompt": "review"}, {"output": "Hm."})],
)
def test_a_check_that_could_not_run_starts_no_round(sim, check, script):
    add(sim, verify=check)
    sim.script_verify("a", script)
    row = run(sim)
    assert (row.reason, row.rounds) == ("verify", 1)


def test_a_check_that_the_sandbox_stopped_starts_no_round(sim):
    add(sim)
    sim.script_verify("a", {"seconds": 500})
    run(sim)
    [(_, _, check)] = sim.state.live_slots()
    sim.submit(Exit(check.id, "a", 1, denial="the sandbox has no network"))
    sim.expect(reason="verify", rounds=1)


@pytest.mark.parametrize("limit", [{"max_cost_usd": 2}, {"max_turns": 2}])
def test_a_limit_bounds_all_rounds_and_retries(sim, limit):
    add(sim, safety=limit | {"retries": 2})
    sim.script_runs("a", {"cost_usd": 1})
    sim.script_verify("a", FAIL)
    row = run(sim, "1h")
    assert (row.outcome, row.rounds, row.attempts) == ("failed", 2, 1)


def test_a_failed_setup_calls_no_model_and_one_that_passed_is_not_repeated(sim):
    add(sim, setup="install", safety={"retries": 2})
    sim.script_setup("a", FAIL, {})
    sim.script_runs("a", {"exit": 1}, {})
    assert run(sim, "1h").outcome == "succeeded"
    assert steps(sim) == ["setup", "setup", "run", "run", "verify"]
    add(sim, setup="install")
    sim.script_setup("a", FAIL)
    row = run(sim)
    assert (row.outcome, row.reason, row.rounds, row.report) == ("failed", "setup", 0, None)


@pytest.mark.parametrize("trouble", ["down", "sleep", "limit", "unreachable"])
def test_trouble_goes_on_at_the_same_round(sim, trouble):
    add(sim, schedule={"at": "2027-01-04T00:01"}, preflight={"command": "gate"})
    limit = {
        "limit": [{"usage_limit_until": "2027-01-04T03:00"}],
        "unreachable": [{"cause": trouble}],
    }
    sim.script_runs("a", {}, *limit.get(trouble, []), {"seconds": 100})
    sim.script_verify("a", FAIL, {})
    sim.advance(70)
    {"down": sim.down, "sleep": sim.sleep}.get(trouble, sim.advance)("4h")
    sim.advance("5m")
    sim.expect(outcome="succeeded", rounds=2, count=1)
    assert steps(sim).count("gate") == 1


def test_a_reviewer_that_meets_a_limit_waits_and_the_agent_does_not_work_again(sim):
    add(sim, verify={"prompt": "review", "agent": "codex"})
    sim.script_verify("a", {"seconds": 500}, {})
    run(sim)
    [(_, _, review)] = sim.state.live_slots()
    sim.submit(Exit(review.id, "a", 1, report=Report(cause="usage_limit", resets_at=sim.now + 900)))
    sim.expect(outcome="held", reason="usage_limit")
    add(sim, "b")
    sim.run("b")
    sim.advance("1m")
    sim.expect(flow="b", outcome="succeeded")
    sim.advance("15m")
    sim.expect(flow="a", outcome="succeeded", rounds=1)


def test_work_that_passes_needs_no_keyword_and_giving_up_is_never_nothing(sim):
    add(sim, notify={"on": ["success"]})
    for output, changes, ending in [
        ("Done.", True, ("succeeded", None)),
        ("FSMCRON-NOTHING", True, ("succeeded", None)),
        ("FSMCRON-NOTHING\nFSMCRON-FAILED: no idea", False, ("failed", "pattern")),
        ("FSMCRON-NOTHING", False, ("succeeded", "nothing")),
    ]:
        sim.script_runs("a", {"output": output, "changes": changes})
        row = run(sim)
        assert (row.outcome, row.reason) == ending
    assert len(sim.alerts) == 2
    sim.script_verify("a", FAIL)
    assert run(sim).reason == "no_progress"


def test_a_question_waits_with_no_process_through_a_restart_an_edit_and_a_sleep(sim):
    sim.configure({"max_concurrent_agents": 1})
    add(sim, schedule={"every": "1h", "catch_up_seconds": 60}, safety={"rounds": 1, "lock": "l"})
    sim.script_runs("a", ASK, {})
    row = run(sim)
    assert (row.outcome, row.reason, row.detail, steps(sim)) == (
        "held",
        "question",
        "which one?",
        ["run"],
    )
    [alert] = sim.alerts
    assert alert.kind == "waiting" and "which one?" in alert.text and "reply r1" in alert.text
    add(sim, "b", safety={"lock": "l"})
    sim.run("b")
    sim.down("30m")
    sim.sleep("10m")
    add(sim, schedule={"every": "1h", "catch_up_seconds": 60}, verify=None)
    sim.advance("90m")
    sim.expect(flow="b", outcome="succeeded")
    sim.expect(flow="a", reason="overlap", count=2)
    assert not flow_faults(sim.state, sim.state.flows["a"]) and len(sim.alerts) == 1
    with pytest.raises(UserError, match="fsmcron reply r1"):
        sim.approve("r1")
    sim.reply("a", "The first.")
    sim.advance("1m")
    sim.expect(run="r1", outcome="succeeded", rounds=2)
    assert steps(sim)[-2:] == ["run", "verify"]


def test_a_waiting_run_keeps_its_lock_if_it_has_no_worktree(sim):
    add(sim, safety={"lock": "l"}, context={"working_directory": "/app"})
    add(sim, "b", safety={"lock": "l"})
    sim.script_runs("a", ASK)
    run(sim)
    sim.run("b")
    sim.expect(flow="b", reason="lock", detail="the flow a holds the lock l")
    sim.reject("a")
    sim.advance("1m")
    sim.expect(flow="a", outcome="killed", reason="rejected")
    sim.expect(flow="b", outcome="succeeded")


def test_a_wait_expires(sim):
    add(sim)
    sim.script_runs("a", ASK)
    assert run(sim, "71h").outcome == "held"
    sim.advance("1h")
    sim.advance("1m")
    sim.expect(outcome="failed", reason="needs_person")


def test_an_answer_reaches_only_its_own_run_and_never_comes_from_an_agent(sim):
    add(sim)
    sim.script_runs("a", ASK)
    run(sim)
    sim.reject("r1")
    run(sim)
    text = Payload("reply", "yes")
    with pytest.raises(UserError, match="r1 is over"):
        sim.submit(Reply("a", sim.events(e.Opened)[0].by, "r1", text))
    for request in (
        Reply("a", AGENT, "r2", text),
        Approve("a", AGENT, "r2"),
        Reject("a", AGENT, "r2"),
    ):
        with pytest.raises(UserError, match="an agent cannot"):
            sim.submit(request)
    sim.expect(run="r2", reason="question")


def test_a_step_that_never_started_is_started_but_not_for_ever(sim):
    add(sim, safety={"max_failures": 1})
    sim.script_runs("a", {"never_started": True}, {})
    sim.script_verify("a", {"never_started": True}, {})
    row = run(sim)
    assert (row.outcome, row.attempts, row.rounds) == ("succeeded", 1, 1)
    sim.script_runs("a", {"never_started": True})
    assert run(sim).outcome == "lost"
