"""A command with `context: fork` is judged and limited as the run itself."""

import time

import pytest

from tests.support.agents import hook
from tests.support.mock_api import bash, script, tool, usage_limit
from tests.support.world import wait_for

pytestmark = pytest.mark.usefixtures("tmux")
both_ways = pytest.mark.parametrize("interactive", [False, True], ids=["headless", "tmux"])
TEN_STEPS = [bash("ls") | {"usage": [100_000, 5]}] * 10


def forked(agents, *steps, **fields):
    agents.write(".claude/commands/fk.md", f"---\ncontext: fork\n---\n{script(*steps)}")
    agents.flow("job", prompt="/fk", **fields)


def first_verdict(world):
    """Of its first attempt, since a run that is interrupted waits to go on."""
    world.spawn("run", "job", "--wait")
    verdicts = wait_for(
        lambda: [e["verdict"] for e in world.events() if e.get("verdict")], "its end"
    )
    return verdicts[0]


@pytest.mark.parametrize(
    ("step", "reason", "interactive"),
    [
        ({"http": 401}, "auth", False),
        ({"http": 400, "message": "Your credit balance is too low."}, "usage_limit", False),
        ({"http": 404}, "agent_error", False),
        ({"http": 500}, "unreachable", False),
        ({"http": 401}, "auth", True),
        ({"text": "FSMCRON-FAILED: no access"}, "pattern", True),
    ],
)
def test_a_forks_failure_is_the_runs(world, agents, step, reason, interactive):
    forked(agents, bash("ls"), step, interactive=interactive, verify="true")
    assert first_verdict(world)["reason"] == reason


def test_a_fork_that_fails_at_once_has_the_cause(world, agents):
    forked(agents, {"http": 401})
    assert first_verdict(world)["reason"] == "auth"


def test_a_fork_fails_though_no_transcript_is_kept(world, agents):
    world.env["CLAUDE_CODE_SKIP_PROMPT_HISTORY"] = "1"
    forked(agents, bash("ls"), {"http": 500})
    assert first_verdict(world)["reason"] == "unreachable"


def test_a_fork_that_a_hook_stops_has_not_succeeded(world, agents):
    halt = """echo '{"continue": false, "stopReason": "hook-words"}'"""
    agents.claude_settings(hooks=hook("PostToolUse", halt))
    forked(agents, bash("ls"), "Done.")
    assert "hook-words" in first_verdict(world)["detail"]


@both_ways
def test_a_forks_usage_limit_has_its_reset(world, agents, interactive):
    agents.subscribe()
    resets_at = int(time.time()) + 9000
    forked(agents, bash("ls"), usage_limit(resets_at), interactive=interactive)
    assert first_verdict(world)["reason"] == "usage_limit"
    assert world.events("account_moved")[-1]["until"] == resets_at


@both_ways
def test_a_fork_is_held_to_max_turns(world, agents, interactive):
    forked(agents, *[bash("ls")] * 10, interactive=interactive, safety={"max_turns": 3})
    assert first_verdict(world)["reason"] == "max_turns"
    assert len(agents.api.turns) <= 3 + interactive  # in tmux the main conversation is told


@both_ways
@pytest.mark.parametrize("limit", ["max_cost_usd", "daily_budget_usd"])
@pytest.mark.parametrize("kind", ["fork", "ordinary"])
def test_a_subagent_is_halted_at_a_dollar_limit(world, agents, kind, limit, interactive):
    fields = {"interactive": interactive, "safety": {limit: 0.5}}
    if kind == "fork":
        forked(agents, *TEN_STEPS, **fields)
    else:
        call = tool("Agent", description="w", prompt=script(*TEN_STEPS))
        agents.flow("job", prompt=script(call, "Done."), **fields)
    row = first_verdict(world)
    assert "budget" in row["reason"] and 0.5 <= row["report"]["cost_usd"] < 1.3, row


def test_a_fork_that_was_halted_is_given_its_command_again(world, agents):
    forked(agents, *TEN_STEPS[:4], "Forked.", safety={"daily_budget_usd": 0.5})
    world.start()
    world.cli("run", "job")
    world.wait_for_status("job", held_reason="budget")
    agents.flow("job", prompt="/fk", safety={"daily_budget_usd": 50})
    assert world.wait_for_row("job", outcome="succeeded")["answer"] == "Forked."


def test_a_forced_run_holds_a_fork_to_its_own_limits(world, agents):
    forked(agents, *TEN_STEPS, safety={"max_turns": 3})
    assert world.run("job", "--force")["reason"] == "max_turns"
    assert len(agents.api.turns) == 3
