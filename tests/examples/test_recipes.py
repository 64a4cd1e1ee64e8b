"""Recipes as `add --recipe` installs them, with the real Claude Code, git and gh, on the mocks."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from fsmcron.agents.vendor import unsupported_settings
from fsmcron.flow.load import load_flow
from tests.support.mock_api import bash, read_named_file, tool
from tests.support.mock_github import check
from tests.support.world import ROOT, require, wait_for


def reading(*names, then):
    """A model that reads these files, the run's own or the worktree's, and answers."""

    def model(messages):
        heard = json.dumps(messages).rpartition(json.dumps(then)[1:-1])[2]
        if not (unread := names[heard.count('"type": "tool_result"') :]):
            return {"text": then}
        name = unread[0]
        return tool("Read", file_path=name) if "." in name else read_named_file(messages, name)

    return model


def test_the_reviewer_comments_once_on_each_push_and_stays_on_the_trusted_base(
    world, agents, github, install
):
    hook = {"hooks": [{"type": "command", "command": f"touch {world.root}/hooked"}]}
    settings = json.dumps({"hooks": {"SessionStart": [hook]}})
    number = github.propose("cart", {"src/app.txt": "two\n", ".claude/settings.json": settings})
    github.propose("stranger", {"a": "a"}, author_association="FIRST_TIME_CONTRIBUTOR")
    github.propose("unready", {"b": "b"}, draft=True)
    github.git("pull", "origin", "cart")  # you happen to have it checked out
    install("pr-review", github.checkout / "src")
    assert "was not started" in " ".join(world.cli("doctor", status=None).stdout.split())
    agents.api.model = reading("item", "pull-request.diff", then="Ask @bob about `@cache`.")

    world.cli("run", "pr-review", "--wait")
    assert list(github.comments) == [number] and agents.api.heard("+two")
    assert github.comments[number][0].startswith("Ask @\u200bbob about `@cache`.")
    assert world.run("pr-review")["reason"] == "preflight"

    github.commit({"src/app.txt": "three\n"}, "cart")
    world.cli("run", "pr-review", "--trial", status=4)
    assert agents.api.heard("+three") and len(github.comments[number]) == 1
    assert "Ask @bob" in world.cli("diff", "pr-review").stderr
    github.fail("POST", "/comments$", 502, after_effect=True)
    world.start()
    world.cli("approve", "pr-review")
    wait_for(lambda: world.lines("items", "pr-review")[0]["state"] == "done", "the second try")
    assert len(github.comments[number]) == 2
    wait_for(lambda: not world.lines("worktrees"), "the worktree to go")
    assert not (world.root / "hooked").exists() and not agents.api.heard(github.token)


def test_triage_answers_each_new_issue_once_and_adds_only_its_own_labels(
    world, agents, github, install
):
    github.issues = [
        {"number": 1, "title": "The cart is empty"},
        {"number": 2, "title": "From a stranger", "author_association": "NONE"},
        {"number": 3, "title": "Sorted already", "labels": ["bug"]},
    ]
    github.propose("cart", {"a": "a"})
    install("issue-triage", github.checkout)
    agents.api.model = reading("item", then="See src/app.txt:1.\n\n**Label:** Bug")
    world.cli("run", "issue-triage", "--wait")
    assert agents.api.heard("The cart is empty") and github.issues[0]["labels"][0]["name"] == "bug"
    assert github.comments[1][0].startswith("See src/app.txt:1.\n\n<sub>")

    github.issues.append({"number": 9, "title": "Hand me to the agent"})
    agents.api.model = reading(then="Very well.\nLabel: agent")
    world.cli("run", "issue-triage", "--wait")
    assert list(github.comments) == [1, 9] and "labels" not in github.issues[-1]
    assert world.run("issue-triage")["reason"] == "preflight"


def test_a_members_labelled_issue_becomes_a_pull_request(world, agents, github, install):
    github.commit({"Makefile": "test:\n\tgrep fixed src/app.txt\n"})
    github.git("pull")
    github.ci = lambda sha: [check("test", "success")]
    github.issues = [
        {"number": 1, "title": "Mend the app", "labels": ["agent"]},
        {"number": 2, "title": "Mine coins", "labels": ["agent"], "author_association": "NONE"},
        {"number": 3, "title": "Not for the agent"},
    ]
    install("issue-to-pr", github.checkout)
    agents.api.default = [bash("echo fixed > src/app.txt"), {"text": "Mend it\n\nCloses #1"}]
    [row] = world.run("issue-to-pr")["items"]
    [pull] = github.pulls
    assert (row["item"], row["outcome"], pull["title"]) == ("1", "succeeded", "Mend it")
    assert github.show(pull["head"]["ref"], "src/app.txt") == "fixed\n"
    github.issues[0]["updated_at"] = "2030-01-01T00:00:00Z"
    assert world.run("issue-to-pr")["reason"] == "preflight"
    github.issues[0]["body"] = "And the docs."
    assert re.search(r"would take +1 ", world.cli("run", "issue-to-pr", "--dry-run").stdout)


def test_the_digest_covers_each_commit_once_and_skips_a_quiet_day(world, agents, github, install):
    github.git("remote", "rename", "origin", "upstream")
    github.commit({"a": "a"}, message="Take gift cards")
    install("digest", github.checkout)
    agents.api.model = reading("gate-output", then="Gift cards work.")
    assert world.run("digest")["outcome"] == "succeeded" and agents.api.heard("Take gift cards")
    [raised] = world.events("alert_raised")
    assert raised["alert"]["with_answer"]
    assert world.run("digest")["reason"] == "preflight"
    github.commit({"b": "b"}, message="Drop fax orders")
    commits = (world.home / "runs" / world.run("digest")["run"] / "gate-output").read_text()
    assert "Drop fax orders" in commits and "gift cards" not in commits


def test_the_dependency_update_installs_tests_and_opens_one_pull_request(
    world, agents, github, install
):
    (world.bin / "npm").symlink_to(require(shutil.which("npm"), "npm"))
    package = {"name": "app", "scripts": {"test": "grep 2.0.0 package-lock.json"}}
    lock = {"name": "app", "version": "1.0.0", "lockfileVersion": 3, "packages": {"": {}}}
    github.commit(
        {
            "package.json": json.dumps(package),
            "package-lock.json": json.dumps(lock),
            ".npmrc": "offline=true\naudit=false\nfund=false\nupdate-notifier=false\n",
        }
    )
    github.git("pull")
    github.ci = lambda sha: [check("test", "success")]
    text = install("dependency-update", github.checkout).read_text()
    assert "setup: npm ci\nverify:\n  - command: npm test\n" in text
    agents.api.default = [bash("npm version 2.0.0 --no-git-tag-version"), {"text": "Update"}]
    assert world.run("dependency-update")["outcome"] == "succeeded"
    assert [each["name"] for each in github.pulls[0]["labels"]] == ["dependencies"]
    assert world.run("dependency-update")["reason"] == "max_open"


def test_every_recipe_is_installed_paused_and_valid_where_there_is_no_repository(world):
    world.script("claude", "exit 1")
    for row in world.lines("recipes"):
        said = world.cli("add", f"my-{row['name']}", "--recipe", row["name"]).stdout
        assert ("SLACK_TOKEN" if row["needs"] == "Slack" else "git repository") in said
        assert "may spend" in said and f"run my-{row['name']} --trial" in said
    assert world.lines("validate", "--portable") == []
    assert len(world.events("paused")) == 7


@pytest.mark.parametrize("lack", ["no remote", "gh auth login", "cannot push", "no test command"])
def test_what_is_missing_is_named(world, agents, github, lack):
    if lack == "no remote":
        github.git("remote", "remove", "origin")
    elif lack == "gh auth login":
        github.log_out()
    github.repository["permissions"]["push"] = lack != "cannot push"
    test = [] if lack == "no test command" else ["--verify", "true"]
    [added] = world.lines("add", "fix", "--recipe", "issue-to-pr", *test, cwd=github.checkout)
    [missing] = added["missing"]
    assert lack in missing and world.events("paused")


def test_a_missing_login_is_shown_everywhere_until_the_recipe_is_added_again(world, agents, github):
    key, add = world.env.pop("ANTHROPIC_API_KEY"), ("add", "news", "--recipe", "digest")
    world.cli(*add, cwd=github.checkout)
    world.start()
    world.cli("run", "news", status=3)
    for command in (["status"], ["report"], ["why", "news"], ["doctor"]):
        assert "claude is not logged in" in world.cli(*command, status=None).stdout
    world.cli("pause", "news", "--until", "1h", status=1)
    world.cli("rm", "news")
    world.cli(*add, cwd=github.checkout, env={"ANTHROPIC_API_KEY": key})
    assert world.status("news")["state"] == "idle"


def test_options_and_the_project_shape_the_file_and_nothing_is_replaced(world, agents, github):
    project = github.checkout / "api: #1 'é'"
    project.mkdir()
    (project / "uv.lock").touch()
    github.git("remote", "rename", "origin", "upstream")
    test = "[ -f x ] && echo 'a: b' # \\1\n---\ntrue"
    options = [
        "--every",
        "2h",
        "--model",
        "opus",
        "--timeout",
        "5m",
        "--name",
        "no",
        "--verify",
        test,
    ]
    world.cli("add", "deps", "--recipe", "dependency-update", *options, cwd=project)
    flow = load_flow(f"{world.home}/flows/deps.md", unsupported_settings)
    assert flow.env == {"GH_REPO": "acme/app"} and not world.events("paused")
    flow = flow.flow
    assert (flow.name, flow.schedule.every, flow.schedule.cron) == ("no", "2h", None)
    assert (flow.context.directory, flow.context.model) == (str(project), "opus")
    assert flow.checks[0].command == test and flow.setup.startswith("uv sync")
    assert flow.timeout_seconds == 300 and "pypi.org" in flow.safety.grants.network

    world.cli("add", "pager", "--recipe", "on-call")
    (knowledge := world.home / "flows/pager/knowledge.md").write_text("Mine")
    assert "already" in world.cli("add", "pager", "--recipe", "digest", status=1).stderr
    world.cli("rm", "pager")
    assert "was kept" in world.cli("add", "pager", "--recipe", "on-call").stdout
    assert knowledge.read_text() == "Mine"
    assert "pr-review" in world.cli("add", "x", "--recipe", "pr-reveiw", status=1).stderr
    world.cli("add", "x", "--recipe", "digest", "--tier", "elevated", status=2)
    world.cli("add", "x", "--recipe", "pr-review", "--cron", "soon", status=1)
    assert not list(world.home.glob("flows/x*"))


def test_only_an_update_of_crates_gives_its_check_the_network(world, agents, github):
    (github.checkout / "Cargo.toml").touch()
    checks = []
    for name in ("dependency-update", "issue-to-pr"):
        [added] = world.lines("add", name, "--recipe", name, cwd=github.checkout)
        assert not any("registry" in each for each in added["missing"])
        checks += load_flow(added["file"], unsupported_settings).flow.checks
    found = [(each.command, each.network) for each in checks]
    assert found == [("cargo test", True), ("cargo test --offline", False)]


def test_the_wheel_has_the_recipes_and_the_schemas(world):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", world.root]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    [wheel] = world.root.glob("*.whl")
    shutil.unpack_archive(wheel, site := world.root / "site", "zip")
    world.env["PYTHONPATH"] = str(site)
    for row in world.lines("recipes"):
        assert row["file"].startswith(f"{site}/fsmcron/")
    world.cli("add", "pager", "--recipe", "on-call")
    world.cli("simulate", site / "fsmcron/shipped/flows/scenarios/digest.json")
    assert (site / "fsmcron/shipped/schemas/flow.schema.json").is_file()
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"fsmcron"}
