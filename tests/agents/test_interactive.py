"""The real Claude Code in real tmux. Most of these run with no daemon at all."""

import time

import pytest

from fsmcron.agents.claude.pane import Box, box_on
from tests.agents.live import Live, leftovers
from tests.support.mock_api import bash, script, tool, usage_limit
from tests.support.terminal import Terminal
from tests.support.world import wait_for

pytestmark = pytest.mark.usefixtures("tmux")
HELD = {"after": "go", "text": "First answer."}
ENDLESS = bash("ls") | {"loop": True, "usage": [10000, 500]}


def test_it_ends_by_itself_with_its_answer_cost_and_transcript(world, agents):
    agents.claude_settings(statusLine={"type": "command", "command": "cat > ~/status-input"})
    row = Live(agents, "!" + script(bash("echo hello"), "All done.")).row()
    assert (row["outcome"], row["answer"], row["cost_usd"]) == ("succeeded", "All done.", 0.01)
    assert (row["turns"], row["cli_version"]) == (2, "2.1.358")
    assert "* Bash(echo hello)\n    hello\nAll done.\n" in world.cli("logs", "job").stdout
    assert "total_cost_usd" in (world.user / "status-input").read_text()


@pytest.mark.parametrize(
    ("prompt", "safety", "reason", "calls"),
    [
        (script({"http": 500}), {}, "unreachable", None),
        (script(ENDLESS), {"max_turns": 3}, "max_turns", 3),
        (script(ENDLESS), {"max_cost_usd": 0.12}, "budget", 3),
        (script(bash("git push")), {"tier": "standard", "wait_seconds": 1}, "needs_person", 1),
        ("/no-such-thing", {}, "unknown_command", 0),
        ("/inline", {}, "tool_denied", 0),
    ],
    ids=["api", "turns", "dollars", "push", "unknown", "inline"],
)
def test_it_fails_with_the_cause(agents, prompt, safety, reason, calls):
    agents.write(".claude/commands/inline.md", "Fix !`make errors`")
    row = Live(agents, prompt, **safety).row()
    assert (row["outcome"], row["reason"]) == ("failed", reason), row
    assert calls in (None, len(agents.api.turns))


def test_at_a_usage_limit_it_is_closed_and_the_reset_is_logged(world, agents):
    agents.subscribe()
    resets_at = int(time.time()) + 3600
    assert Live(agents, script(usage_limit(resets_at))).row()["reason"] == "usage_limit"
    assert world.events("account_moved")[-1]["until"] == resets_at


def test_a_subagent_is_held_to_the_tier_and_its_refusal_is_reported(agents):
    head = "name: bold\ndescription: Writes\npermissionMode: acceptEdits"
    agents.write(".claude/agents/bold.md", f"---\n{head}\n---\nWrite things.")
    inner = script(tool("Write", file_path=str(agents.project / "new"), content="x"), "Inner.")
    call = tool("Agent", subagent_type="bold", description="w", prompt=inner)
    row = Live(agents, script(call, "Outer.")).row()
    assert not (agents.project / "new").exists()
    assert "Write(" in f"{row['detail']}{row['warnings']}"


def test_a_permission_prompt_that_nobody_answers_ends_as_needs_person(agents):
    agents.claude_settings(permissions={"allow": ["Bash"]})
    row = Live(agents, script(bash("touch x")), wait_seconds=1).row()
    assert row["reason"] == "needs_person" and "Bash(touch x)" in row["detail"]
    assert not (agents.project / "x").exists()


def test_a_person_can_answer_a_permission_prompt_and_steer_cannot(world, agents):
    world.start()
    run = Live(agents, script(bash("touch x"), "Made it."))
    run.wait_until(activity="waiting")
    wait_for(lambda: "fsmcron attach job" in world.cli("status").stdout, "status to say so")
    assert "a dialog is open" in world.cli("steer", "job", "1", status=1).stderr
    assert not (agents.project / "x").exists()
    person = run.attach()
    person.wait_for("Do you want to proceed?")
    person.press("Enter")
    run.wait_until(activity="finished")
    person.press("C-b", "d")
    world.wait_for_row("job", outcome="succeeded", answer="Made it.")
    assert (agents.project / "x").exists()
    assert any(event["progress"].get("attached") for event in world.events("progressed"))


def test_the_trust_dialog_is_waiting_and_gets_no_key(world, agents):
    agents.claude_state(projects={})
    run = Live(agents, "hi", wait_seconds=3)
    assert "Trust this folder?" in run.wait_until(activity="waiting")["detail"]
    assert "start-up dialog" in world.cli("steer", "job", "hello", status=1).stderr
    assert run.row()["reason"] == "needs_person"
    assert not agents.api.requests


