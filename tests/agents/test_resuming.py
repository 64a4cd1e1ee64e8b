"""Limits on one model, going on after a limit, and conversations that cannot be resumed."""

import json
import time

import pytest

from fsmcron.agents.prompt import GO_ON
from tests.agents.adapter import Adapter
from tests.support.mock_api import bash, script, tool, usage_limit

DAILY = {
    "@type": "type.googleapis.com/google.rpc.QuotaFailure",
    "violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}],
}
LIMITS = {
    "claude": usage_limit(time.time() + 86400, "seven_day_opus"),
    "codex": {
        "http": 429,
        "type": "usage_limit_reached",
        "headers": {"x-codex-active-limit": "codex_big", "x-codex-big-limit-name": "mock-model"},
    },
    "gemini": {"http": 429, "extra": {"details": [DAILY]}},
}
WORK = {
    "claude": bash("ls"),
    "codex": tool("exec_command", cmd="ls"),
    "gemini": tool("list_directory", dir_path="."),
}
GONE = "00000000-0000-4000-8000-000000000000"


def last_request(agents):
    return json.dumps(agents.api.turns[-1]["body"])


@pytest.mark.parametrize(
    ("agent", "model"), [("claude", "opus"), ("codex", "mock-model"), ("gemini", "gemini-2.5-pro")]
)
def test_a_run_that_one_models_limit_interrupts_goes_on_where_it_was(agents, agent, model):
    agents.subscribe()
    agents.api.default = [WORK[agent], LIMITS[agent]]
    first = Adapter(agents, "the-prompt", agent).report()
    assert (first["cause"], first["limited_model"]) == ("usage_limit", model)
    agents.api.default = [{"text": "Finished.", "loop": True}]
    fields = {"resume": first["conversation"], "was_interrupted": True}
    second = Adapter(agents, "the-prompt", agent, **fields).report()
    assert (second["answer"], second.get("warnings")) == ("Finished.", None)
    heard = last_request(agents)
    assert heard.count("the-prompt") == heard.count(GO_ON) == 1
    assert any(sign in heard for sign in ("tool_result", "call_output", "functionResponse"))


def test_a_limit_on_every_model_names_none(agents):
    agents.subscribe()
    report = Adapter(agents, script(usage_limit(time.time() + 86400, "seven_day"))).report()
    assert (report["cause"], report.get("limited_model")) == ("usage_limit", None)


def test_a_run_in_tmux_goes_on_where_it_was(world, agents, tmux):
    agents.subscribe()
    agents.api.default = [WORK["claude"], LIMITS["claude"]]
    first = Adapter(agents, "the-prompt", in_tmux=True).report()
    assert (first["cause"], first["limited_model"]) == ("usage_limit", "opus")
    agents.api.default = [{"text": "Finished.", "loop": True}]
    fields = {"resume": first["conversation"], "was_interrupted": True}
    assert Adapter(agents, "the-prompt", in_tmux=True, **fields).report()["answer"] == "Finished."
    heard = last_request(agents)
    assert heard.count("the-prompt") == heard.count(GO_ON) == 1 and "tool_result" in heard


@pytest.mark.parametrize(
    ("agent", "in_tmux"), [*((name, False) for name in WORK), ("claude", True)]
)
def test_an_interrupted_conversation_that_is_gone_gets_the_real_prompt(
    agents, tmux, agent, in_tmux
):
    fields = {"resume": GONE, "was_interrupted": True, "in_tmux": in_tmux}
    report = Adapter(agents, script("Afresh."), agent, **fields).report()
    assert report["answer"] == "Afresh." and "started afresh" in report["warnings"][0]
    assert not agents.api.heard(GO_ON)


@pytest.mark.parametrize(
    "way", [{}, {"interactive": True}, {"agent": "codex"}, {"agent": "gemini"}], ids=str
)
def test_a_conversation_that_the_api_rejects_is_left_for_a_fresh_one(world, agents, tmux, way):
    agents.flow("ask", prompt="hi", context={"resume": True}, **way)
    agents.api.default = [{"text": "poison"}]
    first = world.run("ask")
    agents.api.default, agents.api.rejected = [{"text": "Fresh."}], "poison"
    row = world.run("ask")
    assert (row["outcome"], row["answer"]) == ("succeeded", "Fresh."), row
    assert "started afresh" in row["warnings"][0] and row["conversation"] != first["conversation"]


def test_a_conversation_is_kept_if_a_fresh_one_is_rejected_too(world, agents):
    agents.flow("ask", prompt="the-prompt", context={"resume": True})
    first = world.run("ask")
    agents.api.rejected = "the-prompt"
    assert world.run("ask")["reason"] == "agent_error"
    agents.api.rejected = None
    assert world.run("ask")["conversation"] == first["conversation"]
