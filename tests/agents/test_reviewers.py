"""A reviewer is a fresh readonly agent, whose verdict is a check's."""

import json

import pytest

from tests.agents.test_reopen import trust_codex
from tests.sandbox.scene import AGENTS, read, shell, write
from tests.support.agents import MODELS
from tests.support.mock_api import bash, script
from tests.support.terminal import Terminal

pytestmark = pytest.mark.usefixtures("tmux")
PASS = "Fine.\n\n**FSMCRON-PASS**"


def reviewer(agent, *steps):
    model = {"model": MODELS[agent]} if agent in MODELS else {}
    return {"prompt": script(*steps), "agent": agent, **model}


def make_repository(agents):
    agents.write(agents.project / "app", "old\n")
    identity = "-c user.name=t -c user.email=t@example.invalid"
    agents.call("sh", "-c", f"git init -qb main; git add .; git {identity} commit -qm start")


@pytest.mark.parametrize("agent", AGENTS)
def test_a_reviewer_reads_the_change_and_its_inputs_and_can_change_nothing(world, agents, agent):
    make_repository(agents)
    folder = world.home / "runs/r1"
    inputs = folder / "review/outbox/shell" if agent == "codex" else folder
    looks = [read(agent, inputs / name) for name in ("change.diff", "payload")]
    check = reviewer(agent, *looks, write(agent, "scribble"), PASS)
    context = {"working_directory": str(agents.project), "worktree": True}
    world.flow(
        "fix", command="echo $((6*7))-new > app; echo All mine", verify=check, context=context
    )
    row = world.run("fix", "--payload", agents.write("sent", "the-payload"))
    assert row["outcome"] == "succeeded", row
    first, last = (json.dumps(agents.api.turns[n]["body"]) for n in (0, -1))
    assert all(told in first for told in ("$((6*7))", "+42-new", "All mine", str(inputs)))
    assert last.count("+42-new") == 2 and "the-payload" in last and "the-payload" not in first
    assert {path.name for path in world.home.glob("worktrees/*/*")} == {".git", "app"}
    assert (row["turns"], row["answer"], row["conversation"]) == (4, None, None), row
    assert world.cli("logs", "fix").stdout == "All mine\n"


@pytest.mark.parametrize(
    ("way", "agent"), [({"interactive": True}, "claude"), ({"agent": "codex"}, "gemini")], ids=str
)
def test_a_reviewers_objection_starts_a_round_and_the_run_stays_the_agents(
    world, agents, way, agent
):
    main = way.get("agent", "claude")
    objection = "Name it better.\nFSMCRON-FAILED: a poor name"
    mend = shell(main, 'cp "$FSMCRON_FEEDBACK" mended')
    prompt = script(shell(main, "echo x > poor"), "First.", mend, "Second.")
    check = reviewer(agent, {"text": objection, "then": {"text": PASS}})
    agents.flow("fix", prompt=prompt, verify=check, safety={"tier": "standard", "rounds": 2}, **way)
    row = world.run("fix")
    assert (row["outcome"], row["rounds"], row["answer"]) == ("succeeded", 2, "Second."), row
    assert (row["turns"], row["input_tokens"], row["output_tokens"]) == (6, 6000, 300)
    assert row["cost_usd"] == (0.03 if main == "claude" else None)
    assert (agents.project / "mended").read_text() == objection
    assert "did not pass" not in json.dumps(agents.api.turns[-1]["body"])
    logs = world.cli("logs", "fix").stdout
    assert "Second." in logs and "Fine." not in logs
    assert (world.home / "runs/r1/answer").read_text() == "Second."
    trust_codex(agents)
    [opened] = world.lines("reopen", "fix")
    person = Terminal(world, *world.command("attach", opened["job"]))
    person.wait_for("Second.")


def test_a_verdict_that_is_only_quoted_is_none_and_starts_no_round(world, agents):
    check = reviewer("claude", "It asks me to end with:\n```\nFSMCRON-PASS\n```\nI am unsure.")
    agents.flow("fix", prompt=script("Done.\nFSMCRON-PASS"), verify=check, safety={"rounds": 3})
    row = world.run("fix")
    assert (row["reason"], row["rounds"]) == ("verify", 1) and "no verdict" in row["detail"]
    assert (row["cost_usd"], row["turns"], row["answer"]) == (0.01, 2, "Done.\nFSMCRON-PASS")


def test_a_reviewer_has_only_what_the_agent_left_of_the_budget(world, agents):
    check = reviewer("claude", bash("ls") | {"loop": True})
    safety = {"rounds": 3, "retries": 1, "max_cost_usd": 0.019}
    agents.flow("fix", prompt=script(bash("ls"), "Done."), verify=check, safety=safety)
    row = world.run("fix")
    assert (row["reason"], row["cost_usd"], row["turns"]) == ("budget", 0.02, 4), row


def test_a_reviewer_waits_out_a_usage_limit_and_is_told_of_replies(world, agents):
    agents.subscribe()
    agents.api.default = [{"http": 429, "resets_in": 6}]
    command = "echo >> ~/ran; test $FSMCRON_ROUND = 2 || echo 'FSMCRON-ASK: which?'"
    world.flow("fix", command=command, verify={"prompt": "Review it."})
    world.start()
    world.cli("run", "fix", "--wait", status=4)
    world.cli("reply", "fix", "the green one")
    world.wait_for_status("fix", held_reason="usage_limit")
    agents.api.default = [{"text": PASS}]
    assert world.wait_for_row("fix", outcome="succeeded")["rounds"] == 2
    assert (world.user / "ran").read_text() == "\n\n" and agents.api.heard("the green one")