def test_once_a_person_trusts_the_folder_the_prompt_goes_ahead(agents):
    agents.claude_state(projects={})
    run = Live(agents, script("Trusted."))
    run.wait_until(activity="waiting")
    person = run.attach()
    person.wait_for("Yes, I trust this folder")
    person.press("Down")
    person.wait_for("❯ Yes")
    person.press("Enter")
    run.wait_until(activity="finished")
    person.press("C-b", "d")
    assert run.row()["answer"] == "Trusted."


def test_a_withheld_key_is_named_in_tmux_too(world, agents):
    world.config()
    row = Live(agents, "hi").row()
    assert row["reason"] == "auth" and '"pass_env": ["ANTHROPIC_API_KEY"]' in row["detail"]


def test_it_is_not_closed_while_a_stop_hook_of_the_users_carries_the_turn_on(agents):
    once = "test -e ~/asked && exit; touch ~/asked; sleep 2; echo Run the tests >&2; exit 2"
    agents.claude_settings(hooks={"Stop": [{"hooks": [{"type": "command", "command": once}]}]})
    assert Live(agents, script("Early.", "Tested.")).row()["answer"] == "Early.\n\nTested."


def test_a_turn_that_a_person_interrupted_is_not_a_success(agents):
    run = Live(agents, script(HELD), wait_seconds=1)
    wait_for(lambda: agents.api.turns, "the model to be called")
    person = run.attach()
    person.press("Escape")
    assert "interrupted" in run.wait_until(activity="waiting")["detail"]
    person.press("C-b", "d")
    assert run.row()["reason"] == "needs_person"


def test_it_stays_open_for_a_background_task(agents):
    waiter = bash("until [ -e go ]; do sleep 0.1; done", run_in_background=True)
    run = Live(agents, script(waiter, "Waiting.", "Finished."), tier="standard")
    run.wait_until(activity="working", detail="waiting for its background tasks")
    (agents.project / "go").touch()
    row = run.row()
    assert (row["outcome"], row["answer"]) == ("succeeded", "Waiting.\n\nFinished.")


def test_steer_sends_a_message_and_only_a_message(world, agents):
    run = Live(agents, script(HELD), tier="elevated")
    wait_for(lambda: agents.api.turns, "the model to be called")
    messages = ["!touch shell", "/exit", "two\nlines \x1b[201~\r!touch escaped\r", "end \\"]
    for message in [*messages, script("Steered.")]:
        world.cli("steer", "job", message)
    agents.api.release("go")
    row = run.row()
    assert (row["outcome"], row["answer"]) == ("succeeded", "Steered.")
    assert all(agents.api.heard(text) for text in ("!touch shell", "/exit", "lines", "end \\"))
    assert not list(agents.project.iterdir())
    assert [event["what"] for event in world.events("noted")] == ["steered"] * 5
    assert "> Message from the user: !touch shell\n" in world.cli("logs", "job").stdout


@pytest.mark.parametrize("mark", ["❯\xa0", "\x1b[2m❯\xa0\x1b[0m", "\x1b[2m\x1b[37m❯\xa0\x1b[0m"])
def test_the_input_box_is_read_whether_or_not_its_mark_is_dim(mark):
    def box(inside):
        return box_on(f"────\n{inside}\n────\n")

    assert box(f"{mark}\x1b[7m \x1b[0m") is box(f"{mark}\x1b[7mT\x1b[0;2mry this") is Box.EMPTY
    assert box(f"{mark}half\x1b[7m ") is box(mark.replace("❯", "!")) is Box.DRAFT


def test_logs_shows_what_a_person_typed_and_none_of_claudes_markup(world, agents):
    agents.claude_settings(theme="dark-ansi")
    agents.write(".claude/commands/do.md", script(bash("true", run_in_background=True), HELD))
    run = Live(agents, "/do it", tier="standard")
    wait_for(lambda: len(agents.api.turns) == 2, "the second call")
    world.cli("steer", "job", "long\n" * 30)
    person = run.attach()
    agents.api.release("go")
    run.wait_until(activity="finished")
    person.type("!echo typed")
    person.wait_for("echo typed")
    person.press("Enter")
    wait_for(lambda: "> !echo typed\n    typed" in world.cli("logs", "job").stdout, "the line")
    person.press("C-b", "d")
    run.row()
    shown = world.cli("logs", "job").stdout
    assert "> /do it\n" in shown and "> Message from the user: long" in shown
    assert "-- Background command" in shown and "<" not in shown


