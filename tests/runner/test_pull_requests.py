"""Opening a pull request, following its checks and merging it."""

import time

import pytest

from tests.runner.pull_request_flows import (
    BRANCH,
    EDIT,
    approve,
    assert_tidy,
    changed,
    ending,
    flow,
    held,
    on_remote,
    worktree,
)
from tests.support.mock_github import check, status
from tests.support.world import wait_for

GREEN, MERGED = {"until": "green"}, {"until": "merged"}
SOURCE = {"paths": ["src/**"]}
ROUND = "echo $FSMCRON_ROUND > src/app.txt; echo Round $FSMCRON_ROUND"


def passes(sha):
    return [check("test", "success")]


def in_first_look(world, github, action):
    """Run the flow, and do this just before its checks are first looked at. Returns its row."""
    hold = github.hold("GET", r"/pulls/\d+$")
    waiter = world.spawn("run", "fix", "--wait")
    assert hold.reached.wait(60)
    action()
    hold.release()
    waiter.wait(60)
    return world.history("fix")[0]


def test_the_answer_stays_text_in_one_draft_with_labels(world, github):
    title = "--force $(touch ~/ran) `id` @file {owner} in C#"
    answer = f"## Summary\n\n**{title}**\n\x1b[31mred\x1b[0m\0 é [skip ci]\n"
    (world.user / "answer").write_text(answer)
    flow(github, f"{EDIT}; cat ~/answer", {"draft": True, "labels": ["bot", "a, b"]}, verify="true")
    row = world.run("fix")
    (pull,) = github.pulls
    assert (row["outcome"], row["pull_request"]) == ("succeeded", pull["html_url"])
    assert (pull["title"], pull["draft"]) == (title, True)
    assert on_remote(github, "log", "--format=%B", f"main..{BRANCH}") == title
    assert "\nred" in pull["body"]
    assert "é (skip ci)" in pull["body"]
    assert pull["body"].endswith("It passed `true`.\n")
    assert [label["name"] for label in pull["labels"]] == ["bot", "a, b"]
    assert not (world.user / "ran").exists()
    assert_tidy(world, github)


def test_max_open_counts_what_people_have_merged_and_closed(world, github):
    flow(github, "touch ~/$FSMCRON_RUN; echo $FSMCRON_RUN > $FSMCRON_RUN", {"max_open": 1})
    assert world.run("fix")["outcome"] == "succeeded"
    assert ending(world.run("fix")) == ("skipped", "max_open")
    assert not (world.user / "r2").exists()
    github.merge(1)
    assert world.run("fix")["outcome"] == "succeeded"
    github.close(2)
    world.start()
    wait_for(lambda: len(world.events("pull_request_closed")) == 2)
    assert [it.get("is_merged") for it in world.events("pull_request_closed")] == [True, None]


def test_each_kind_of_red_reaches_the_next_round_and_green_is_merged(world, github):
    many = [check(f"job {number}", "skipped") for number in range(120)]
    results = {
        "1\n": [*many, check("unit", "failure", "\x1b[31m1 failed\x1b[0m\n##[error]exit 1\ntidy")],
        "2\n": [check("unit", "success"), status("jenkins", "error", "no compiler")],
        "3\n": [check("unit", "success")],
        "4\n": [check("unit", "success"), status("jenkins", "success")],
    }

    def ci(sha):
        content = github.show(sha, "src/app.txt")
        github.broken_workflows = ["deploy.yml"] * (content == "3\n")
        return results[content]

    github.ci = ci
    command = f'{ROUND}; cat "${{FSMCRON_FEEDBACK:-/dev/null}}" > ~/$FSMCRON_ROUND'
    flow(github, command, MERGED, limits=SOURCE, safety={"rounds": 4})
    row = world.run("fix")
    assert (row["outcome"], row["rounds"]) == ("succeeded", 4), row
    told = [(world.user / round).read_text() for round in "234"]
    assert told[0] == "== unit: failure\n1 failed\n##[error]exit 1\n\nFailed: unit\n"
    assert "== jenkins: error\nno compiler" in told[1]
    assert "deploy.yml did not start its jobs" in told[2]
    (pull,) = github.pulls
    assert pull["title"] == "Round 1"
    assert [pull["body"].count(f"Round {round}") for round in "1234"] == [1] * 4
    assert (len(github.merges), github.show("main", "src/app.txt")) == (1, "4\n")
    on_remote(github, "branch", "-D", BRANCH)
    assert_tidy(world, github)


