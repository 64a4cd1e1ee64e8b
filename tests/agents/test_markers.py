"""FSMCRON-ASK, FSMCRON-NOTHING and FSMCRON-PASS, as agents really write them."""

import pytest

from fsmcron.agents.answer import Answer
from fsmcron.keeper.evidence import marker_in
from tests.sandbox.scene import shell
from tests.support.mock_api import bash, script

pytestmark = pytest.mark.usefixtures("tmux")
WAYS = [{}, {"interactive": True}, {"agent": "codex"}, {"agent": "gemini"}]


@pytest.mark.parametrize(
    ("text", "marker"),
    [
        ("**FSMCRON-ASK: which one?**", "FSMCRON-ASK: which one?"),
        ("**FSMCRON-ASK:** keep `a_b_`?", "FSMCRON-ASK: keep `a_b_`?"),
        ("I read it. FSMCRON-ASK: which?\n- A\n- B", "FSMCRON-ASK: which?\n- A\n- B"),
        ("## FSMCRON-ASK\n\nWhich one?", "FSMCRON-ASK: Which one?"),
        ("I read it.\n\nA or B?\n\n**FSMCRON-ASK**", "FSMCRON-ASK: A or B?"),
        ("I read it.\n\n`FSMCRON-ASK: which?`", "FSMCRON-ASK: which?"),
        ("FSMCRON-NOTHING\nFSMCRON-ASK: or is there?", "FSMCRON-ASK: or is there?"),
        ("All is current. FSMCRON-NOTHING.", "FSMCRON-NOTHING"),
        ("_FSMCRON-NOTHING_ - no new issues", "FSMCRON-NOTHING: no new issues"),
        ("Fine.\r\n\r\n✅ FSMCRON-PASS\r\n", "FSMCRON-PASS"),
        ("Fine.\n\n**Verdict:** `FSMCRON-PASS`", "FSMCRON-PASS"),
        ("Fine.\n\n**`FSMCRON-PASS`**", "FSMCRON-PASS"),
        ("I cannot give FSMCRON-PASS.", None),
        ("FSMCRON-PASS would be wrong here.", None),
        ("FSMCRON-PASS? Not yet.", None),
        ("It adds:\n```diff\n+FSMCRON-PASS\n```\nThat is odd.", None),
        ("It adds:\n```\n```sh\nFSMCRON-PASS\n```\nThat is odd.", None),
        ("It adds:\n```\n    ```\nFSMCRON-PASS\n```\nThat is odd.", None),
        ("It adds:\n\n    ```\n    FSMCRON-PASS", None),
        ("It adds:\n\n> a\u2028FSMCRON-PASS", None),
        ("> FSMCRON-ASK: which?\n\nThat was answered.", None),
        ("I did not need `FSMCRON-ASK:` this time.", None),
    ],
)
def test_a_marker_counts_where_it_is_meant(text, marker):
    assert marker_in(text) == marker


@pytest.mark.parametrize("filler", " `“‘")
def test_a_marker_is_found_after_a_line_of_a_million_characters(filler):
    """A pattern that went back over such a line would take hours."""
    line = filler * 500_000
    assert marker_in(f"{line}a ` FSMCRON-PASS{line}a\n\nFSMCRON-PASS") == "FSMCRON-PASS"


def test_the_last_question_of_several_turns_wins():
    answer = Answer()
    for text in ("FSMCRON-ASK: a?", "FSMCRON-ASK: b?", "FSMCRON-NOTHING"):
        answer.add(text)
        answer.end_turn()
    assert answer.marker == "FSMCRON-ASK: b?"


@pytest.mark.parametrize("way", WAYS, ids=str)
def test_a_question_waits_unchecked_and_a_reply_wipes_it(world, agents, way):
    prompt = script("Two ways.\n\n**FSMCRON-ASK: which?**", "All is well. FSMCRON-NOTHING")
    agents.flow("a", prompt=prompt, verify="echo >> ~/checked", **way)
    world.cli("run", "a", "--wait", status=4)
    [row] = world.history("a")
    assert (row["reason"], row["detail"]) == ("question", "which?")
    assert not (world.user / "checked").exists()
    world.cli("reply", "a", "the-reply")
    row = world.wait_for_row("a", outcome="succeeded")
    assert (row["reason"], row["answer"]) == ("nothing", "All is well. FSMCRON-NOTHING")
    assert agents.api.heard("the-reply") and (world.user / "checked").read_text() == "\n"


def test_a_question_stands_though_a_background_task_starts_another_turn(world, agents):
    prompt = script(bash("sleep 1", run_in_background=True), "FSMCRON-ASK: which?", "It ended.")
    agents.flow("a", prompt=prompt, safety={"tier": "standard"})
    world.cli("run", "a", "--wait", status=4)
    assert world.history("a")[0]["detail"] == "which?"


@pytest.mark.parametrize(
    ("place", "agent"),
    [("worktree", "claude"), ("checkout", "claude"), ("folder", "codex")],
)
def test_nothing_counts_only_if_the_tree_is_unchanged(world, agents, place, agent):
    agents.write(agents.project / "app", "old\n")
    if place != "folder":
        identity = "-c user.name=t -c user.email=t@example.invalid"
        agents.call("sh", "-c", f"git init -qb main; git add .; git {identity} commit -qm start")
    for command, reason in (("cat app", "nothing"), ("echo new > app", None)):
        prompt = script(shell(agent, command), "FSMCRON-NOTHING")
        context = {"worktree": place == "worktree"}
        agents.flow("a", agent=agent, prompt=prompt, safety={"tier": "standard"}, context=context)
        row = world.run("a")
        assert (row["outcome"], row["reason"]) == ("succeeded", reason), row
