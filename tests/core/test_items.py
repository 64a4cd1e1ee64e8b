"""Each version of each item has exactly one fate, on the fake clock."""

from collections import Counter

import pytest

from fsmcron.core import events as e
from fsmcron.errors import UserError
from fsmcron.views.status import flow_faults
from tests.core.test_delivery import GREEN, RED, SEND
from tests.core.test_rounds import ASK, IN_WORKTREE

SLOW, BAD = {"seconds": 900}, {"exit": 1}


def add(sim, id="a", items=None, **fields):
    listing = {"command": "list", "key": "n", "version": "v"} | (items or {})
    sim.add_flow(
        {"id": id, "prompt": "go", "schedule": {"every": "10m"}, "items": listing} | fields
    )


def listed(*keys, v=1):
    return [{"n": key, "v": v} for key in keys]


def rows(sim, flow="a"):
    return [(r.item, r.item_version, r.reason or r.outcome) for r in sim.rows(flow) if r.item]


def states(sim, flow="a"):
    return {row["key"]: row["state"] for row in sim.items(flow)}


def test_each_item_runs_once_and_a_few_at_a_time(sim):
    add(sim, items={"parallel": 2, "limit": 3})
    sim.script_listings("a", listed(1, 2, 3, 4))
    sim.script_runs("a", SLOW)
    sim.advance("11m")
    assert states(sim) == {"1": "running", "2": "running", "3": "queued"}
    with pytest.raises(UserError, match=r"r2 \(1\), r3 \(2\)"):
        sim.kill("a")
    sim.advance("10m")
    assert states(sim)["4"] == "queued"
    sim.down("5m")
    sim.advance("3h")
    assert rows(sim) == [(key, "1", "succeeded") for key in "1234"]
    assert not sim.state.flows["a"].items and sim.status("a")["state"] == "idle"
    sim.expect(reason="overlap", count=0)


def test_runs_that_are_answered_together_go_on_a_few_at_a_time(sim):
    add(sim, items={"parallel": 2}, deliver={"approve": True, "command": "true"})
    sim.script_listings("a", listed(*range(5)))
    sim.advance("15m")
    sim.script_runs("a", SLOW)
    for row in sim.items("a"):
        sim.reply(row["run"], "Again.")
    sim.advance(1)
    sim.pause("a")
    sim.advance("1h")
    sim.resume("a")
    assert [each.held for each in sim.state.flows["a"].slots[2:5]] == [None, None, "parallel"]


def test_a_long_list_starves_no_other_flow_and_a_listing_needs_no_place(sim):
    sim.configure({"max_concurrent_agents": 1})
    for id, count in (("a", 20), ("b", 2)):
        add(sim, id, items={"parallel": 2}, safety={"lock": "repo"})
        sim.script_listings(id, listed(*range(count)))
        sim.script_runs(id, {"seconds": 300})
    sim.advance("41m")
    assert set(states(sim, "b").values()) == {"done"}
    sim.expect(flow="a", reason="preflight", count=3)


def test_only_the_newest_version_counts_and_it_waits_for_the_run(sim):
    add(sim, items={"parallel": 5})
    sim.script_listings("a", *(listed(1, v=v) for v in (1, 2, 3, 3, 1)))
    sim.script_runs("a", {"seconds": 1500}, {})
    sim.advance("2h")
    assert rows(sim) == [("1", "1", "succeeded"), ("1", "2", "superseded"), ("1", "3", "succeeded")]


def test_an_item_that_leaves_is_withdrawn_and_is_queued_again_if_it_returns(sim):
    add(sim)
    broken = [{"exit": 1}, {"output": '[{"n": 1, "v": 1}, {"n"'}, {"output": '{"id": 1}'}]
    sim.script_listings("a", listed(1, 2), *broken, listed(1), listed(1, 2))
    sim.script_runs("a", {"seconds": 3000}, {})
    sim.advance("27m")
    assert states(sim)["2"] == "queued" and 'has no field "n"' in sim.status("a")["gate_error"]
    sim.advance("2h")
    assert rows(sim) == [("1", "1", "succeeded"), ("2", "1", "withdrawn"), ("2", "1", "succeeded")]


