"""Nothing leaves unchecked, unapproved or twice, on the fake clock."""

import pytest

from fsmcron.core import events as e
from fsmcron.core.events import AlertRaised
from fsmcron.core.inputs import Approve
from fsmcron.errors import UserError
from fsmcron.testing import YOU
from fsmcron.views.cost import spending
from fsmcron.views.items import items
from fsmcron.views.status import flow_faults
from tests.core.test_rounds import FAIL, add, run, steps

MERGE = {"pull_request": {"until": "merged"}, "paths": ["src/**"]}
GREEN, SEND = {"pull_request": {"until": "green"}}, {"command": "send"}
RED, PENDING, NONE = ({"checks": each} for each in ("red", "pending", "none"))
BEYOND = {"concern": "it changes docs/a.md, outside deliver.paths"}


def test_a_red_check_starts_a_round_and_the_green_commit_is_merged(sim):
    add(sim, deliver=MERGE | SEND)
    sim.script_runs("a", {"cost_usd": 1})
    sim.script_verify("a", FAIL, {})
    sim.script_pr_checks("a", NONE, PENDING, RED, PENDING, {})
    sim.run("a")
    sim.advance(10)
    sim.expect(outcome="held", reason="pr_checks")
    assert not sim.state.live and not sim.state.agents_busy
    sim.advance("5m")
    sim.expect(outcome="succeeded", rounds=3, count=1)
    assert steps(sim)[-6:] == ["verify", "push", "follow", "follow", "merge", "send"]
    [day] = spending(sim.log, 0)
    assert (day.opened, day.merged, day.closed, [*day.merged_cost_usd.values()]) == (1, 1, 0, [3])


def test_red_checks_end_the_run_when_rounds_or_progress_do(sim):
    add(sim, deliver=GREEN, safety={"rounds": 2, "retries": 1})
    sim.script_pr_checks("a", RED)
    assert (run(sim).reason, steps(sim).count("run")) == ("pr_checks", 2)
    add(sim, deliver=GREEN)
    sim.script_runs("a", {}, {"changes": False})
    assert run(sim).reason == "no_progress"


def test_with_no_checks_green_warns_and_merged_asks(sim):
    add(sim, deliver=GREEN)
    sim.script_pr_checks("a", NONE)
    assert run(sim, "9m").outcome == "held"
    sim.advance("2m")
    assert "no checks" in sim.rows()[-1].warnings[0]
    add(sim, deliver=MERGE)
    assert (run(sim, "11m").reason, sim.keeper.work.merges) == ("approval", {})
    sim.approve("a")
    assert (sim.rows()[-1].outcome, sum(sim.keeper.work.merges.values())) == ("succeeded", 1)


def test_checks_that_never_end_are_told_of_and_then_given_up(sim):
    add(sim, deliver=GREEN)
    sim.script_pr_checks("a", PENDING)
    run(sim, "2h")
    assert [alert.kind for alert in sim.alerts] == ["held"]
    sim.advance("3d")
    sim.expect(outcome="failed", reason="needs_person")
    assert steps(sim).count("follow") < 600


def test_no_change_means_no_pull_request_and_the_command_still_runs(sim):
    add(sim, deliver=GREEN | SEND)
    sim.script_runs("a", {"changes": False}, {"output": "FSMCRON-NOTHING"})
    assert (run(sim).pull_request, steps(sim)) == (None, ["access", "run", "verify", "send"])
    assert (run(sim).reason, steps(sim)[4:]) == ("nothing", ["access", "run", "verify"])


def test_an_approval_is_of_one_change(sim):
    add(sim, deliver=MERGE)
    sim.script_runs("a", BEYOND, {})
    assert "docs/a.md" in run(sim).detail and "approve r1 --change" in sim.alerts[0].text
    shown = sim.state.flows["a"].slot("r1").delivery.checked
    sim.edit_worktree("r1")
    sim.approve("r1")
    sim.expect(reason="approval")
    assert steps(sim) == ["access", "run", "verify", "verify"] and len(sim.alerts) == 2
    with pytest.raises(UserError, match="another change"):
        sim.submit(Approve("a", YOU, "r1", shown))
    sim.approve("r1")
    assert steps(sim)[4:] == ["push", "follow", "merge"]


def test_rework_is_checked_and_approved_again_whatever_befalls_the_daemon(sim):
    add(sim, deliver=GREEN | {"approve": True}, safety={"rounds": 2})
    sim.script_pr_checks("a", RED, {})
    run(sim)
    sim.reply("a", "Smaller, please.")
    sim.down("1h")
    sim.pause("a")
    sim.resume("a")
    sim.advance("1m")
    assert steps(sim) == ["access", *["run", "verify"] * 2]
    sim.approve("a")
    sim.advance("1m")
    assert steps(sim)[5:] == ["push", "follow", "run", "verify"]
    sim.approve("a")
    sim.expect(outcome="succeeded", rounds=3)


