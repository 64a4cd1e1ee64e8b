"""The mock GitHub, as the real gh and git see it."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.mock_github import REPO, check, status


@pytest.fixture
def gh(world, github):
    def run(*args, input=""):
        options = {"env": world.env, "cwd": github.checkout, "capture_output": True, "timeout": 60}
        return subprocess.run([*world.prefix, "gh", *args], input=input, text=True, **options)

    return run


@pytest.fixture
def api(gh):
    """Returns the status and the body. A path without a leading slash is in the repository."""

    def call(path, method="GET", **body):
        path = path if path.startswith("/") else f"{REPO}/{path}"
        more = ["--input", "-"] if body else []
        done = gh("api", "-i", "-X", method, path, *more, input=json.dumps(body))
        head, _, text = done.stdout.partition("\n\n")
        assert head, done.stderr
        return int(head.split()[1]), json.loads(text)

    return call


@pytest.fixture
def propose(github, api):
    def open_pull(branch, files=None, **fields):
        github.commit(files or {branch: "new\n"}, branch=branch)
        return api("pulls", "POST", title=branch, head=branch, base="main", **fields)

    return open_pull


def test_login(github, gh, api):
    assert gh("auth", "status").returncode == 0
    assert gh("auth", "token").stdout.strip() == github.token
    assert api(REPO)[1]["default_branch"] == "main"
    assert api("/repos/acme/other")[0] == 404
    github.log_out()
    assert gh("api", "user").returncode == 4
    github.log_in()
    assert api("/user")[1]["login"] == "tester"
    github.token = "gho_another"
    assert api("/user")[0] == 401


def test_a_pushed_branch_is_proposed_and_squashed(github, api):
    assert github.git("config", "remote.origin.url") == "https://github.com/acme/app.git"
    github.git("push", "origin", "HEAD:refs/heads/fix/it")
    fields = {"title": "Fix", "head": "fix/it", "base": "main"}
    assert "No commits" in api("pulls", "POST", **fields)[1]["errors"][0]["message"]
    assert api("pulls", "POST", **fields | {"head": "absent"})[0] == 422
    (github.checkout / "src/app.txt").write_text("two\n")
    github.git("commit", "-am", "Two")
    github.git("push", "origin", "HEAD:fix/it")
    assert [api("pulls", "POST", **fields)[0] for _ in range(2)] == [201, 422]
    old = github.pulls[0]["head"]["sha"]
    new = github.commit({"README.md": None}, branch="fix/it")
    base = github.commit({"other": "moved on\n"})
    assert api("pulls?head=acme:fix/it")[1][0]["head"]["sha"] == new
    assert api("pulls?head=acme:else")[1] == []
    assert api("issues/1/labels", "POST", labels=["bot"])[1][0]["name"] == "bot"
    assert api("pulls/1", "PATCH", title="Better")[1]["mergeable_state"] == "clean"

    assert api("pulls/1/merge", "PUT", sha=old, merge_method="squash")[0] == 409
    assert api("pulls/1/merge", "PUT", sha=new, merge_method="squash")[0] == 200
    assert github.merges == [(1, new)]
    assert api("pulls/1")[1]["merged"]
    files = [github.show("main", path) for path in ("src/app.txt", "other", "README.md")]
    assert files == ["two\n", "moved on\n", None]
    assert github.git("log", "-1", "--format=%P %s", cwd=github.bare) == f"{base} Better (#1)"
    assert github.branches() == ["fix/it", "main"]


def test_merges_that_are_refused(github, api, propose):
    propose("draft", draft=True)
    propose("clash", {"src/app.txt": "mine\n"})
    propose("closed")
    propose("blocked")
    github.commit({"src/app.txt": "theirs\n"})
    github.close(3)
    for number, state in enumerate(["draft", "dirty", "unknown", "blocked"], 1):
        github.blocks_merge = state == "blocked"
        assert api(f"pulls/{number}")[1]["mergeable_state"] == state
        assert api(f"pulls/{number}/merge", "PUT", merge_method="squash")[0] == 405
    assert github.merge(4) == github.pulls[3]["merge_commit_sha"]
    github.git("push", "origin", ":draft")
    assert [pull["number"] for pull in api("pulls")[1]] == [2]


def test_checks_and_paging(github, gh, api):
    assert api("commits/main/status")[1]["state"] == "pending"
    assert api("actions/runs")[1]["workflow_runs"] == []
    checks = [check(f"job {number}", "success") for number in range(120)]
    github.ci = lambda sha: [*checks, check("slow", None), status("other", "error")]
    assert api("commits/main/status")[1]["state"] == "failure"
    assert api("actions/runs")[1]["workflow_runs"][0]["status"] == "in_progress"
    for query, size in (("", 30), ("?per_page=500", 100), ("?per_page=100&page=2", 21)):
        assert len(api(f"commits/main/check-runs{query}")[1]["check_runs"]) == size
    done = gh("api", f"{REPO}/commits/main/check-runs", "--paginate", "-q", ".check_runs[].id")
    assert len(set(done.stdout.split())) == 121


def test_ci_really_runs(github, gh, api, propose):
    github.run_ci('echo ran >> "$HOME/ran"; cat src/app.txt; grep -q one src/app.txt')
    red = github.commit({"src/app.txt": "broken\n"})
    propose("fix")
    runs = api("actions/runs?branch=main&event=push")[1]["workflow_runs"]
    assert [run["conclusion"] for run in runs] == ["failure", "success"]
    assert api(f"actions/runs?head_sha={red}&status=failure")[1]["workflow_runs"] == runs[:1]
    [job] = api(f"actions/runs/{runs[0]['id']}/jobs")[1]["jobs"]
    assert api(f"commits/{red}/check-runs")[1]["check_runs"][0]["id"] == job["id"]
    log = gh("api", f"{REPO}/actions/jobs/{job['id']}/logs").stdout
    assert log.startswith("\ufeff20") and "Z broken\n" in log
    assert (github.world.user / "ran").read_text() == "ran\n" * 2


def test_issue_list(github, gh):
    github.issues = [{"number": n, "title": "Bug", "labels": ["to do"]} for n in range(1, 151)]
    github.issues[0]["state"], github.issues[1]["labels"] = "closed", []
    command = ["issue", "list", "-R", "acme/app", "--limit", "1000", "--json", "number,title,body"]
    issues = json.loads(gh(*command, "--label", "to do").stdout)
    assert issues == [{"number": n, "title": "Bug", "body": ""} for n in range(150, 2, -1)]
    assert len(json.loads(gh(*command).stdout)) == 149


def test_faults(github, gh, api, propose):
    github.offline = True
    assert "dial unix" in gh("api", "user").stderr
    with pytest.raises(AssertionError, match="Could not read from remote"):
        github.git("fetch")
    github.offline = False
    github.git("fetch")

    github.fail("POST", "/pulls$", 500)
    github.fail("POST", "/pulls$", 502, after_effect=True)
    assert [propose("refused")[0], propose("lost")[0], propose("fine")[0]] == [500, 502, 201]
    assert [pull["title"] for pull in github.pulls] == ["lost", "fine"]

    github.rate_limit(times=1, seconds=60)
    answer = gh("api", "-i", "user").stdout
    assert "403 Forbidden" in answer and "X-Ratelimit-Remaining: 0\n" in answer
    assert 0 < int(answer.split("X-Ratelimit-Reset:")[1].split()[0]) - time.time() <= 60
    assert api("/user")[0] == 200


@pytest.mark.parametrize("after_effect", [False, True])
def test_a_held_request_holds_up_no_other(github, api, propose, after_effect):
    hold = github.hold("POST", "/pulls$", after_effect=after_effect)
    with ThreadPoolExecutor() as pool:
        held = pool.submit(propose, "slow")
        assert hold.reached.wait(60)
        assert len(api("pulls")[1]) == after_effect
        hold.release()
        assert held.result()[0] == 201


def test_one_of_many_racing_requests_wins(github, api):
    github.commit({"new": "text"}, branch="race")
    with ThreadPoolExecutor(8) as pool:
        fields = {"title": "Race", "head": "race", "base": "main"}
        codes = pool.map(lambda _: api("pulls", "POST", **fields)[0], range(8))
    assert sorted(codes) == [201] + [422] * 7


def test_with_the_agents_fixture(github, agents, api):
    assert api("/user")[0] == 200
    done = agents.call("git", "-C", github.checkout, "push", "origin", "HEAD:refs/heads/pushed")
    assert "pushed" in github.branches(), done.stderr