def test_a_bad_item_is_set_aside_with_one_alert_and_never_trips_the_breaker(sim):
    add(sim, safety={"max_failures": 2})
    sim.script_listings("a", listed("bad"))
    sim.script_runs("a/bad", BAD)
    sim.advance("3h")
    assert (states(sim), len(rows(sim))) == ({"bad": "set_aside"}, 3)
    [alert] = sim.alerts
    assert "items a --retry=bad" in alert.text
    starts = [row.started for row in sim.rows() if row.item]
    assert starts[2] - starts[1] > starts[1] - starts[0] >= 30
    sim.script_listings("a", listed("bad", v=2))
    sim.advance("1h")
    assert len(rows(sim)) == 6 and not sim.state.flows["a"].pause
    sim.script_runs("a/bad", {})
    sim.retry_item("a", "bad")
    sim.advance("1m")
    assert states(sim) == {"bad": "done"}


def test_failures_of_different_items_trip_the_breaker_and_the_rest_wait(sim):
    add(sim, safety={"max_failures": 3})
    sim.script_listings("a", listed(*range(9)))
    sim.script_runs("a", BAD)
    sim.advance("1h")
    assert (sim.status("a")["paused_reason"], len(rows(sim))) == ("circuit_breaker", 3)
    sim.script_runs("a", {})
    sim.resume("a")
    sim.advance("1m")
    assert Counter(states(sim).values()) == {"done": 9}


def test_a_new_version_goes_on_in_the_same_pull_request_until_that_closes(sim):
    add(sim, context=IN_WORKTREE, deliver={"pull_request": {"max_open": 1}})
    sim.script_listings("a", *[listed(1)] * 2, *[listed(1, v=2) + listed(2)] * 2, listed(1, v=3))
    sim.advance("45m")
    assert states(sim) == {"1": "done", "2": "queued"}
    sim.close_pull_request("a", merge=True)
    sim.advance("1m")
    sim.close_pull_request("a", merge=True)
    sim.advance("1h")
    ran = [(row.item, row.place, row.pull_request[-1]) for row in sim.rows() if row.run]
    assert ran == [("1", None, "1"), ("1", "r2", "1"), ("2", None, "2"), ("1", None, "3")]


def test_a_retry_after_red_checks_opens_no_second_pull_request_and_needs_green(sim):
    add(sim, context=IN_WORKTREE, deliver=GREEN)
    sim.script_listings("a", listed(1))
    sim.script_runs("a", {}, {"output": "FSMCRON-NOTHING"})
    sim.script_pr_checks("a", RED)
    sim.advance("1h")
    assert rows(sim) == [("1", "1", "pr_checks")] * 3 and len(sim.events(e.PullRequestOpened)) == 1


