"""What real runs are charged, which keys they get, and how `cost` reports it."""

import json

import pytest

from fsmcron.agents.task import task_in
from fsmcron.keeper import journal
from tests.support.mock_api import bash, script
from tests.support.world import wait_for

SLOW = script(bash("ls"), {"after": "never"})


@pytest.mark.parametrize(
    ("agent", "key"),
    [("claude", "ANTHROPIC_API_KEY"), ("codex", "OPENAI_API_KEY"), ("gemini", "GEMINI_API_KEY")],
)
def test_a_key_is_not_inherited_and_the_failure_has_the_line_to_add(world, agents, agent, key):
    world.config()
    agents.flow("ask", agent=agent, prompt="hi")
    row = world.run("ask")
    assert row["reason"] == "auth" and f'"pass_env": ["{key}"]' in row["detail"]
    assert not agents.api.requests
    agents.flow("ask", agent=agent, prompt="hi", context={"pass_env": [key]})
    assert world.run("ask", "--force")["outcome"] == "succeeded"


def test_a_subscription_login_is_used_though_a_key_is_set(world, agents):
    world.config()
    world.env["CLAUDE_CODE_OAUTH_TOKEN"] = "sk-ant-oat01-made-up"
    agents.flow("ask", prompt="hi")
    assert world.run("ask")["outcome"] == "succeeded"
    sent = json.dumps(agents.api.turns[0]["headers"])
    assert "sk-ant-oat01-made-up" in sent and world.env["ANTHROPIC_API_KEY"] not in sent


def test_a_killed_run_is_charged_and_spends_the_budget(world, agents):
    agents.flow("slow", prompt=SLOW, safety={"daily_budget_usd": 0.004})
    world.spawn("run", "slow", "--wait", "--force")
    wait_for(lambda: len(agents.api.turns) == 2, "the second call")
    world.cli("kill", "slow")
    assert world.wait_for_row("slow", outcome="killed")["cost_usd"] == 0.005
    assert world.run("slow")["reason"] == "budget"


def test_a_run_that_is_lost_has_still_been_charged(world, agents):
    agents.flow("slow", prompt=SLOW)
    world.spawn("run", "slow", "--wait", "--json")
    path = str(world.home / "live/r1.1")
    wait_for(lambda: journal.read_at(path).get("report", {}).get("cost_usd"), "a cost so far")
    world.close()
    world.start()
    assert world.wait_for_row("slow", outcome="lost")["cost_usd"] == 0.005


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])
def test_resume_carries_the_conversation_and_charges_each_run_its_own(world, agents, agent):
    agents.flow("diary", agent=agent, prompt=script("An entry."), context={"resume": True})
    first, second = world.run("diary"), world.run("diary")
    assert first["conversation"] == second["conversation"]
    assert json.dumps(agents.api.turns[-1]["body"]).count("An entry.") >= 3
    for name in ("cost_usd", "input_tokens", "turns"):
        assert first[name] == second[name]

    for path in list(world.user.glob(".*/**/*.jsonl")):
        path.unlink()
    third = world.run("diary")
    assert third["outcome"] == "succeeded" and third["conversation"] != first["conversation"]
    assert "started afresh" in third["warnings"][0]


def test_cost_reports_by_flow_and_day_and_names_what_dollars_cannot_cover(world, agents):
    assert "No agent has run" in world.cli("cost").stdout
    agents.flow("fine", prompt="hi", safety={"daily_budget_usd": 2})
    agents.flow("fails", prompt=script("FSMCRON-FAILED: no"))
    agents.flow("tokens", agent="codex", prompt="hi")
    world.flow("plain", command="true")
    runs = [world.run(id) for id in ("fine", "fine", "fails", "tokens", "plain")]
    rows = world.lines("cost")
    assert [(r["flow"], r["runs"], r["cost_usd"], r["tokens_only"]) for r in rows] == [
        ("fails", 1, 0.005, False),
        ("fine", 2, 0.01, False),
        ("tokens", 1, None, True),
    ]
    assert (rows[2]["day"], rows[2]["input_tokens"]) == (runs[3]["ended"][:10], 1000)
    assert len(world.lines("cost", "fine")) == 1
    shown = world.cli("cost").stdout
    assert "report only tokens: tokens (codex)" in shown and "$2.00" in shown


def costly(step):
    """A reply of about a dollar."""
    return step | {"usage": [250_000, 0]}


@pytest.mark.parametrize(("interactive", "tier"), [(False, "elevated"), (True, "standard")])
def test_a_daily_budget_halts_a_live_run_which_goes_on_once_it_may(
    world, agents, tmux, interactive, tier
):
    prompt = script(*[costly(bash("echo >> work"))] * 9)
    flow = {"prompt": prompt, "interactive": interactive, "context": {"model": "opus"}}
    agents.flow("job", **flow, safety={"tier": tier, "daily_budget_usd": 1.5})
    world.start()
    world.cli("run", "job")
    held = world.wait_for_status("job", held_reason="budget", failure_count=0)
    assert (agents.project / "work").read_text() == "\n" * 2 and held["spent_usd_24h"] < 3
    agents.flow("job", **flow, safety={"tier": tier, "daily_budget_usd": 50})
    assert world.wait_for_row("job", outcome="succeeded")["attempts"] == 2
    assert agents.api.heard("Go on where you left off")
    assert [event["alert"]["kind"] for event in world.events("alert_raised")] == [
        "budget",
        "rights",
    ]


def test_a_final_answer_stands_though_it_crosses_the_budget(world, agents):
    prompt = script(bash("ls"), costly({"text": "All there."}))
    agents.flow("job", prompt=prompt, safety={"daily_budget_usd": 0.5})
    assert world.run("job")["answer"] == "All there."
    assert world.run("job")["reason"] == "budget"


def test_live_runs_share_the_overall_budget_with_no_daemon(world, agents):
    world.config(pass_env=["ANTHROPIC_API_KEY"], daily_budget_usd=1.5)
    agents.flow("first", prompt=script(costly(bash("ls")), {"after": "never"}))
    agents.flow("second", prompt=script(*[costly(bash("ls"))] * 9))
    world.spawn("run", "first", "--wait")
    wait_for(lambda: len(agents.api.turns) == 2, "the first run to have spent a dollar")
    world.spawn("run", "second", "--wait")
    world.wait_for_status("second", held_reason="budget")
    assert len(agents.api.turns) == 3


def test_agents_that_report_no_cost_have_a_limit_on_turns(world, agents):
    for agent in ("claude", "codex"):
        agents.flow(agent, agent=agent, prompt="hi")
        world.run(agent)
    tasks = (task_in(str(world.home / "runs" / run)) for run in ("r1", "r2"))
    assert [task.flow.safety.max_turns for task in tasks] == [None, 200]
