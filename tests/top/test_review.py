"""Answering runs from `top`, in a real terminal."""

import pytest

from tests.support.terminal import Terminal
from tests.support.waiting import ASKS, EDITS, flow_to_approve, lines_in
from tests.support.world import wait_for


def review(terminal, text):
    terminal.press("d")
    terminal.wait_for("Esc closes")
    assert text in terminal.screen()


@pytest.mark.parametrize("daemon", ["up", "down"])
def test_a_change_is_seen_replied_to_and_approved_and_a_question_rejected(world, github, daemon):
    long = r"printf '[bold]\033[8mas typed\n' > a; seq 100 > z"
    flow_to_approve(world, github, command=f"{long}; {EDITS}")
    world.flow("question", command=ASKS)
    world.run("fix")
    world.run("question")
    if daemon == "up":
        world.start()
    terminal = Terminal(world, *world.command("top"), columns=100, rows=24)
    terminal.wait_for("2 waiting")
    review(terminal, "+[bold]\ufffd[8mas typed")
    terminal.press("End")
    terminal.wait_for("+100")
    terminal.press("r")
    terminal.wait_for("Your reply")
    terminal.type("--quit a/b\r")
    world.wait_for_row("fix", reason="approval", rounds=2)
    wait_for(lambda: "Your reply" not in terminal.screen())
    terminal.wait_for("Replied" if daemon == "up" else "Deliver it")
    terminal.wait_for("2 waiting")
    review(terminal, "+--quit a/b")
    terminal.press("a")
    world.wait_for_row("fix", outcome="succeeded")
    assert lines_in(world, "sent") == ["--quit a/b"]

    terminal.wait_for("2 of 2")  # it needs nobody now, and the selection has gone down with it
    terminal.press("Up")
    review(terminal, "has a question: red or blue?")
    assert "a approve" not in terminal.screen()
    terminal.press("a", "x")
    terminal.wait_for("Reject run r2?")
    terminal.press("y")
    world.wait_for_row("question", reason="rejected")


def test_what_is_approved_is_the_change_on_the_page_though_another_has_come(world, github):
    flow_to_approve(world, github)
    world.run("fix")
    terminal = Terminal(world, *world.command("top"), columns=48)
    terminal.wait_for("1 waiting")
    review(terminal, "+first")
    world.cli("reply", "r1", "second", "--wait", status=4)
    terminal.press("a")
    terminal.wait_for("has another")
    assert not lines_in(world, "sent")
