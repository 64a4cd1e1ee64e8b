import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it is about bubblewrap")
BLOCKED = "echo 'bwrap: No permissions to create a new namespace' >&2; exit 1"


def about_sandbox(world):
    rows = world.lines("doctor", status=None)
    return [row for row in rows if row["check"] == "sandbox" or "sandbox" in row["detail"]]


def test_a_sandbox_that_cannot_start_is_told_once_and_is_a_problem_only_if_needed(world, agents):
    agents.flow("look", prompt="Look")
    assert [row["status"] for row in about_sandbox(world)] == ["ok"]
    world.script("bwrap", BLOCKED)
    [note] = about_sandbox(world)
    assert note["status"] == "note" and note["remedy"]
    agents.flow("fix", prompt="Fix", safety={"tier": "standard"})
    agents.flow("read", prompt="Read", agent="gemini")
    [problem] = about_sandbox(world)
    assert (problem["status"], problem["remedy"]) == ("problem", note["remedy"])
    assert "No permissions" in problem["detail"] and "so fix, read cannot run" in problem["detail"]
