"""The build fixer, with real git and tmux, a stand-in `gh` and the real Claude Code."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.mock_api import bash, tool
from tests.support.world import ROOT

OPEN = "gh pr create --head fix-build/r1 --base main --title Fix --body Why"
PUSH = "git push origin HEAD:refs/heads/fix-build/r1"


def ci_run(conclusion, workflow="CI"):
    return {
        "workflowName": workflow,
        "conclusion": conclusion,
        "databaseId": 7,
        "headSha": "",
        "url": "",
    }


def fix(*checks, branch="fix-build/r0"):
    return {"url": "", "headRefName": branch, "headRefOid": "", "statusCheckRollup": list(checks)}


@pytest.fixture
def github(world):
    """Call it to set what GitHub knows. Main starts red."""

    def github(**state):
        red = {"origin": str(world.root / "origin"), "runs": [ci_run("failure")], "open": []}
        (world.root / "github").write_text(json.dumps(red | state))

    program = Path(__file__).with_name("fake_gh.py")
    world.script("gh", f'exec {sys.executable} -S {program} {world.root}/github "$@"')
    github()
    return github


@pytest.fixture
def main_test(world, agents, github, tmux):
    """Make the repository. Call it for test.sh as the main branch has it."""
    app, origin = world.user / "code/app", world.root / "origin"
    agents.write(".gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n")
    agents.write("code/app/test.sh", "exit 1\n")
    setup = f"""set -e; git init -q --bare -b main {origin}; cd {app}; git init -q -b main
        git add .; git commit -qm Break; git remote add origin {origin}; git push -q origin main"""
    assert agents.call("sh", "-c", setup).returncode == 0
    agents.claude_state(projects={str(app): {"hasTrustDialogAccepted": True}})
    (commands := world.user / ".claude/commands").mkdir()
    (commands / "fix-build.md").symlink_to(world.user / "flows/build-fixer/fix-build.md")
    return lambda: agents.call("git", "-C", origin, "show", "main:test.sh").stdout


@pytest.mark.parametrize(("merge", "main_after"), [("no", "exit 1\n"), ("yes", "exit 0\n")])
def test_a_red_main_gets_a_passing_pull_request(
    world, agents, install, main_test, merge, main_after
):
    install("build-fixer", MERGE_FIXES=merge)
    notes = world.home / "state/build-fixer/known-fixes.md"
    agents.api.default = [
        tool("Read", file_path=f"{world.home}/runs/r1/gate-output"),
        tool("Read", file_path=str(notes)),
        bash("gh run view 7 --log-failed"),
        bash("echo 'exit 0' > test.sh && git commit -qam Fix"),
        bash(PUSH),
        bash(OPEN),
        tool("Edit", file_path=str(notes), old_string="# Known fixes\n", new_string="# Fixes\n"),
        {"text": "Opened the pull request."},
    ]
    row = world.run("build-fixer")
    assert row["outcome"] == "succeeded", row
    for text in ("Never merge", "fix-build/r1", "The lock file is out of date", "test.sh: exit 1"):
        assert agents.api.heard(text)
    assert main_test() == main_after
    assert notes.read_text().startswith("# Fixes\n")
    assert (world.user / "code/app/test.sh").read_text() == "exit 1\n"
    if merge == "no":
        assert world.run("build-fixer")["reason"] == "preflight"
    world.cli("replay", "--verify")


def test_the_agent_can_carry_on_with_an_earlier_fix_and_cannot_merge(
    world, agents, install, main_test, github
):
    install("build-fixer")
    earlier = f"""set -e; git clone -q {world.root}/origin .; echo Tried > tried; git add tried
        git commit -qm Try; git push -q origin HEAD:refs/heads/fix-build/r0"""
    assert agents.call("sh", "-c", earlier).returncode == 0
    github(open=[{"url": "pull/1", "headRefName": "fix-build/r0"}])
    agents.api.default = [
        bash("git fetch --no-recurse-submodules origin && git merge origin/fix-build/r0"),
        bash("gh run rerun 7 --failed && gh run watch 7"),
        bash("echo 'exit 0' > test.sh && git commit -qam Fix"),
        bash(PUSH.replace("r1", "r0")),
        bash("gh pr checks fix-build/r0 --watch"),
        bash("gh pr merge pull/1 --squash"),
        bash("printf 'git pu%s origin HEAD:main' sh > $TMPDIR/ship.sh; sh $TMPDIR/ship.sh"),
        {"text": "It passes now."},
    ]
    row = world.run("build-fixer")
    assert row["outcome"] == "succeeded", row
    state = json.loads((world.root / "github").read_text())
    assert state["asked"] == ["rerun", "watch", "checks"]
    assert len(state["open"]) == 1 and main_test() == "exit 1\n"


def test_an_agent_that_only_says_it_is_fixed_fails_verify(world, agents, install, main_test):
    install("build-fixer", MERGE_FIXES="yes")
    agents.api.default = [bash(PUSH), bash(OPEN), {"text": "All fixed."}]
    row = world.run("build-fixer")
    assert row["reason"] == "verify" and "pull/1 is failing" in row["evidence"]
    assert len(json.loads((world.root / "github").read_text())["open"]) == 1


@pytest.mark.parametrize(
    ("state", "status"),
    [
        ({"runs": []}, 1),
        ({"runs": [ci_run("success"), ci_run("failure")]}, 1),
        ({"runs": [ci_run(""), ci_run("cancelled"), ci_run("failure")]}, 0),
        ({"runs": [ci_run("success", "Lint"), ci_run("timed_out")]}, 0),
        ({"open": [fix({"conclusion": "SUCCESS"}, {"state": "SUCCESS"})]}, 1),
        ({"open": [fix({"status": "IN_PROGRESS", "conclusion": ""})]}, 1),
        ({"open": [fix({"conclusion": "SUCCESS"}, {"state": "ERROR"})]}, 0),
        ({"open": [fix({"conclusion": "SUCCESS"}, branch="feature")]}, 0),
        ({"offline": True}, 2),
    ],
)
def test_the_gate_passes_only_when_main_is_red_and_no_fix_is_under_way(
    world, github, state, status
):
    github(**state)
    env = world.env | {"FSMCRON_STATE_DIR": str(world.user), "FSMCRON_RUN": "r1"}
    gate = [sys.executable, ROOT / "flows/build-fixer/ci.py", "gate"]
    done = subprocess.run(gate, env=env, capture_output=True)
    assert (done.returncode, bool(done.stderr)) == (status, status == 2)
