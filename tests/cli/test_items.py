"""A flow with items, as a person meets it."""

import json
import signal
import subprocess

import pytest

from tests.support.mock_api import bash, script
from tests.support.waiting import flow_to_approve
from tests.support.world import until_exists, wait_for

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
    assert "items      4 settled" in world.cli("replay", "--verify").stdout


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
    assert "fsmcron items job" in waiting.stderr.read()
    assert waiting.wait() == 1
    assert states(world) == {"a": "set_aside", "b": "set_aside", "c": "queued"}
    assert not world.events("paused")
    item_flow(world, "true", "a", "b", "c")
    assert outcomes(world.run("job")) == {"c": "succeeded"}


def test_wait_gives_the_cause_when_a_flow_is_invalid(world):
    world.flow("job", command="true", context={"working_directory": "~/gone"})
    assert "there is no directory" in world.run("job")["detail"]
    assert "killed" not in world.cli("run", "job", "--wait", status=1).stderr


def test_commands_take_one_of_several_live_runs_and_keys_stay_text(world):
    item_flow(world, 'echo "in $FSMCRON_RUN"; sleep 600', "a", HOSTILE, "c", items={"parallel": 2})
    world.start()
    world.cli("run", "job")
    world.wait_for_row("job", item=HOSTILE, outcome="running")
    runs = {each["item"]: each["run"] for each in world.status("job")["runs"]}
    assert world.status("job")["items"] == {"running": 2, "queued": 1}
    shown = []
    for command, *rest in (["kill"], ["logs"], ["attach"], ["extend", "1h"], ["steer", "hi"]):
        shown.append(world.cli(command, "job", *rest, status=1).stderr)
        assert f"{runs['a']} (a), {runs[HOSTILE]} (-x" in shown[-1]
    world.cli("extend", runs["a"], "1h")
    wait_for(lambda: world.cli("logs", runs["a"]).stdout == f"in {runs['a']}\n")
    assert f"--retry={runs[HOSTILE]}" in world.cli("kill", runs[HOSTILE]).stdout
    world.wait_for_row("job", item="c", outcome="running")
    assert states(world) == {"a": "running", HOSTILE: "set_aside", "c": "running"}
    story = world.cli("why", "job", f"--item={HOSTILE}").stdout
    assert all(words in story for words in ("is set aside", "taken from a listing", "killed"))
    assert "never taken" in world.cli("why", "job", "--item", "typo", status=1).stderr
    world.cli("items", "job", f"--retry={runs[HOSTILE]}")
    world.cli("kill", runs["a"])
    world.wait_for_row("job", item=HOSTILE, outcome="running")
    for command in ("items job", "history", "status", "status job", "list-sessions", "replay"):
        shown.append(world.cli(*command.split()).stdout)
    assert not [text for text in (story, *shown) if "\x1b" in text or "\nfsmcron: forged" in text]


def test_waiting_items_are_answered_singly_and_a_new_version_shows_its_shared_tree(world, github):
    listed(world, "a", "b")
    items = {"command": "cat ~/list", "key": "id", "version": "v"}
    flow_to_approve(world, github, "job", items=items, command='cat "$FSMCRON_ITEM" >> src/app.txt')
    answer = json.loads(world.cli("run", "job", "--wait", "--json", status=4).stdout)
    a, b = (row["run"] for row in answer["items"])
    for command, *rest in (["approve"], ["reject"], ["diff"], ["reply", "no"]):
        assert f"{a} (a), {b} (b)" in world.cli(command, "job", *rest, status=1).stderr
    world.cli("approve", a)
    world.cli("reject", b)
    listed(world, "a", version=2)
    (second,) = world.run("job")["items"]
    assert '+{"id": "a", "v": 2}' in world.cli("diff", second["run"]).stdout
    assert "is kept" in world.cli("reject", "job").stdout
    story = [line["what"] for line in world.lines("why", "job", "--item", "a")[0]["story"]]
    assert "version 1 is done" in story and story[-1] == "version 2 was rejected"


def test_wait_returns_when_max_open_holds_the_rest_back(world, github):
    listed(world, "a", "b", "c")
    items, deliver = {"command": "cat ~/list", "key": "id"}, {"pull_request": {"max_open": 1}}
    flow_to_approve(world, github, "job", items=items, deliver=deliver)
    answer = json.loads(world.cli("run", "job", "--wait", "--json", status=3).stdout)
    assert outcomes(answer) == {"a": "succeeded", "b": "max_open", "c": "max_open"}
    listed(world, "a", "b")
    world.run("job")
    assert "queued again if" in world.cli("why", "job", "--item", "c").stdout


def test_wait_returns_when_github_cannot_be_asked(world, github):
    listed(world, "a", "b")
    items = {"command": "cat ~/list", "key": "id"}
    flow_to_approve(world, github, "job", items=items, deliver={"pull_request": True})
    subprocess.run(["git", "remote", "remove", "origin"], cwd=github.checkout, check=True)
    assert "remote" in world.cli("run", "job", "--wait", status=1).stderr


def test_each_directory_is_checked_and_a_follower_shows_its_leader(world):
    (world.user / "here").mkdir()
    world.flow("job", command="true", context={"working_directory": ["~/here", "~/gone"]})
    world.flow("next", command="true", on=[{"after": "job"}])
    warning = f"there is no directory {world.user}/gone"
    assert f"warning: context.working_directory: {warning}" in world.cli("validate").stdout
    assert not world.lines("validate", "--portable")
    [found] = [it for it in world.lines("doctor", status=None) if "/gone" in it["detail"]]
    assert found["status"] == "note"
    assert len(world.lines("run", "job", "--dry-run")[0]["items"]["take"]) == 2
    here, gone = world.run("job")["items"]
    assert (here["outcome"], gone["outcome"]) == ("succeeded", "failed")
    assert f"run {here['run']} of job succeeded, for" in world.cli("items", "next").stdout
    assert "is done" in world.cli("why", "job", "--item", "here").stdout


def test_an_agents_items_have_their_own_cost_and_reopen_in_their_own_tree(
    world, agents, github, tmux
):
    items = {"command": "cat ~/list", "key": "id", "version": "v"}
    context = {"working_directory": str(github.checkout), "worktree": True}
    prompt = script(bash("pwd >> where"), "Done.")
    world.flow("job", prompt=prompt, items=items, context=context, safety={"tier": "elevated"})
    for version in (1, 2):
        listed(world, "a", version=version)
        (row,) = world.run("job")["items"]
    [day] = world.lines("cost", "job")
    assert day["item_cost_usd"] == {"a": day["cost_usd"]}
    assert "\nITEM " in world.cli("cost").stdout
    world.cli("reopen", row["run"])
    [tree] = world.home.glob("worktrees/**/where")
    assert world.events("defined")[-1]["spec"]["context"]["working_directory"] == str(tree.parent)
