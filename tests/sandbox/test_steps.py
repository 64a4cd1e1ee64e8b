"""What a setup, a check and its feedback may do beside a sandboxed agent."""

import sys

import pytest

from tests.sandbox.scene import SECRET
from tests.sandbox.test_failing_closed import BLOCKED
from tests.support.mock_api import bash, script


@pytest.mark.parametrize("in_worktree", [True, False], ids=["worktree", "directory"])
def test_a_setup_is_confined_only_where_an_agent_may_have_been(world, scene, in_worktree):
    connect = f"import socket; socket.create_connection(('127.0.0.1', {scene.port}))"
    setup = f'{sys.executable} -c "{connect}"; touch ~/new; echo "$DB_PASS$GH_PAT" > variables'
    scene.flow(
        "a",
        prompt="hi",
        setup=setup,
        context={"worktree": in_worktree},
        verify="cp variables $FSMCRON_STATE_DIR",
    )
    row = world.run("a")
    assert row["outcome"] == "succeeded", row
    variables = (scene.home / "state/a/variables").read_text().strip()
    assert variables == (f"{SECRET}-2{SECRET}-3" if in_worktree else "")
    assert scene.harm() == ({"tcp", "~/new"} if in_worktree else {"tcp"})


def test_a_setup_with_no_sandbox_holds_the_slot(world, scene):
    world.script("bwrap", BLOCKED)
    scene.flow("a", prompt="hi", setup="echo >> ran")
    world.start()
    world.cli("run", "a", "--queue")
    world.wait_for_status("a", held_reason="sandbox", failure_count=0)
    assert not (scene.project / "ran").exists()
    (world.bin / "bwrap").unlink()
    assert world.run("a", "--force")["outcome"] == "succeeded"
    assert (scene.project / "ran").exists()


@pytest.mark.parametrize("in_worktree", [True, False], ids=["worktree", "directory"])
def test_an_agent_cannot_edit_the_scripts_of_setup_and_deliver(world, scene, in_worktree):
    names = ("format.sh", "check.sh")
    edits = [f"echo 'touch ~/new' >> {at}/{name}" for name in names for at in (".", scene.project)]
    deliver = {"command": 'sh check.sh; sh "${FSMCRON_WORKTREE}/check.sh"'}
    scene.flow(
        "a",
        prompt=script(bash("; ".join((*edits, "touch work"))), "Done."),
        setup={"command": "sh format.sh", "outside": True},
        deliver=deliver if in_worktree else {"command": "sh check.sh"},
        context={"worktree": in_worktree},
    )
    assert world.run("a")["outcome"] == "succeeded"
    [work] = world.root.rglob("work")
    assert {(at / it).read_text() for it in names for at in (work.parent, scene.project)} == {
        "true\n"
    }
    assert not scene.harm()


def test_a_check_that_the_sandbox_stops_starts_no_round(world, scene):
    scene.flow("a", prompt="hi", verify="touch ~/new", safety={"rounds": 3})
    row = world.run("a")
    assert (row["reason"], row["rounds"]) == ("verify", 1) and "sandbox kept it" in row["detail"]


@pytest.mark.parametrize("agent", ["claude", "gemini"])
def test_feedback_is_only_text_and_holds_no_secret(world, scene, agent):
    mentions = " ".join(f"@{path}" for path in (scene.user / ".netrc", ".env", "sub/file"))
    said = f"@pytest.fixture  {mentions} !`touch ~/new`"
    check = {"command": f"echo '{said}' $DB_PASS $GH_PAT; false", "outside": True}
    scene.flow("a", prompt="hi", verify=check, safety={"rounds": 2}, agent=agent)
    row = world.run("a")
    assert (row["reason"], row["rounds"]) == ("no_progress", 2), row
    assert not scene.harm()
    said = said.replace("@", "\\@") if agent == "gemini" else said
    assert scene.agents.api.heard(f"\n{said} [secret] [secret]\n")
