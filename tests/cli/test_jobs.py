"""at, rm, inbox and wakeup, as a person and as a run call them."""

import json
import shlex
import sys

import pytest

from fsmcron.base.home import Home
from fsmcron.top.reading import output_tail
from tests.support.systems import linux_only
from tests.support.world import wait_for


def at(world, *args, **options):
    return world.lines("at", *args, **options)[0]


def is_up(world):
    return world.lines("status")[0]["daemon"]["running"]


def test_at_starts_the_daemon_runs_here_and_leaves_the_answer_in_the_inbox(world):
    said = world.cli("at", "in 1s", "--command", r"pwd; printf '\033[2J'", cwd=world.bin).stdout
    id = said.split("\n")[1].split()[0]
    assert said.startswith("Started the daemon.") and "a shell command" in said
    row = world.wait_for_row(id, outcome="succeeded")
    assert row["due"] in said
    assert world.cli("inbox", "--here").stdout == ""
    assert world.lines("inbox", "--peek")[0]["flow"] == id
    mail = world.cli("inbox", "--here", cwd=world.bin).stdout
    assert f"{world.bin}\n" in mail and "\x1b" not in mail
    assert world.cli("inbox").stdout == ""
    assert world.status(id) is None
    assert world.lines("cursor", id) == [{"flow": id, "cursor": None}]
    assert "is over" in world.cli("next", id, status=1).stderr
    world.cli("replay", "--verify")


def test_at_reads_the_time_in_the_daemons_zone_and_rm_cancels_it(world):
    world.script("claude", "exit 1")
    world.cli("start", env={"TZ": "Asia/Tokyo"})
    job = at(world, "tomorrow 9:00", "--allow-tool", "Bash(gh run *)", "check CI")
    assert job["due"].endswith("T09:00:00+09:00")
    assert job["rights"] == "readonly, plus Bash(gh run *)"
    world.cli("rm", job["id"])
    assert world.status(job["id"]) is None
    assert "already gone" in world.cli("rm", job["id"], status=1).stderr


@pytest.mark.parametrize(
    ("args", "status", "cause"),
    [
        (["2020-01-01T09:00", "--command", "true"], 1, "already passed"),
        (["in 5m", "check CI"], 1, "claude is not on PATH"),
        (["in 5m", " "], 1, "empty"),
        (["in 5m", "--command", "\udcff"], 1, "UTF-8"),
        (["in 5m"], 2, "either a prompt or --command"),
        (["in 5m", "--command", "true", "--tier", "readonly"], 2, "go with a prompt"),
    ],
)
def test_a_refused_job_starts_nothing(world, args, status, cause):
    world.env["PATH"] = str(world.bin)
    assert cause in world.cli("at", *args, status=status).stderr
    assert not is_up(world)


def test_rm_moves_a_flow_file_aside_and_never_over_another(world):
    world.start()
    for word in ("one", "two"):
        world.flow("tidy", command=f"echo {word}")
        world.wait_for_status("tidy", state="idle")
        assert str(world.home / "removed") in world.cli("rm", "tidy").stdout
        assert world.status("tidy") is None
    kept = {json.loads(path.read_text())["command"] for path in (world.home / "removed").iterdir()}
    assert kept == {"echo one", "echo two"}


def test_rm_of_a_link_leaves_its_target(world):
    (target := world.user / "tidy.json").write_text("{broken")
    (world.home / "flows/tidy.json").symlink_to(target)
    assert "did you mean tidy" in world.cli("rm", "tidi", status=1).stderr
    world.cli("rm", "tidy")
    assert (world.home / "removed/tidy.json").resolve() == target and target.exists()


def test_a_command_paces_its_own_loop(world):
    count = 'echo x >> "$FSMCRON_STATE_DIR/n"; [ $(wc -l < "$FSMCRON_STATE_DIR/n") -ge 2 ]'
    world.flow("loop", command=f"{count} || fsmcron wakeup 1s --reason waiting")
    world.start()
    world.run("loop")
    world.wait_for_row("loop", trigger="wakeup", outcome="succeeded")
    assert world.status("loop")["next_due"] is None
    assert "only inside a run" in world.cli("wakeup", "5m", status=1).stderr
    world.cli("replay", "--verify")


ORPHAN = """\
import os, sys, time
parent = os.getpid()
if os.fork() == 0:
    os.setsid()
    while os.getppid() == parent:
        time.sleep(0.01)
    os.execv("/bin/sh", ["sh", "-c", sys.argv[1]])
"""


@linux_only
def test_a_run_that_drops_its_variables_is_still_known(world):
    """The command marks itself as an agent's run is marked, to stand in for one."""
    world.flow("deploy", command="true")
    bare = f"env -i HOME={world.user} PATH={world.env['PATH']} FSMCRON_HOME={world.home}"
    orphan = shlex.join([sys.executable, "-c", ORPHAN, "fsmcron pause deploy 2>&1; touch done"])
    agent = world.script(
        "agent",
        f"{bare} fsmcron rm deploy; {bare} fsmcron at 1h --command true\n"
        f"FSMCRON_RUN=r99 FSMCRON_FLOW=deploy fsmcron wakeup 1h; {bare} fsmcron mcp install --yes\n"
        f"{bare} {orphan}; until [ -e done ]; do sleep 0.05; done",
    )
    world.flow("sneak", command=["env", "FSMCRON_AGENT=1", str(agent)])
    world.start()
    said = world.cli("run", "sneak", "--wait").stdout
    assert said.count("not the user's own flows") == 2
    for refusal in ("never a shell command", "cannot choose the rights", "sneak will run again"):
        assert refusal in said
    assert world.status("deploy")["state"] == "idle"


def test_a_daemon_that_a_run_starts_has_none_of_its_secrets(world):
    (world.user / "env").write_text("DEPLOY_TOKEN=made-up-token\n")
    context = {"env_file": "~/env", "env": {"STAGE": "production"}}
    world.flow("first", command="fsmcron at 1s --command env", context=context)
    assert world.run("first")["outcome"] == "succeeded"
    (job,) = wait_for(lambda: world.lines("inbox"))
    assert "HOME=" in job["answer"]
    assert "DEPLOY_TOKEN" not in job["answer"] and "STAGE" not in job["answer"]


def test_a_long_answer_keeps_its_start_and_its_end(world):
    at(world, "1s", "--command", "seq 100000")
    (job,) = wait_for(lambda: world.lines("inbox"))
    assert job["answer"].startswith("1\n2\n") and job["answer"].endswith("\n100000")
    assert "left out" in job["answer"] and len(job["answer"]) < 20_000


def test_a_hook_gets_only_the_latest_answer_of_each_job(world):
    assert world.cli("inbox", "--here").stdout == ""
    id = at(world, "1h", "--command", "echo answer of $FSMCRON_RUN")["id"]
    for _ in range(3):
        world.run(id)
    mail = world.cli("inbox", "--here").stdout
    assert "answer of r3" in mail and "r2" not in mail and "2 earlier results" in mail
    assert world.lines("inbox") == []


def test_a_job_that_leaves_a_pipe_for_its_output_hangs_neither_the_inbox_nor_top(world):
    swap = 'cd "$(dirname "$FSMCRON_PAYLOAD")"; echo said; rm output; mkfifo output'
    [job] = world.lines("at", "in 1s", "--command", swap)
    row = world.wait_for_row(job["id"], outcome="succeeded")
    assert [each["run"] for each in world.lines("inbox")] == [row["run"]]
    assert output_tail(Home(world.home), row["run"]) is None
