"""The reserve and fallbacks, with the real agents."""

import json
import time

import pytest

from fsmcron.agents.prompt import GO_ON
from tests.support.mock_api import bash, quota, script, tool, usage_limit

WAYS = pytest.mark.parametrize("way", [{}, {"interactive": True}, {"agent": "codex"}], ids=str)
CODEX = [{"agent": "codex", "model": "mock-model"}]


@WAYS
def test_a_final_answer_stands_and_its_reading_holds_the_next_run(world, agents, tmux, way):
    agents.subscribe()
    resets_at = int(time.time()) + 7200
    agents.api.default = [{"text": "Done."} | quota(42, resets_at, weekly_percent=85)]
    agents.flow("ask", prompt="hi", safety={"quota_percent": 80}, **way)
    world.start()
    assert world.run("ask")["outcome"] == "succeeded"
    rows = json.loads(world.cli("status", "--json").stdout)["quota"]
    assert [(it["window_minutes"], it["used_percent"]) for it in rows] == [(300, 42), (10080, 85)]
    for command in ("status", "cost"):
        words = " ".join(world.cli(command).stdout.split())
        assert "five-hour use is 42%" in words and "as read" in words
    world.cli("run", "ask")
    world.wait_for_status("ask", held_reason="quota")
    assert world.events("held")[-1]["until"] == resets_at + 86400
    assert len(agents.api.turns) == 1
    world.cli("status", "--check")


@WAYS
def test_a_run_that_reaches_the_reserve_waits_and_then_goes_on(world, agents, tmux, way):
    agents.subscribe()
    work = tool("exec_command", cmd="sleep 0.2") if way.get("agent") else bash("ls")
    agents.api.default = [work | quota(90, time.time() + 7200) | {"loop": True}]
    agents.flow("ask", prompt="the-prompt", safety={"quota_percent": 80}, **way)
    world.start()
    world.cli("run", "ask")
    world.wait_for_status("ask", held_reason="quota", failure_count=0)
    agents.api.default = [{"text": "Finished.", "loop": True}]
    agents.flow("ask", prompt="the-prompt", safety={"quota_percent": 95}, **way)
    world.wait_for_status("ask", last_result="succeeded")
    heard = json.dumps(agents.api.turns[-1]["body"])
    assert heard.count("the-prompt") == heard.count(GO_ON) == 1


def test_a_fallback_takes_a_run_that_is_turned_away_and_keeps_its_tier(world, agents):
    agents.subscribe()
    limit, target = usage_limit(time.time() + 7200), agents.project / "written"
    attempt = [tool("exec_command", cmd=f"touch {target}"), {"text": "I could not."}]

    def model(messages):
        is_claude = agents.api.requests[-1]["path"].endswith("/messages")
        return limit if is_claude else attempt["function_call_output" in json.dumps(messages)]

    agents.api.model = model
    agents.flow("ask", prompt="hi", fallback=CODEX, context={"resume": True})
    row = world.run("ask")
    assert (row["agent"], row["fallback"], row["answer"]) == ("codex", True, "I could not.")
    assert not target.exists()
    assert (row["fallback_reason"], row["cost_usd"]) == ("usage_limit", None)
    assert "fallback codex" in world.cli("why", "ask").stdout
    assert "claude is limited until" in world.cli("status").stdout
    first, _, second = world.cli("logs", "ask").stdout.partition("the agent is codex")
    assert "limit" in first and "I could not." in second
    asked = len(agents.api.requests)
    assert world.run("ask")["attempts"] == 1
    assert all(it["path"].endswith("/responses") for it in agents.api.requests[asked:])


def test_doctor_checks_each_fallback_and_passes_the_folder_of_an_agent_with_none(world, agents):
    world.flow("ask", prompt="hi", fallback=CODEX)
    world.run("ask")
    said = " ".join(world.cli("doctor", status=None).stdout.split())
    assert "codex takes the tier" in said and "cannot be written" not in said


def test_another_model_of_the_same_agent_takes_over_from_one_that_is_limited(world, agents):
    agents.subscribe()
    limit = usage_limit(time.time() + 86400, "seven_day_opus")
    agents.api.model = lambda _: (
        limit if "opus" in agents.api.requests[-1]["body"]["model"] else {"text": "OK"}
    )
    agents.flow("ask", prompt=script("OK"), context={"model": "opus"}, fallback={"model": "sonnet"})
    row = world.run("ask")
    assert (row["outcome"], row["agent"], row["fallback"]) == ("succeeded", "claude", True)
    assert "sonnet" in row["model"]
