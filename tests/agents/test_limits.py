"""A real agent meets its subscription's limit: who is held, who is told, and how work goes on."""

import time

import pytest

from tests.support.mock_api import bash, script, usage_limit
from tests.support.world import wait_for


def alerts(world, kind):
    raised = (event["alert"] for event in world.events("alert_raised"))
    return [alert for alert in raised if alert["kind"] == kind]


def test_one_models_limit_holds_only_its_flows_and_is_told_once(world, agents):
    agents.subscribe()
    limit = usage_limit(time.time() + 3 * 86400, "seven_day_opus")
    for id, prompt in (("first", script(limit)), ("second", "hi")):
        agents.flow(id, prompt=prompt, context={"model": "opus"})
    agents.flow("other", prompt="hi", context={"model": "sonnet"})
    world.start()
    for id in ("first", "second"):
        world.cli("run", id, "--queue")
        world.wait_for_status(id, held_reason="usage_limit")
    assert world.run("other")["outcome"] == "succeeded"
    [alert] = alerts(world, "held")
    assert "context.model" in alert["text"]
    checked = world.cli("status", "--check", status=1)
    assert "second is held for usage_limit" in checked.stdout + checked.stderr
    assert "second is held for usage_limit" in world.cli("doctor", status=1).stdout


@pytest.mark.parametrize(
    ("said", "part"),
    [
        ("This would exceed the rate limit of 30,000 tokens a minute for claude-opus-4-1", "opus"),
        ("Extra usage is required for long context requests.", "[1m]"),
        ("Slow down.", ""),
    ],
)
def test_a_limit_covers_the_models_that_its_words_name(world, agents, said, part):
    agents.subscribe()
    agents.flow("job", prompt=script({"http": 429, "message": said}))
    assert world.run("job")["reason"] == "usage_limit"
    assert world.events("account_moved")[-1].get("part", "") == part


@pytest.mark.parametrize("way", [{}, {"interactive": True}, {"agent": "codex"}], ids=str)
def test_no_access_to_one_model_holds_nothing(world, agents, tmux, way):
    said = "You don't have access to the model with the specified model ID."
    agents.flow("job", prompt=script({"http": 403, "message": said}), **way)
    assert world.run("job")["reason"] == "agent_error"
    assert not world.events("account_moved")


@pytest.mark.parametrize("interactive", [False, True], ids=["headless", "tmux"])
def test_a_run_that_a_limit_interrupts_goes_on_in_its_conversation(
    world, agents, tmux, interactive
):
    agents.subscribe()
    limit = usage_limit(time.time() + 1800) | {"times": 1}
    prompt = script(bash("echo once >> work"), limit)
    flow = {"prompt": prompt, "interactive": interactive, "safety": {"tier": "standard"}}
    agents.flow("job", **flow)
    world.start()
    world.cli("run", "job")
    wait_for(lambda: any(e["reason"] == "usage_limit" for e in world.events("held")), "the hold")
    another_login = {"CLAUDE_CODE_OAUTH_TOKEN": "sk-ant-oat01-made-up-111111111111"}
    agents.flow("job", **flow, context={"env": another_login})  # in place of the half hour's wait
    row = world.wait_for_row("job", outcome="succeeded")
    assert (row["attempts"], (agents.project / "work").read_text()) == (2, "once\n")
    assert agents.api.heard("Go on where you left off")
    assert not alerts(world, "failure")
