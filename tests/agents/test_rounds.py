"""An agent works again after a failed check or a reply, in the same conversation and tree."""

import json
import shutil

import pytest

from fsmcron.agents.prompt import GO_ON
from tests.agents.live import Live
from tests.sandbox.scene import AGENTS, shell
from tests.support.mock_api import bash, script, tool
from tests.support.terminal import Terminal
from tests.support.world import wait_for

pytestmark = pytest.mark.usefixtures("tmux")
CHECK = "seq -f 'line-%g.' 150; test -e mended"
STANDARD = {"tier": "standard", "rounds": 3}


def last_request(agents):
    return json.dumps(agents.api.turns[-1]["body"])


@pytest.mark.parametrize("agent", AGENTS)
def test_a_failed_check_is_shown_to_the_same_conversation(world, agents, agent):
    mend = 'test -e begun && head -1 "$FSMCRON_FEEDBACK" > mended'
    prompt = script(shell(agent, "touch begun"), "First.", shell(agent, mend), "Second.")
    agents.flow("fix", agent=agent, prompt=prompt, verify=CHECK, safety=STANDARD)
    row = world.run("fix")
    assert (row["outcome"], row["answer"], row["rounds"]) == ("succeeded", "Second.", 2), row
    assert (agents.project / "mended").read_text() == "line-1.\n"
    assert (row["turns"], row["input_tokens"], row["output_tokens"]) == (4, 4000, 200)
    assert row["cost_usd"] == (0.02 if agent == "claude" else None)
    assert agents.api.heard("\nline-51.\nline-52.\n") and not agents.api.heard("line-50.")
    assert not row["warnings"]
    logs = world.cli("logs", "fix").stdout
    assert logs.index("First.") < logs.index("round 2") < logs.index("Second.")


def test_a_later_round_in_tmux_has_the_same_session(world, agents):
    steps = [bash("touch begun"), "First.", bash("touch mended") | {"after": "go"}]
    prompt = script(*steps, "Second.")
    agents.flow("job", prompt=prompt, interactive=True, verify=CHECK, safety=STANDARD)
    waiter = world.spawn("run", "job", "--wait")
    [first] = wait_for(lambda: world.lines("list-sessions"), "the session")
    wait_for(lambda: agents.api.heard("line-150."), "the second round")
    [second] = world.lines("list-sessions")
    assert second["session"] == first["session"]
    person = Terminal(world, *world.command("attach", "job"))
    person.wait_for("line-150.")
    person.tmux("kill-server")
    world.cli("steer", "job", "keep it small")
    agents.api.release("go")
    assert waiter.wait(90) == 0
    [row] = world.history("job")
    assert (row["rounds"], row["turns"], row["cost_usd"]) == (2, 4, 0.02), row
    assert "keep it small" in last_request(agents) and "First." in last_request(agents)
    assert "* Bash(touch begun)" in (logs := world.cli("logs", "job").stdout)
    assert logs.count("First.\n") == logs.count("Second.\n") == 1


@pytest.mark.parametrize(
    ("limit", "reason", "interactive"),
    [({"max_cost_usd": 0.024}, "budget", False), ({"max_turns": 5}, "max_turns", True)],
)
def test_a_limit_bounds_all_rounds_together(world, agents, interactive, limit, reason):
    prompt = script(bash("ls"), bash("ls"), "First.", bash("ls") | {"loop": True})
    safety = {"rounds": 9, "retries": 2} | limit
    agents.flow("fix", prompt=prompt, interactive=interactive, verify="false", safety=safety)
    row = world.run("fix")
    assert (row["reason"], row["rounds"], row["cost_usd"]) == (reason, 2, 0.025), row
    assert row["turns"] == len(agents.api.turns) == 5 and "earlier steps" in row["detail"]


@pytest.mark.parametrize("is_midway", [False, True], ids=["at its start", "midway"])
def test_a_usage_limit_goes_on_at_the_same_round(world, agents, is_midway):
    agents.subscribe()
    work = [{"text": "First."}, *[bash("ls")] * is_midway]
    agents.api.default = [*work, {"http": 429, "resets_in": 6}]
    agents.flow("fix", prompt="the-prompt", verify="test -e ~/mended", safety={"rounds": 2})
    world.start()
    world.cli("run", "fix")
    world.wait_for_status("fix", held_reason="usage_limit")
    agents.api.default = [{"text": "Second.", "loop": True}]
    agents.write("mended", "")
    row = world.wait_for_row("fix", outcome="succeeded")
    assert (row["rounds"], row["answer"], row["turns"]) == (2, "Second.", 2 + is_midway)
    heard = last_request(agents)
    assert heard.count("the-prompt") == 1 and "did not pass" in heard
    assert (GO_ON in heard) == is_midway


def test_a_conversation_that_is_gone_starts_afresh_with_all_it_was_told(world, agents):
    agents.api.default = [{"text": "I see two.\n\n**FSMCRON-ASK: which colour?**"}]
    agents.flow("fix", prompt="the-prompt")
    world.cli("run", "fix", "--wait", status=4)
    assert world.history("fix")[0]["detail"] == "which colour?"
    shutil.rmtree(world.user / ".claude/projects")
    agents.api.default = [{"text": "Painted."}]
    world.cli("reply", "fix", "make it green")
    row = world.wait_for_row("fix", outcome="succeeded")
    assert row["answer"] == "Painted." and "started afresh" in row["warnings"][0]
    for told in ("the-prompt", "which colour?", "make it green"):
        assert last_request(agents).count(told) == 1


def test_a_reply_answers_a_question_in_tmux(world, agents):
    options = [{"label": name, "description": name} for name in ("Red", "Blue")]
    question = {"question": "Colour?", "header": "Colour", "options": options, "multiSelect": False}
    live = Live(agents, script(tool("AskUserQuestion", questions=[question])))
    live.wait_until(activity="waiting", detail="it has asked a question")
    world.cli("reply", "job", "make it green")
    row = live.row()
    assert (row["outcome"], row["answer"], row["warnings"]) == ("succeeded", "Done.", []), row
    assert "make it green" in last_request(agents)


def test_a_reply_does_not_answer_a_permission_dialog(world, agents):
    live = Live(agents, script(bash("touch asked")))
    live.wait_until(activity="waiting")
    assert "no question open" in world.cli("reply", "job", "1", status=1).stderr
    assert not (agents.project / "asked").exists()
    world.cli("kill", "job")
    assert live.row()["outcome"] == "killed"


def test_an_agent_cannot_answer_for_a_person(world, agents):
    world.flow("other", command="echo 'FSMCRON-ASK: may I?'")
    world.cli("run", "other", "--wait", status=4)
    calls = "; ".join(
        f"fsmcron {call} 2>&1 | tee -a said"
        for call in ("approve r1", "reject r1", "reply r1 yes", "diff r1")
    )
    for tier in ("standard", "elevated"):
        agents.flow("a", prompt=script(bash(calls), "Done."), safety={"tier": tier})
        world.run("a")
    said = (agents.project / "said").read_text().splitlines()
    assert len(said) == 8 and all("cannot" in line for line in said), said
    assert world.history("other")[0]["reason"] == "question"
