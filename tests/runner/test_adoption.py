"""What becomes of a live run when the daemon dies, and when its keeper does too."""

import json
import subprocess

import psutil
import pytest

from fsmcron.keeper import journal
from tests.support.systems import linux_only
from tests.support.world import is_alive, pid_in, until_exists, wait_for


def start_job(world, command, **fields):
    world.flow("job", command=f'echo $$ > "$HOME/pid"; {command}', **fields)
    world.start()
    world.cli("run", "job")
    return psutil.Process(pid_in(world.user / "pid"))


def test_a_run_that_ends_with_the_daemon_dead_gets_its_true_result(world):
    start_job(world, f"{until_exists('go')}; echo woke; exit 7")
    world.crash()
    (world.user / "go").touch()
    [ended] = wait_for(lambda: world.lines("status")[0]["daemon"]["unrecorded"])
    assert ended["exit_code"] == 7
    world.start()
    [row] = world.history()
    assert (row["outcome"], row["exit_code"], row["evidence"]) == ("failed", 7, "woke")


def test_the_timeout_holds_with_the_daemon_dead(world):
    job = start_job(world, "sleep 600", safety={"timeout_seconds": 4})
    world.crash()
    wait_for(lambda: not is_alive(job.pid))
    world.start()
    world.wait_for_row("job", reason="timeout")


@linux_only
def test_leftovers_of_a_dead_keeper_are_ended_before_the_flow_runs_again(world):
    job = start_job(world, 'setsid sleep 600 & echo $! > "$HOME/stray"; exec env -i sleep 600')
    stray = pid_in(world.user / "stray")
    world.crash()
    job.parent().kill()
    world.start()
    world.wait_for_row("job", outcome="lost")
    assert not is_alive(job.pid) and not is_alive(stray)
    assert world.status("job")["failure_count"] == 1


def test_after_a_reboot_a_stranger_with_the_old_pid_is_left_alone(world):
    start_job(world, "sleep 600")
    [path] = wait_for(lambda: [p for p in world.home.glob("live/*") if b'"job"' in p.read_bytes()])
    world.crash()
    keeper = psutil.Process(journal.read_at(path)["job"][0]).parent()
    keeper.kill()
    world.close()
    stranger = subprocess.Popen(["sleep", "600"])
    try:
        born = journal.read_at(path)["job"][1]
        path.write_text(json.dumps({"job": [stranger.pid, born]}) + "\n")
        (world.home / "daemon.lock").write_text(str(stranger.pid))
        world.cli("stop")
        world.flow("job", command="true")
        world.start()
        assert [row["outcome"] for row in world.history()] == ["lost"]
        assert world.run("job")["outcome"] == "succeeded"
        assert stranger.poll() is None
    finally:
        stranger.kill()
        stranger.wait()


def test_the_real_verify_is_that_of_the_definition_that_ran(world):
    start_job(world, until_exists("go"), verify='echo old > "$HOME/checked"')
    world.flow("job", command="true", verify='echo new > "$HOME/checked"')
    wait_for(lambda: len(world.events("defined")) == 2, "the edit to be seen")
    (world.user / "go").touch()
    world.wait_for_row("job", outcome="succeeded")
    assert (world.user / "checked").read_text() == "old\n"


def test_a_run_is_not_handed_the_way_to_its_own_orders(world):
    forge = """echo '{"extend": 600, "result": {"code": 0}}' >> "$FSMCRON_STEP"; sleep 600"""
    world.flow("job", command=forge, safety={"timeout_seconds": 1})
    assert world.run("job")["reason"] == "timeout"


@pytest.mark.parametrize(
    ("copy", "command"),
    [
        ("cp -a home copy", ["pause", "job", "--home", "../copy"]),
        ("cp -a home copy", ["start", "--home", "../copy"]),
        ("mv home old; cp -a old home", ["start"]),
        ("rm -r home/live", ["start"]),
    ],
)
def test_a_run_whose_keeper_is_alive_is_never_signalled(world, copy, command):
    job = start_job(world, f"{until_exists('go')}; touch ~/finished")
    world.crash()
    subprocess.run(copy, shell=True, cwd=world.root, check=True)
    world.cli(*command)
    home = command[-2:] if "--home" in command else []
    [row] = wait_for(lambda: world.lines("history", "--all", *home))
    assert row["outcome"] == "lost" and is_alive(job.pid)
    (world.user / "go").touch()
    wait_for((world.user / "finished").exists)