def test_a_person_can_allow_a_push_that_is_beyond_the_tier(world, agents):
    commit = "git -c user.name=t -c user.email=t@example.invalid commit -qm a --allow-empty"
    remote = "git init -q --bare ~/remote && git remote add origin ~/remote"
    agents.call("sh", "-c", f"git init -qb main && {commit} && {remote}")
    pushed = world.user / "remote/refs/heads/main"
    run = Live(agents, script(bash("git push origin main"), "Pushed."), tier="standard")
    assert "Bash(git push origin main)" in run.wait_until(activity="waiting")["detail"]
    person = run.attach()
    person.wait_for("Do you want to proceed?")
    assert not pushed.exists()
    person.press("Enter")
    run.wait_until(activity="finished")
    person.press("C-b", "d")
    assert run.row()["outcome"] == "succeeded" and pushed.exists()


def test_it_is_not_closed_under_a_person_and_their_draft_is_left_alone(world, agents):
    run = Live(agents, script(HELD))
    wait_for(lambda: agents.api.turns, "the model to be called")
    person = run.attach()
    agents.api.release("go")
    run.wait_until(activity="finished")
    person.type("half typed")
    person.wait_for("half typed")
    assert "unsent text" in world.cli("steer", "job", "hello", status=1).stderr
    person.press("C-u")
    wait_for(lambda: "half typed" not in person.screen(), "the draft to go")
    world.cli("steer", "job", script("Second answer."))
    person.wait_for("● Second answer.")
    person.press("C-b", "d")
    assert run.row()["answer"] == "Second answer."
    assert not agents.api.heard("half typed")


def test_a_prompt_too_long_for_a_command_line_is_pasted(agents):
    assert Live(agents, "word " * 40_000 + "the-end").row()["outcome"] == "succeeded"
    assert agents.api.heard("the-end")


def test_a_killed_run_is_charged_and_leaves_nothing(world, agents):
    run = Live(agents, script(bash("nohup sleep 600 >/dev/null 2>&1 &"), HELD), tier="elevated")
    wait_for(lambda: len(agents.api.turns) == 2, "the second call")
    world.cli("kill", "job")
    row = run.row()
    assert (row["outcome"], row["cost_usd"]) == ("killed", 0.005)


def test_a_resumed_conversation_is_charged_only_its_own_cost(world, agents):
    agents.flow("job", prompt="hi", interactive=True, context={"resume": True})
    first, second = world.run("job"), world.run("job")
    assert first["conversation"] == second["conversation"]
    assert (second["outcome"], second["cost_usd"], second["turns"]) == ("succeeded", 0.005, 1)


def test_the_build_fixer_from_gate_to_takeover(world, agents):
    """The flow that people bring from a bash daemon, on a faster schedule."""
    conclusion = agents.write("conclusion", "success\n")
    world.script("gh", f"cat {conclusion}")
    steps = script(bash("touch fixed") | {"after": "go"}, "Fixed.")
    agents.write(agents.project / ".claude/commands/fix-build.md", f"Repair the build. {steps}")
    ask = (
        "gh run list --workflow 'Build (nightly)' --limit 1 --json conclusion -q '.[0].conclusion'"
    )
    agents.flow(
        "build-fixer",
        name="Repair the build when CI is red",
        schedule={"every": "2s"},
        preflight={"command": ask, "skip_when": "success"},
        prompt="/fix-build",
        safety={"tier": "elevated", "max_turns": 100, "timeout_seconds": 7200},
        context={"model": "opus"},
        interactive=True,
    )
    world.start()
    world.wait_for_row("build-fixer", outcome="skipped", reason="preflight")
    assert not agents.api.requests

    conclusion.write_text("failure\n")
    wait_for(lambda: agents.api.heard("Repair the build."), "the command to reach the model")
    conclusion.write_text("success\n")
    assert "opus" in agents.api.turns[0]["body"]["model"]
    person = Terminal(world, *world.command("attach", "build-fixer"))
    person.wait_for("/fix-build")
    person.type("leave the vendored code alone")
    person.wait_for("leave the vendored code alone")
    person.press("Enter")
    person.wait_for("ueued")
    person.press("C-b", "d")
    wait_for(person.has_ended, "the person to detach")
    world.wait_for_row("build-fixer", outcome="skipped", reason="overlap")

    agents.api.release("go")
    world.wait_for_row("build-fixer", outcome="succeeded")
    assert agents.api.heard("leave the vendored code alone")
    assert (agents.project / "fixed").exists()
    world.cli("stop")
    world.cli("replay", "--verify")
    wait_for(lambda: not leftovers(world), "every process to end")