def test_being_offline_delays_a_delivery_and_never_loses_it(sim):
    add(sim, deliver=GREEN)
    sim.script_push("a", *[{"exit": 75, "output": "no network"}] * 12, {"lost": True}, {})
    row = run(sim, "61m")
    assert (row.outcome, row.reason, row.detail) == ("held", "delivery", "no network")
    assert flow_faults(sim.state, sim.state.flows["a"])
    sim.advance("3h")
    sim.expect(outcome="succeeded", rounds=1)
    assert len(sim.events(e.PullRequestOpened)) == 1 and not sim.state.flows["a"].hold


def test_a_failed_delivery_is_no_success_and_is_tried_again_without_the_agent(sim):
    add(sim, deliver={"command": "sned"}, safety={"retries": 3, "max_failures": 1})
    sim.script_runs("a", {"cost_usd": 1})
    sim.script_deliver("a", {"exit": 127}, {})
    row = run(sim, "1h")
    assert (row.outcome, row.reason, sim.status("a")["state"]) == ("failed", "delivery", "paused")
    assert "fsmcron approve r1" in sim.alerts[0].text
    add(sim, deliver=SEND)
    sim.approve("a")
    [row] = sim.rows()
    assert (row.outcome, row.cost_usd, row.version) == (
        "succeeded",
        1,
        sim.state.flows["a"].version,
    )
    assert steps(sim) == ["run", "verify", "send", "send"]
    assert [day.runs for day in spending(sim.log, 0)] == [1]
    with pytest.raises(UserError, match="no run of a is waiting"):
        sim.approve("a")


def test_a_command_whose_result_was_lost_is_never_repeated_unasked(sim):
    add(sim, deliver=SEND, safety={"retries": 3, "park_seconds": 3600})
    sim.script_deliver("a", {"never_started": True}, {"lost": True}, {})
    assert run(sim).reason == "uncertain"
    sim.down("2h")
    sim.advance("1h")
    sim.expect(outcome="failed", reason="needs_person")
    assert steps(sim).count("send") == 2
    sim.approve("r1")
    sim.expect(outcome="succeeded", count=1)


def test_the_events_of_an_undelivered_run_are_not_worked_on_again(sim):
    add(sim, deliver=SEND)
    sim.script_deliver("a", {"exit": 1}, {})
    sim.queue("a", "first")
    sim.advance("1h")
    sim.queue("a", "second")
    sim.advance("1h")
    assert [row["state"] for row in items(sim.state.flows["a"])] == ["set_aside"]
    sim.approve("a")
    assert (steps(sim).count("run"), items(sim.state.flows["a"])) == (2, [])


def test_a_cursor_is_saved_on_delivery_or_rejection_and_work_done_again_is_dropped(sim):
    add(sim, deliver=SEND | {"approve": True}, preflight={"command": "poll"})
    sim.script_gates("a", {"cursor": "1"}, {"cursor": "2"}, {"cursor": "3"})
    sim.script_deliver("a", {"exit": 1}, {})
    flow = sim.state.flows["a"]
    run(sim)
    sim.reject("a")
    run(sim)
    sim.approve("a")
    assert (flow.cursor, len(flow.undelivered)) == ("1", 1)
    run(sim)
    sim.approve("r3")
    assert (flow.cursor, flow.undelivered) == ("3", ())


def test_pull_requests_do_not_pile_up(sim):
    add(sim, deliver={"pull_request": {"max_open": 2}}, schedule={"every": "1h"})
    sim.advance("5h")
    sim.expect(outcome="skipped", reason="max_open", count=3)
    sim.queue("a")
    sim.expect(outcome="held", reason="max_open")
    sim.close_pull_request("a")
    sim.advance("1m")
    assert steps(sim).count("run") == 3
    assert [(day.opened, day.closed) for day in spending(sim.log, 0)] == [(3, 1)]


@pytest.mark.parametrize(
    ("look", "ending"),
    [
        ({"state": "closed"}, ("killed", "rejected")),
        ({"state": "merged"}, ("succeeded", None)),
        ({"has_moved": True}, ("held", "approval")),
    ],
)
def test_what_a_person_does_on_github_stands(sim, look, ending):
    add(sim, deliver=MERGE)
    sim.script_pr_checks("a", look, {})
    row = run(sim)
    assert ((row.outcome, row.reason), sim.keeper.work.merges) == (ending, {})


def test_a_pause_stops_a_merge_that_nobody_has_asked_for(sim):
    add(sim, deliver=MERGE)
    sim.script_pr_checks("a", PENDING, {})
    run(sim, 2)
    sim.pause()
    sim.advance("1h")
    sim.expect(outcome="held", reason="paused")
    sim.resume()
    sim.expect(outcome="succeeded")


def test_the_alert_after_a_reply_names_the_change_that_approve_takes(make_simulation):
    sim = make_simulation()
    sim.add_flow({"id": "job", "prompt": "hi", "deliver": {"command": "send", "approve": True}})
    sim.script_runs("job", {}, {"changes": False})
    sim.run("job")
    sim.advance("1m")
    sim.answer("reply", "job")
    sim.advance("1m")
    [slot] = sim.state.flows["job"].slots
    first, second = (pending.alert.text for pending in sim.events(AlertRaised))
    assert f"--change {slot.change_shown[:8]}" in second and slot.change_shown[:8] not in first
