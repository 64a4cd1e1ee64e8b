"""What `logs`, `why`, `cost` and `run --dry-run` show of rounds and deliveries."""

import re
import subprocess

from tests.support.mock_api import bash, script
from tests.support.waiting import ASKS, flow_to_approve
from tests.support.world import until_exists, wait_for


def test_each_round_has_its_failure_and_cost_and_the_merged_pull_request_its_price(
    world, agents, github
):
    github.run_ci("true")
    work = script(bash("echo bad > src/app.txt"), "One", bash("echo good > src/app.txt"), "Two")
    agents.flow(
        "fix",
        prompt=work,
        verify=[
            {"command": "seq 300; grep good src/app.txt"},
            {"prompt": script("It reads well.\nFSMCRON-PASS")},
        ],
        safety={"rounds": 2, "tier": "standard"},
        context={"working_directory": str(github.checkout), "worktree": True},
        deliver={"pull_request": {"until": "merged"}, "paths": ["src/**"]},
    )
    row = world.run("fix")
    assert (row["outcome"], row["rounds"]) == ("succeeded", 2), row
    why, logs = world.cli("why", "r1").stdout, world.cli("logs", "fix")
    for text in (why, logs.stdout):
        assert re.search(r"round 1 \(\$[\d.]+\): failed verify 1: exited with status 1", text)
        assert re.search(r"round 2 \(\$[\d.]+\): succeeded", text)
    assert why.count("under definition") == 1
    costs = [each["cost_usd"] for each in world.lines("why", "r1")[0]["each_round"]]
    assert abs(sum(costs) - row["cost_usd"]) < 1e-5 and all(costs)

    assert "fsmcron logs r1 --step checks" in logs.stderr
    checks = world.cli("logs", "r1", "--step", "checks").stdout
    assert "-- round 1, verify:\n1\n2\n" in checks
    assert "-- round 2, the reviewer:\nIt reads well." in checks

    [day] = world.lines("cost")
    assert (day["opened"], day["merged"], day["closed"]) == (1, 1, 0)
    assert day["merged_cost_usd"] == {row["pull_request"]: row["cost_usd"]}
    assert re.search(r"\nfix +1 +1 +0 +\$", world.cli("cost").stdout)


def test_cost_counts_the_pull_requests_of_a_command_with_no_empty_rows(world, github):
    command = "echo $FSMCRON_RUN > src/$FSMCRON_RUN"
    flow_to_approve(world, github, command=command, verify=None, deliver={"pull_request": True})
    world.run("fix")
    world.run("fix")
    github.close(1)
    github.merge(2)
    world.start()
    wait_for(lambda: len(world.events("pull_request_closed")) == 2)
    said = world.cli("cost", "fix").stdout
    assert re.search(r"OPENED +MERGED +CLOSED\nfix +2 +1 +1\n", said)
    assert "unknown" not in said and "/pull/" not in said


def test_following_the_output_ends_when_the_run_waits(world):
    world.flow("ask", command=f"echo thinking; {until_exists('go')}; {ASKS}")
    world.start()
    world.cli("run", "ask")
    wait_for(lambda: "thinking" in world.cli("logs", "r1").stdout)
    follower = world.spawn("logs", "-f", "r1", stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert follower.stdout.readline() == "thinking\n"
    (world.user / "go").touch()
    assert 'fsmcron reply r1 "..."' in follower.communicate(timeout=60)[0]


def test_a_failed_setup_or_check_leads_to_all_that_it_printed(world):
    world.flow("broken", command="true", setup="printf 'no lock file'; exit 1")
    world.flow("wrong", command="printf done", verify="seq 1000; false")
    world.run("broken")
    assert world.cli("logs", "broken").stdout == "-- setup:\nno lock file\n"
    world.run("wrong")
    assert "fsmcron logs r2 --step checks" in world.cli("why", "wrong").stdout
    raw = world.cli("logs", "r2", "--step", "checks", "--raw").stdout
    assert raw.split() == [str(n) for n in range(1, 1001)]
    assert world.lines("logs", "r1", "--step", "setup") == [
        {"run": "r1", "step": "setup", "line": "no lock file"}
    ]
    assert "no output from its delivery" in world.cli("logs", "r2", "--step", "delivery").stderr


def test_a_dry_run_shows_setup_every_check_and_the_delivery(world, agents, github):
    flow_to_approve(
        world,
        github,
        setup="echo installing",
        verify=["echo linting", {"command": ["echo", "testing"]}, {"prompt": "Is it tidy?"}],
        safety={"rounds": 3},
        deliver={"pull_request": {"until": "green"}, "command": "echo told", "max_lines": 40},
    )
    said = world.cli("run", "fix", "--dry-run").stdout
    steps = "installing", "linting", "testing", "Is it tidy", "up to 3", "pull request", "echo told"
    assert re.search(".*".join([*steps, "over 40 lines"]), said, re.DOTALL)
    [facts] = world.lines("run", "fix", "--dry-run")
    assert (facts["setup"]["command"][-1], facts["rounds"]) == ("echo installing", 3)
    assert [check["prompt"] or check["command"][-1] for check in facts["checks"]] == [
        "echo linting",
        "testing",
        "Is it tidy?",
    ]
    assert facts["deliver"]["pull_request"]["until"] == "green"
    assert facts["deliver"]["command"][-1] == "echo told"
    assert not world.history() and not github.requests