@pytest.mark.parametrize("answers_before", [1, 2])
def test_a_check_that_fails_in_the_middle_of_a_look_is_told_with_its_log(
    world, github, answers_before
):
    results = iter([None] * answers_before)
    github.ci = lambda sha: [check("unit", next(results, "failure"), "1 failed")]
    flow(github, pull_request=GREEN)
    assert "1 failed" in world.run("fix")["evidence"]


def test_trouble_at_github_delays_a_delivery_and_doubles_nothing(world, github):
    github.ci = lambda sha: [check("test", None)]
    flow(github, f"{EDIT}; echo >> ~/runs", MERGED, limits=SOURCE | {"approve": True})
    world.start()
    assert world.run("fix")["reason"] == "approval"
    github.offline = True
    world.cli("approve", "r1")
    held(world, "delivery", "cannot be reached")
    github.rate_limit(1, 3000)
    github.fail("POST", "/pulls$", 502, headers={"retry-after": 1}, after_effect=True)
    github.offline = False
    world.cli("approve", "r1", status=None)
    assert held(world, "delivery", "rate limit")["until"] > time.time() + 2900
    world.cli("approve", "r1")
    held(world, "delivery", "502")
    world.cli("approve", "r1", status=None)
    held(world, "pr_checks")
    github.fail("PUT", "/merge$", 504, after_effect=True)
    github.ci = passes
    held(world, "delivery", "504")
    world.cli("approve", "r1", status=None)
    world.wait_for_row("fix", outcome="succeeded")
    assert [it.method for it in github.requests if it.method != "GET"] == ["POST", "PUT"]
    assert (world.user / "runs").read_text() == "\n"
    world.cli("replay", "--verify")


def test_a_conflict_or_a_protected_branch_keeps_the_work_and_says_how_to_go_on(world, github):
    github.ci, github.blocks_merge = passes, True
    flow(github, pull_request=MERGED, limits=SOURCE)
    row = in_first_look(world, github, lambda: github.commit({"src/app.txt": "2\n", "other": ""}))
    assert ending(row) == ("failed", "delivery")
    assert "conflicts with main" in row["detail"]
    tree = worktree(world)
    with pytest.raises(AssertionError, match="CONFLICT"):
        github.git("pull", "--no-rebase", "origin", "main", cwd=tree)
    assert "a conflict is unresolved in src/app.txt" in approve(world)["detail"]
    (tree / "src/app.txt").write_text("both\n")
    github.git("commit", "-qam", "Merge", cwd=tree)
    row = approve(world)
    assert "outside deliver.paths" not in row["detail"]
    assert "approving review is required" in approve(world)["detail"]
    github.blocks_merge = False
    assert approve(world)["outcome"] == "succeeded"
    assert (github.show("main", "src/app.txt"), github.show("main", "other")) == ("both\n", "")
    assert_tidy(world, github)


def test_a_persons_commits_on_the_branch_are_kept_and_checked(world, github):
    def update_branch_and_add_to_it():
        github.commit({"other": ""})
        for command in (
            "fetch",
            f"checkout -b mine origin/{BRANCH}",
            "merge --no-edit origin/main",
        ):
            github.git(*command.split())
        github.git("push", "origin", f"HEAD:{BRANCH}")
        theirs.append(github.commit({"src/theirs": ""}, BRANCH))

    github.ci, theirs = passes, []
    flow(github, pull_request=MERGED, limits=SOURCE, verify="ls src > ~/checked")
    row = in_first_look(world, github, update_branch_and_add_to_it)
    assert ending(row) == ("held", "approval")
    assert "outside deliver.paths" not in row["detail"]
    assert "theirs" in (world.user / "checked").read_text()
    assert approve(world)["outcome"] == "succeeded"
    assert github.merges == [(1, theirs[0])]
    assert_tidy(world, github)


def test_a_persons_commit_that_conflicts_with_a_round_is_never_overwritten(world, github):
    github.run_ci("! grep 1 src/app.txt")
    flow(github, ROUND, GREEN, safety={"rounds": 2})
    hold = github.hold("GET", "/check-runs$")
    waiter = world.spawn("run", "fix", "--wait")
    assert hold.reached.wait(60)
    theirs = github.commit({"src/app.txt": "theirs\n"}, BRANCH)
    hold.release()
    assert waiter.wait(60) == 1
    assert f"run git merge {theirs[:8]}" in world.history("fix")[0]["detail"]
    assert on_remote(github, "rev-parse", BRANCH) == theirs
    github.git("merge", "-X", "ours", "--no-edit", theirs, cwd=worktree(world))
    assert "it has changed since it was checked" in approve(world)["detail"]
    assert approve(world)["outcome"] == "succeeded"
    assert on_remote(github, "rev-parse", f"{BRANCH}^@") == theirs
    assert (github.show(BRANCH, "src/app.txt"), len(github.pulls)) == ("2\n", 1)


