"""`deliver.command` and the alerts around it, as a person meets them."""

import json
from pathlib import Path

from tests.support.waiting import ASKS, flow_to_approve, lines_in
from tests.support.world import wait_for

NOTES_KEY = "echo $FSMCRON_DELIVERY >> ~/keys"


def test_the_command_starts_in_the_original_directory_and_is_tried_again_after_75(world, github):
    command = (
        f"{NOTES_KEY}; [ -e ~/tried ] || {{ touch ~/tried; exit 75; }}; "
        '{ pwd; cat src/app.txt "$FSMCRON_WORKTREE/src/app.txt" "$FSMCRON_ANSWER"; '
        'echo "$FSMCRON_PULL_REQUEST $FSMCRON_FLOW $FSMCRON_RUN $TARGET"; } > ~/sent'
    )
    deliver = {"command": command, "pull_request": True}
    flow_to_approve(world, github, env={"TARGET": "there"}, deliver=deliver)
    assert "held for delivery" in world.cli("run", "fix", "--wait").stderr
    directory, *rest = lines_in(world, "sent")
    assert Path(directory) == github.checkout
    url = github.pulls[0]["html_url"]
    assert rest == ["one", "first", "Edited the app", f"{url} fix r1 there"]
    first, second = lines_in(world, "keys")
    assert first == second and lines_in(world, "rounds") == ["1"]


def test_a_failed_delivery_keeps_its_work_and_approve_tries_the_mended_command(world, github):
    def define(then):
        deliver = {"command": f"{NOTES_KEY}; {then}"}
        flow_to_approve(world, github, env={"TARGET": "there"}, deliver=deliver)

    define("echo no such channel >&2; exit 1")
    assert "fsmcron approve r1" in world.cli("run", "fix", "--wait", status=1).stderr
    [row] = world.history()
    assert (row["outcome"], row["reason"]) == ("failed", "delivery")
    assert "-- delivery:\nno such channel" in world.cli("logs", "r1").stdout
    assert "not delivered: r1" in world.cli("status").stdout
    world.cli("approve", "r1", "--wait", status=1)

    define('echo $TARGET $(cat "$FSMCRON_WORKTREE/src/app.txt") >> ~/sent')
    assert "fix succeeded" in world.cli("approve", "fix").stdout
    assert [(row["run"], row["outcome"]) for row in world.history()] == [("r1", "succeeded")]
    assert (lines_in(world, "sent"), lines_in(world, "rounds")) == (["there first"], ["1"])
    assert len(keys := lines_in(world, "keys")) == 3 and len(set(keys)) == 1
    assert world.status("fix")["failure_count"] == 0
    world.cli("replay", "--verify")


def test_a_pollers_cursor_moves_and_its_events_leave_only_once_the_work_is_delivered(world):
    world.flow(
        "poll",
        preflight={"command": 'echo "${FSMCRON_CURSOR}x" | tr -d "\\n" > "$FSMCRON_CURSOR_FILE"'},
        command='cat "$FSMCRON_PAYLOAD" | tee -a ~/handled',
        deliver={"command": 'test -e ~/open && cat "$FSMCRON_ANSWER" >> ~/sent'},
    )

    def cursor():
        return world.lines("cursor", "poll")[0]["cursor"]

    world.start()
    world.cli("run", "poll", "--queue", "--payload", "-", input="one\n")
    world.wait_for_row("poll", outcome="failed", reason="delivery")
    assert cursor() is None and len(world.lines("items", "poll")) == 1
    (world.user / "open").touch()
    world.cli("approve", "poll", "--wait")
    assert (cursor(), world.lines("items", "poll")) == ("x", [])
    world.cli("run", "poll", "--queue", "--payload", "-", input="two\n")
    wait_for(lambda: cursor() == "xx")
    assert lines_in(world, "handled") == lines_in(world, "sent") == ["one", "two"]
    world.cli("replay", "--verify")


def test_alerts_tell_what_waits_and_what_to_type_and_keep_quiet_when_there_is_no_news(
    world, github
):
    notify = {"to": ["hook"], "on": ["waiting", "success", "failure"], "body": "answer"}
    world.config(destinations={"hook": {"command": "cat >> ~/alerts"}}, notify=notify)
    secret = {"env": {"API_TOKEN": "a-made-up-secret"}}
    world.flow("answered", command=ASKS)
    world.flow("ask", command="echo FSMCRON-ASK: is $API_TOKEN right?", context=secret)
    world.flow("silent", command="true")
    world.flow("idle", command="echo looked; echo FSMCRON-NOTHING", deliver={"command": "false"})
    world.flow("talks", command="echo 3 new")
    flow_to_approve(world, github)
    world.run("answered")
    world.cli("reject", "answered")
    world.start()
    reasons = [world.run(id)["reason"] for id in ("ask", "fix", "silent", "idle", "talks")]
    assert reasons == ["question", "approval", None, "nothing", None]
    wait_for(lambda: "talks" in "".join(lines_in(world, "alerts")))

    late, question, approval, success = map(json.loads, lines_in(world, "alerts"))
    assert "needs no answer now" in late["text"]
    assert (question["kind"], question["title"]) == ("waiting", "ask has a question")
    assert "is [secret] right?" in question["text"] and "fsmcron reply r2" in question["text"]
    assert "a-made-up-secret" not in question["text"]
    assert "1 file (+1 -1): src/app.txt" in approval["text"]
    assert (success["title"], success["text"]) == ("talks succeeded", "3 new")
    [typed] = (line for line in approval["text"].splitlines() if "fsmcron approve" in line)
    world.cli(*typed.partition("fsmcron ")[2].split(), "--wait")
    assert lines_in(world, "sent") == ["first"]
