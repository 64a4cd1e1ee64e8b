"""What `run --dry-run`, `add`, `at` and `mcp install` say that a flow may do and spend."""

import re
import shlex
import subprocess

import pytest

from tests.support.mock_api import bash

RELEASED_KEYS = """flow directory worktree interactive timeout_seconds preflight verify agent tier
    prompt argv note environment withheld"""
GRANTS = {"network": ["pypi.org"], "write": ["~/out"], "outside": ["gh run view *"]}


@pytest.fixture
def app(world):
    """A project, and stand-ins for the agents, since none is started."""
    for name in ("claude", "codex", "gemini"):
        world.script(name, "exit 1")
    (app := world.user / "app").mkdir()
    return app


def flow(world, app, *, safety=None, context=None, **fields):
    safety = {"tier": "standard"} | (safety or {})
    context = {"working_directory": str(app)} | (context or {})
    world.flow("a", prompt="Tidy up", safety=safety, context=context, **fields)


def fields_in(text):
    return dict(re.findall(r"(?m)^ *(\w+(?: \w+)*)  +(.*)", text))


def dry_run(world):
    said = world.cli("run", "a", "--dry-run").stdout
    return fields_in(said), world.lines("run", "a", "--dry-run")[0]


def test_a_dry_run_gives_the_policy_in_words_and_as_data(world, app):
    (world.user / ".ssh").mkdir()
    (env := world.user / "app.env").write_text("DB_URL=made-up-value\nREGION=north-west")
    safety = {"sandbox": GRANTS, "max_cost_usd": 2, "allowed_tools": ["Bash(git push origin x)"]}
    context = {"env_file": str(env), "pass_env": ["REGION"]}
    flow(world, app, verify="sh check.sh", safety=safety, context=context)
    words, data = dry_run(world)
    assert words["may write"].startswith("~/app, ~/out, its state folder")
    assert "check.sh" in words["protected"] and ".claude" in words["protected"]
    assert "~/.ssh" in words["hidden"] and "~/app.env" in words["hidden"]
    assert words["network"] == "only pypi.org"
    assert words["runs outside"].startswith("gh run view *, git push origin x")
    assert "DB_URL" in words["shell lacks"] and "REGION" not in words["shell lacks"]
    assert words["verify"] == "sh check.sh  (confined, with no network)"
    assert words["may spend"].startswith("$2.00 a run; $100.00 in 24 hours")
    assert len(words["argv"]) < 600 < len(shlex.join(data["argv"]))

    steps = "copy", "setup", "checks", "rounds", "deliver"
    assert data.keys() == {*RELEASED_KEYS.split(), "rights", "limits", *steps}
    rights = data["rights"]
    assert str(app) in rights["write"] and str(app / "check.sh") in rights["protected"]
    assert str(env) in rights["hidden"] and "DB_URL" in rights["withheld_from_shell"]
    assert data["limits"]["overall_daily_budget_usd"] == 100
    assert "made-up-value" not in f"{words}{data}"


@pytest.mark.parametrize(("agent", "network"), [("codex", "pypi.org"), ("gemini", "*")])
def test_it_says_where_one_host_opens_the_whole_network(world, app, agent, network):
    check = {"command": "true", "network": True}
    flow(world, app, agent=agent, verify=check, safety={"sandbox": GRANTS})
    words, data = dry_run(world)
    assert data["rights"]["network"] == [network]
    assert ("whole network" in words["network"]) == (network == "*")
    assert "confined, with the whole network" in words["verify"]
    assert words["may spend"] == f"200 turns a run; no dollar budget covers {agent}"


@pytest.mark.parametrize("safety", [{"sandbox": False}, {"tier": "elevated"}])
def test_it_claims_no_limit_that_is_not_there(world, app, safety):
    world.config(daily_budget_usd=False)
    flow(world, app, verify="true", safety=safety)
    words, data = dry_run(world)
    assert (data["rights"]["write"], data["rights"]["network"]) == (["/"], ["*"])
    assert "not confined" in words["verify"] and words["may spend"] == "without limit"
    assert not words.keys() & {"protected", "shell lacks"}