def test_a_flow_that_feeds_itself_is_stopped_and_a_busy_person_is_not(sim):
    for id, quiet in (("a", 1), ("b", 2)):
        add(sim, id, deliver=SEND)
        sim.script_listings(id, *(listed(1, v=v // quiet) for v in range(quiet * 6)))
    sim.advance("3h")
    assert (states(sim), len(rows(sim)), len(rows(sim, "b"))) == ({"1": "set_aside"}, 5, 6)
    [alert] = sim.alerts
    assert "feeding itself" in alert.text


def test_a_waiting_item_takes_no_place_and_an_undelivered_one_is_not_worked_on_again(sim):
    add(sim, deliver=SEND)
    sim.script_listings("a", listed("asks", "fails", "fine"))
    sim.script_runs("a/asks", ASK, {})
    sim.script_deliver("a/fails", BAD, {})
    sim.advance("2h")
    assert states(sim) == {"asks": "waiting", "fails": "set_aside", "fine": "done"}
    assert [alert.title for alert in sim.alerts[:2]] == [
        "a (asks) has a question",
        "a (fails) was not delivered",
    ]
    sim.reply("r2", "yes")
    sim.approve("r3")
    sim.advance("1m")
    assert set(states(sim).values()) == {"done"} and len(rows(sim)) == 3


def test_a_person_can_skip_drop_kill_and_redo(sim):
    add(sim)
    sim.script_listings("a", listed(1, 2), listed(1, 2, 3, 4))
    sim.script_runs("a", SLOW)
    sim.skip_backlog("a")
    sim.advance("11m")
    sim.drop_item("a", "4")
    with pytest.raises(UserError, match="fsmcron kill r3"):
        sim.drop_item("a", "3")
    sim.kill("a")
    sim.retry_item("a", "1")
    sim.advance("2h")
    assert rows(sim) == [("3", "1", "killed"), ("4", "1", "dropped"), ("1", "1", "succeeded")]
    assert states(sim)["3"] == "set_aside"


def test_a_usage_limit_costs_no_attempt_and_its_hold_is_told_though_listings_work(sim):
    add(sim, items={"parallel": 2})
    sim.script_listings("a", listed(1, 2, 3))
    sim.script_runs("a", {"cause": "unreachable"})
    sim.advance("3h")
    assert flow_faults(sim.state, sim.state.flows["a"]) and len(sim.alerts) == 1
    sim.script_runs("a", {})
    sim.advance("1h")
    assert [row["attempts"] for row in sim.items("a")] == [1, 1, 1]


def test_each_directory_is_an_item_and_each_slot_a_version(sim):
    context = {"working_directory": ["/one", "/two"]}
    sim.add_flow({"id": "a", "command": "go", "schedule": {"every": "1h"}, "context": context})
    sim.script_runs("a//two", SLOW)
    sim.advance("61m")
    [(_, slot, _)] = sim.state.live_slots()
    assert slot.plan.spec.context.working_directory == "/two"
    sim.advance("90m")
    assert [item for item, _, _ in rows(sim)] == ["/one", "/two"] * 2


def test_a_follower_that_inherits_gets_a_run_for_each_item(sim):
    add(sim, context=IN_WORKTREE, items={"parallel": 3})
    context = IN_WORKTREE | {"worktree": {"inherit": True}}
    sim.add_flow({"id": "b", "prompt": "go", "on": [{"after": "a"}], "context": context})
    sim.script_listings("a", listed(1, 2, 3))
    sim.advance("15m")
    sim.expect(flow="b", outcome="succeeded", count=3)
    assert [event.payload.leader.item for event in sim.events(e.Queued)] == ["1", "2", "3"]


def test_with_inherit_events_that_wait_together_still_run_singly(sim):
    add(sim, context=IN_WORKTREE, items={"parallel": 3})
    context = IN_WORKTREE | {"worktree": {"inherit": True}}
    sim.add_flow({"id": "b", "prompt": "go", "on": [{"after": "a"}], "context": context})
    sim.script_listings("a", listed(1, 2, 3))
    sim.script_runs("b", BAD, {})
    sim.pause("b")
    sim.advance("15m")
    sim.resume("b")
    sim.advance("15m")
    one, two, three = ((event.id,) for event in sim.events(e.Queued))
    steps = (step for step in sim.events(e.StepStarted) if (step.flow, step.kind) == ("b", "run"))
    assert [step.events for step in steps] == [one, one, two, three]


def test_an_item_that_an_edit_leaves_no_place_for_is_not_tried_again(sim):
    add(sim)
    sim.script_listings("a", listed(1, 2))
    sim.script_runs("a", SLOW | BAD)
    sim.advance("11m")
    sim.add_flow({"id": "a", "command": "go", "context": {"working_directory": ["/one"]}})
    sim.advance("1h")
    assert rows(sim) == [("1", "1", "exit"), ("2", "1", "withdrawn"), ("1", "1", "withdrawn")]


def test_a_pause_stops_the_queue_that_a_forced_run_took(sim):
    add(sim)
    sim.script_listings("a", listed(1, 2))
    sim.run("a", force=True)
    sim.pause("a")
    sim.advance("1h")
    assert states(sim) == {"1": "done", "2": "queued"}


def test_a_version_that_a_slow_listing_cannot_take_is_not_lost_behind_a_cursor(sim):
    add(sim, preflight={"command": "gate"})
    sim.script_gates("a", *({"cursor": each} for each in "123"))
    sim.script_listings("a", listed(1), {"items": listed(1, v=2), "seconds": 60})
    sim.script_runs("a", {"seconds": 630}, {})
    sim.advance("25m")
    assert sim.state.flows["a"].cursor == "1"
    sim.advance("10m")
    assert rows(sim) == [("1", "1", "succeeded"), ("1", "2", "succeeded")]


def test_with_no_daemon_a_run_takes_its_items_through_to_their_pull_requests(sim):
    add(sim, context=IN_WORKTREE, deliver={"pull_request": True})
    sim.script_listings("a", listed(1, 2))
    sim.crash()
    sim.run("a")
    sim.advance("1m")
    assert states(sim) == {"1": "done", "2": "done"}


def test_a_directory_that_always_fails_is_told_of_once_though_each_slot_is_a_new_version(sim):
    context = {"working_directory": ["/good", "/bad"]}
    sim.add_flow({"id": "a", "command": "go", "schedule": {"every": "20s"}, "context": context})
    sim.script_runs("a//bad", BAD)
    sim.advance("205s")
    sim.expect(outcome="succeeded", count=10)
    assert states(sim)["/bad"] == "set_aside"
    [raised] = sim.events(e.AlertRaised)
    assert "/bad" in raised.alert.title


def test_an_item_is_handed_down_a_whole_chain(sim):
    add(sim)
    sim.add_flow({"id": "b", "command": "go", "on": [{"after": "a"}]})
    sim.add_flow({"id": "c", "command": "go", "on": [{"after": "b"}]})
    sim.script_listings("a", listed(7))
    sim.advance("15m")
    assert [(it.flow, it.payload.leader.item) for it in sim.events(e.Queued)] == [
        ("b", "7"),
        ("c", "7"),
    ]


def test_a_trial_takes_one_item_of_a_paused_flow_and_each_try_of_it_asks_first(sim):
    add(sim, items={"parallel": 3}, deliver=SEND)
    sim.script_listings("a", listed(1, 2, 3))
    sim.script_runs("a/1", BAD, {})
    sim.pause("a")
    sim.run("a", trial=True)
    sim.advance("1h")
    assert states(sim) == {"1": "queued"}
    sim.resume("a")
    sim.advance("1h")
    assert states(sim) == {"1": "waiting", "2": "done", "3": "done"}
    assert sim.status("a")["held_detail"].startswith("it is a trial")
    sim.approve("a")
    sim.advance("1m")
    assert states(sim)["1"] == "done"


def test_a_trial_takes_the_next_of_a_queue_and_leaves_the_rest_paused(sim):
    add(sim, deliver=SEND)
    sim.script_listings("a", listed(1, 2, 3), listed(1, 2, 3, 4))
    sim.script_runs("a/1", SLOW)
    sim.advance("11m")
    sim.pause("a")
    sim.kill("a")
    sim.advance("1m")
    sim.run("a", trial=True)
    sim.advance("1h")
    assert states(sim) == {"1": "set_aside", "2": "waiting", "3": "queued"}


def test_an_edit_to_the_key_is_alerted_once_items_have_been_listed(sim):
    def told():
        return [each for each in sim.alerts if "items.key" in each.title]

    add(sim, items={"key": "id"})
    add(sim)
    sim.script_listings("a", listed(1))
    sim.advance("11m")
    add(sim, items={"parallel": 2})
    assert not told()
    add(sim, items={"key": "id"})
    assert len(told()) == 1
