"""approve, reject and reply, and what other commands say of a run that waits."""

import json
import re
import signal
import subprocess

import pytest

from tests.support.waiting import ASKS, flow_to_approve, lines_in
from tests.support.world import until_exists, wait_for

# Its first slot comes at once, and the others overlap that run.
OFTEN = {"every": "1s"}


def change_of(world, run):
    return world.lines("diff", run)[0]["change"]


def test_an_approval_is_of_one_change_and_an_edited_tree_is_checked_and_asked_again(world, github):
    flow_to_approve(world, github)
    asked = world.cli("run", "fix", "--wait", status=4).stderr
    [first] = re.findall(r"fsmcron approve r1 --change (\w+)", asked)
    assert "1 file (+1 -1): src/app.txt" in asked

    [tree] = world.home.glob("worktrees/**/src/app.txt")
    tree.write_text("by hand\n")
    assert "have changed since they were checked" in world.cli("diff", "r1").stderr
    again = world.cli("approve", "r1", "--change", first, "--wait", status=4).stderr
    assert "changed since it was checked" in again

    world.cli("reply", "fix", "from", "a reply", "--wait", status=4)
    assert "another change now" in world.cli("approve", "r1", "--change", first, status=1).stderr
    world.cli("approve", "r1", "--change", "", status=2)
    assert not lines_in(world, "sent")

    [row] = world.lines("approve", "fix", "--change", change_of(world, "r1"))
    assert (row["run"], row["outcome"], row["rounds"]) == ("r1", "succeeded", 2)
    assert lines_in(world, "checked") == ["first", "by hand", "from a reply"]
    assert (lines_in(world, "sent"), lines_in(world, "rounds")) == (["from a reply"], ["1", "2"])
    assert "is over" in world.cli("approve", "r1", status=1).stderr
    world.cli("replay", "--verify")


@pytest.mark.parametrize("daemon", ["up", "down"])
def test_a_scheduled_run_waits_through_a_crash_and_an_edit_and_keeps_its_env(world, daemon):
    def define(**fields):
        world.flow("ask", command=ASKS, context={"env": {"TARGET": "the-target"}}, **fields)

    deliver = {"command": 'echo $TARGET $(cat "$FSMCRON_ANSWER") >> ~/sent', "approve": True}
    define(schedule=OFTEN, verify="echo $TARGET >> ~/checked", deliver=deliver)
    world.start()
    world.wait_for_row("ask", reason="overlap", detail="run r1 was still waiting for a person")
    world.cli("status", "--check")
    led = world.cli("why", "ask").stdout
    assert "Run r1 of ask has a question: red or blue?" in led and "fsmcron reply r1" in led
    world.crash()
    define(deliver={"command": "echo edited >> ~/sent"})
    if daemon == "up":
        world.start()

    assert "fsmcron reply r1" in world.cli("approve", "ask", status=1).stderr
    world.cli("reply", "r1", "-", input="blue; $(touch ~/obeyed)\n")
    world.wait_for_row("ask", run="r1", reason="approval")
    assert "Its answer:\nblue; $(touch ~/obeyed)" in world.cli("diff", "ask").stderr
    assert world.lines("approve", "ask")[0]["run"] == "r1"
    world.wait_for_row("ask", run="r1", outcome="succeeded")
    assert lines_in(world, "checked") == ["the-target"]
    assert lines_in(world, "sent") == ["the-target blue; $(touch ~/obeyed)"]
    world.cli("replay", "--verify")


def test_with_no_daemon_nothing_is_delivered_without_the_values_of_env(world):
    deliver = {"command": "echo to $TARGET >> ~/sent", "approve": True}
    path = world.flow("job", command="true", deliver=deliver, context={"env": {"TARGET": "you"}})
    world.cli("run", "job", "--wait", status=4)
    whole = path.read_text()
    path.write_text(whole[:-1])
    said = world.cli("approve", "r1").stdout
    assert "held (invalid)" in said and "fsmcron start" in said
    assert not lines_in(world, "sent")
    path.write_text(whole)
    world.start()
    world.wait_for_row("job", outcome="succeeded")
    assert lines_in(world, "sent") == ["to you"]


def test_a_rejected_run_delivers_nothing_and_keeps_its_work_even_once_its_flow_is_removed(
    world, github
):
    flow_to_approve(world, github)
    world.cli("run", "fix", "--wait", status=4)
    assert "fsmcron diff r1" in world.cli("run", "fix", "--wait", status=3).stderr
    assert re.search(r"fix +waiting .* r1 waits for your approval", world.cli("status").stdout)
    assert "r1 of fix waits for your approval" in world.cli("list-sessions").stdout
    assert world.lines("list-sessions") == []
    for command in (["reopen"], ["attach"], ["steer", "hurry"]):
        refusal = world.cli(command[0], "r1", *command[1:], status=1).stderr
        assert "fsmcron reply r1" in refusal
    assert "fsmcron reject r1 ends it" in world.cli("rm", "r1").stdout
    assert "fsmcron worktrees fix" in world.cli("reject", "fix").stdout
    row = world.history("fix")[0]
    assert (row["outcome"], row["reason"], lines_in(world, "sent")) == ("killed", "rejected", [])
    assert "+first" in world.cli("diff", "r1").stdout
    assert "no run of fix is waiting" in world.cli("reject", "fix", status=1).stderr
    assert "no run or flow named 'r9'" in world.cli("approve", "r9", status=1).stderr


def test_an_interrupt_ends_the_wait_for_an_approved_run_and_not_its_delivery(world):
    command = f"touch ~/began; {until_exists('go')}"
    world.flow("job", command="true", deliver={"command": command, "approve": True})
    world.start()
    world.cli("run", "job", "--wait", status=4)
    waiter = world.spawn("approve", "r1", "--wait", stderr=subprocess.DEVNULL)
    wait_for((world.user / "began").exists)
    waiter.send_signal(signal.SIGINT)
    assert waiter.wait(60) == 130
    (world.user / "go").touch()
    world.wait_for_row("job", outcome="succeeded")


def test_a_run_stands_for_its_flow_in_every_command_and_is_completed(world):
    world.flow("ask", command=ASKS, schedule={"cron": "0 0 29 2 *"})
    world.flow("plain", command="true")
    world.run("ask")
    world.run("plain")
    for command in ("status", "history", "why", "replay", "next", "cursor", "pause", "resume"):
        said = world.cli(command, "r1", "--json").stdout
        assert said and "plain" not in said, command
    for command in (["cost"], ["items"], ["worktrees"], ["run", "--dry-run"]):
        world.cli(*command, "r1")

    def offered(*words):
        return world.cli("completion", "bash", "--words", *words).stdout.splitlines()

    assert offered("reply", "") == ["r1\task has a question"]
    assert offered("reject", "a") == ["ask"]
    assert offered("why", "") == ["ask", "plain"]
    assert offered("why", "r") == offered("logs", "ask", "--run", "") == ["r1\task", "r2\tplain"]
    assert json.loads(world.cli("kill", "r1", "--json").stdout) == {"flow": "ask", "run": "r1"}


def test_an_agent_can_neither_see_nor_answer_a_run(world):
    world.flow("ask", command=ASKS)
    world.run("ask")
    inside = {"FSMCRON_RUN": "r7", "FSMCRON_FLOW": "other", "FSMCRON_AGENT": "1"}
    for command in (["diff"], ["approve"], ["reject"], ["reply", "yes"]):
        done = world.cli(command[0], "r1", *command[1:], env=inside, status=1)
        assert "an agent cannot" in done.stderr
    assert world.status("ask")["waiting"] == ["r1"]