def test_a_run_in_a_worktree_is_not_said_to_write_the_checkout(world, app):
    subprocess.run(["git", "init", "-q", app], env=world.env, check=True)
    flow(world, app, verify="sh check.sh", context={"worktree": True})
    words, data = dry_run(world)
    worktree, rights = f"{world.home}/worktrees/a-RUN", data["rights"]
    assert words["may write"].startswith("a new worktree of ~/app")
    assert worktree in rights["write"] and str(app) not in rights["write"]
    assert {f"{worktree}/check.sh", f"{app}/.git/hooks"} <= {*rights["protected"]}


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])
def test_a_dry_run_creates_nothing(world, app, agent):
    flow(world, app, agent=agent, verify="sh check.sh", safety={"sandbox": GRANTS})
    world.flow("bare", prompt="Hello", agent=agent)
    before = {*world.root.rglob("*")}
    dry_run(world)
    assert world.lines("run", "bare", "--dry-run")[0]["directory"] == str(world.home / "empty")
    assert {*world.root.rglob("*")} == before


def test_add_says_what_a_dry_run_then_does(world, app):
    options = ("--prompt", "Run gh pr list", "--tier", "standard", "--verify", "make", "--dir", app)
    said = world.cli("add", "a", *options).stdout
    added, (words, data) = fields_in(said), dry_run(world)
    for label in ("may write", "network", "verify", "may spend"):
        assert added[label] == words[label]
    assert '"outside": ["gh pr list *"]' in said
    [facts] = world.lines("add", "b", *options)
    assert facts["limits"] == data["limits"] and facts["rights"]["write"] == [str(app)]


def test_a_job_takes_outside_or_is_told_of_it(world, app):
    at = ("at", "in 2h", "check CI", "--tier", "standard", "--allow-tool", "Bash(gh run view *)")
    assert "--outside 'gh run view *'" in world.cli(*at).stdout
    assert "--outside 'gh run view *'" in world.cli("doctor", status=None).stdout
    [job] = world.lines(*at, "--outside", "gh run view *", "--outside", "./ship")
    assert job["warnings"] == [] and "outside the sandbox: gh run view *, ./ship" in job["rights"]
    assert world.lines("run", job["id"], "--dry-run")[0]["rights"]["outside"] == job["outside"]


@pytest.mark.parametrize("command", [("at", "in 2h", "hello"), ("mcp",), ("mcp", "install")])
def test_outside_needs_the_standard_tier_and_one_command(world, command):
    assert "--tier standard" in world.cli(*command, "--outside", "gh *", status=2).stderr
    for pattern in ("", "gh *; rm *"):
        said = world.cli(*command, "--tier", "standard", "--outside", pattern, status=1).stderr
        assert "is not one program" in said


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_the_offer_of_gh_at_standard_runs_it_outside(world, agent):
    install = ("mcp", "install", "--print", "--tier", "standard", "--agent", agent)
    [facts] = world.lines(*install, "--yes")
    assert "--outside=gh run view *" in facts["command"] and facts["warnings"] == []


def test_install_warns_of_a_tool_that_the_sandbox_would_stop(world):
    done = world.cli("mcp", "install", "--print", "--tier=standard", "--allow-tool=Bash(gh pr:*)")
    assert "--outside 'gh pr *'" in done.stderr and "--outside" not in done.stdout


def test_cost_says_where_the_default_budget_is_set(world):
    said = world.cli("cost").stdout
    assert "$100.00" in said and "daily_budget_usd in config.json" in said


def test_a_job_with_outside_has_the_login_that_the_sandbox_hides(world, agents):
    agents.write(".config/gh/hosts.yml", "the-login")
    world.script("gh", 'cat ~/.config/gh/hosts.yml > "$FSMCRON_STATE_DIR/$2"')
    agents.api.default = [bash("gh run view 7; gh pr merge 7"), {"text": "Done."}]
    at = ("at", "in 2h", "check CI", "--tier", "standard", "--outside", "gh run view *")
    [job] = world.lines(*at, cwd=agents.project)
    assert world.run(job["id"])["outcome"] == "succeeded"
    state = world.home / "state" / job["id"]
    assert ((state / "view").read_text(), (state / "merge").read_text()) == ("the-login", "")