@pytest.mark.parametrize(
    ("action", "expected"), [("merge", ("succeeded", None)), ("close", ("killed", "rejected"))]
)
def test_a_person_may_merge_or_close_it_meanwhile(world, github, action, expected):
    flow(github, pull_request=MERGED, limits=SOURCE)
    assert ending(in_first_look(world, github, lambda: getattr(github, action)(1))) == expected
    assert [it.method for it in github.requests if it.method != "GET"] == ["POST"]


def test_a_repair_that_comes_after_a_persons_merge_is_no_success(world, github):
    github.run_ci("false")
    flow(github, ROUND, GREEN, safety={"rounds": 2})
    hold = github.hold("PATCH", "/pulls/1$")
    waiter = world.spawn("run", "fix", "--wait")
    assert hold.reached.wait(60)
    on_remote(github, "update-ref", f"refs/heads/{BRANCH}", f"{BRANCH}^")
    github.merge(1)
    hold.release()
    assert waiter.wait(60) == 1
    assert "merged without the run's last change" in world.history("fix")[0]["detail"]
    world.cli("reject", "r1")
    assert [(it["pushed"], it["holds"]) for it in world.lines("worktrees")] == [(1, "1 commit")]


def test_work_that_is_only_here_is_kept_and_shown(world, github):
    github.fail("POST", "/pulls$", 422, message="Draft pull requests are not supported")
    flow(github)
    assert "not supported" in world.run("fix")["detail"]
    assert "1 commit  work that is not delivered" in world.cli("worktrees").stdout
    on_remote(github, "branch", "-D", BRANCH)
    world.cli("reject", "r1")
    edit = 'echo later > "$FSMCRON_WORKTREE/README.md"'
    flow(github, limits={"command": edit})
    assert world.run("fix")["outcome"] == "succeeded"
    assert changed(github, "fsmcron/fix-r2") == {"src/app.txt": "M"}
    trees = [(it["pushed"], it["holds"]) for it in world.lines("worktrees")]
    assert trees == [(0, "1 commit"), (1, "1 changed or new file")]


def test_commits_that_were_taken_off_the_target_do_not_come_back(world, github):
    github.ci = passes
    github.commit({"leak.env": "oops\n"})
    flow(github, pull_request=MERGED, limits=SOURCE | {"approve": True})
    assert world.run("fix")["reason"] == "approval"
    on_remote(github, "update-ref", "refs/heads/main", "main~1")
    row = approve(world)
    assert ending(row) == ("failed", "delivery") and not github.pulls
    remedy = row["detail"].partition("; run git ")[2].partition(" in ")[0]
    github.git(*remedy.split(), cwd=worktree(world))
    assert approve(world)["reason"] == "approval"
    assert approve(world)["outcome"] == "succeeded"
    assert "leak.env" not in on_remote(github, "log", "--all", "--name-only")


def test_a_pull_request_that_conflicts_is_not_green(world, github):
    github.ci = passes
    flow(github, pull_request=GREEN)
    row = in_first_look(world, github, lambda: github.commit({"src/app.txt": "2\n"}))
    assert ending(row) == ("failed", "delivery") and "conflicts with main" in row["detail"]


def test_an_approval_does_not_cover_a_later_rounds_answer(world, github):
    context = {"working_directory": str(github.checkout), "worktree": True}
    deliver = {"command": 'cp "$FSMCRON_ANSWER" ~/sent', "approve": True}
    world.flow("fix", command=f"{EDIT}; echo $FSMCRON_ROUND", context=context, deliver=deliver)
    world.run("fix")
    first = world.lines("diff", "r1")[0]["change"]
    world.cli("reply", "r1", "Say it again", "--wait", status=4)
    assert "another change" in world.cli("approve", "r1", "--change", first, status=1).stderr
    world.cli("approve", "r1", "--change", world.lines("diff", "r1")[0]["change"], "--wait")
    assert (world.user / "sent").read_text() == "2\n"


def test_a_waiting_run_does_not_go_on_without_its_env(world):
    command = 'echo "$T" >> ~/seen; test $FSMCRON_ROUND = 2 || echo FSMCRON-ASK: Why?'
    world.flow("fix", command=command, context={"env": {"T": "set"}})
    assert world.run("fix")["reason"] == "question"
    world.flow("fix", command=command)
    world.cli("reply", "r1", "Because", status=None)
    held(world, "invalid", "needs T")
    assert (world.user / "seen").read_text() == "set\n"
