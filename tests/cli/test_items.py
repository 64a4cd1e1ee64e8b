"""A flow with items, as a person meets it."""

import json
import signal
import subprocess

import pytest

from tests.support.world import until_exists

HOSTILE = "-x \x1b]0;title\x07 $(touch ~/pwned)\nfsmcron: forged"


def listed(world, *keys, version=1):
    (world.user / "list").write_text(json.dumps([{"id": key, "v": version} for key in keys]))


def item_flow(world, command, *keys, items=None, **fields):
    listed(world, *keys)
    options = {"command": "cat ~/list", "key": "id", "version": "v"} | (items or {})
    world.flow("job", command=command, items=options, **fields)


def states(world):
    return {row["key"]: row["state"] for row in world.lines("items", "job")}


def outcomes(answer):
    return {row["item"]: row["reason"] or row["outcome"] for row in answer["items"]}


@pytest.mark.parametrize("has_daemon", [False, True])
def test_wait_sees_each_item_through_and_items_retries_and_drops(world, has_daemon):
    work = 'echo "did $FSMCRON_ITEM_KEY"; test "$FSMCRON_ITEM_KEY" != bad'
    item_flow(world, work, "a", "bad", "c", items={"parallel": 2, "max_attempts": 2})
    if has_daemon:
        world.start()
    done = world.cli("run", "job", "--wait", status=1)
    assert sorted(done.stdout.splitlines()) == ["did a", "did bad", "did c"]
    assert "3 items: 2 succeeded, 1 failed" in done.stderr
    assert "tried again at" in world.cli("items", "job").stdout
    (again,) = world.run("job")["items"]
    assert (again["item"], again["trigger"], again["outcome"]) == ("bad", "item", "failed")
    rows = {row["key"]: row for row in world.lines("items", "job")}
    wanted = {"version": "1", "attempts": 2, "run": again["run"], "state": "set_aside"}
    assert wanted.items() <= rows["bad"].items()
    assert rows["a"]["state"] == "done"
    world.cli("run", "job", "--wait", status=3)
    world.cli("items", "job", "--drop", again["run"])
    assert "already done" in world.cli("items", "job", "--drop", "a", status=1).stderr
    assert "has no item" in world.cli("items", "job", "--retry", "typo", status=1).stderr
    world.cli("items", "job", "--retry", "a")
    assert world.cli("run", "job", "--wait").stdout == "did a\n"
    assert "versions settled" in world.cli("replay", "--verify").stdout


def test_a_dry_run_changes_nothing_and_a_backlog_can_be_skipped(world):
    listing = 'echo 9 > "$FSMCRON_CURSOR_FILE" && test -d "$FSMCRON_STATE_DIR" && cat ~/list'
    item_flow(world, "true", "a", "b", HOSTILE, items={"limit": 2, "command": listing})
    before = sorted(world.home.rglob("*"))
    (facts,) = world.lines("run", "job", "--dry-run")
    assert [each["key"] for each in facts["items"]["take"]] == ["a", "b"]
    assert facts["items"]["left"] == 1
    assert sorted(world.home.rglob("*")) == before
    world.cli("pause", "job")
    assert world.lines("items", "job", "--skip-backlog")[0]["skipped"] == 3
    assert set(states(world).values()) == {"done"}
    listed(world, "a", "new")
    assert "new (version 1)" in world.cli("run", "job", "--dry-run").stdout
    (world.user / "list").write_text('[{"id": "a"')
    for command in (["run", "job", "--dry-run"], ["items", "job", "--skip-backlog"]):
        assert "cut short" in world.cli(*command, status=1).stderr
    item_flow(world, "true", items={"command": "sleep 600", "timeout_seconds": 1})
    assert "did not finish" in world.cli("run", "job", "--dry-run", status=1).stderr


def test_wait_does_not_wait_for_a_pause_or_for_runs_that_others_took(world):
    work = f'[ "$FSMCRON_ITEM_KEY" = quick ] || {until_exists("go")}'
    item_flow(world, work, "slow", items={"parallel": 2})
    first = world.spawn("run", "job", "--wait", stderr=subprocess.PIPE)
    world.wait_for_row("job", item="slow", outcome="running")
    listed(world, "slow", "quick")
    assert outcomes(world.run("job")) == {"quick": "succeeded"}
    listed(world, "slow", "b", "c")
    second = world.spawn("run", "job", "--wait", "--json", stdout=subprocess.PIPE)
    world.wait_for_row("job", item="b", outcome="running")
    world.cli("pause", "job")
    (world.user / "go").touch()
    assert outcomes(json.loads(second.stdout.read())) == {"b": "succeeded", "c": "paused"}
    assert (first.wait(), second.wait()) == (0, 3)
    assert world.run("job")["reason"] == "paused"
    assert outcomes(world.run("job", "--force")) == {"c": "succeeded"}


def test_ctrl_c_kills_the_items_at_work_and_starts_no_more(world):
    item_flow(world, "sleep 600", "a", "b", "c", items={"parallel": 2})
    waiting = world.spawn("run", "job", "--wait", stderr=subprocess.PIPE)
    world.wait_for_row("job", item="b", outcome="running")
    waiting.send_signal(signal.SIGINT)
    assert "fsmcron resume job" in waiting.stderr.read()
    assert waiting.wait() == 1
    assert states(world) == {"a": "set_aside", "b": "set_aside", "c": "queued"}


def test_wait_gives_the_cause_when_a_flow_is_invalid(world):
    world.flow("job", command="true", context={"working_directory": "~/gone"})
    assert "there is no directory" in world.run("job")["detail"]
    assert "killed" not in world.cli("run", "job", "--wait", status=1).stderr
