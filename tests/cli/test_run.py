import signal
import subprocess

import pytest

from tests.support.world import is_alive, pid_in, until_exists, wait_for


def test_with_the_daemon_down_plain_run_says_so_and_wait_works(world):
    world.flow("job", command="echo hello")
    world.flow("other", command="true", schedule={"at": "2020-01-01", "catch_up_seconds": False})
    assert "daemon is not running" in world.cli("run", "job", status=1).stderr
    assert world.history() == []
    assert world.cli("run", "job", "--wait").stdout == "hello\n"
    assert [row["flow"] for row in world.history()] == ["job"]


def test_exit_statuses_and_force(world):
    world.flow("job", command="exit 5")
    world.cli("run", "job", "--wait", status=1)
    world.cli("pause", "job")
    assert "paused by" in world.cli("run", "job", "--wait", status=3).stderr
    assert world.run("job", "--force")["exit_code"] == 5
    assert world.status("job")["state"] == "paused"
    world.cli("run", status=2)
    assert "did you mean job?" in world.cli("run", "jbo", "--wait", status=1).stderr
    assert "did you mean status?" in world.cli("stauts", status=2).stderr


def test_ctrl_c_kills_the_run(world):
    world.flow("job", command='echo $$ > "$HOME/pid"; sleep 600')
    waiting = world.spawn("run", "job", "--wait", stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    pid = pid_in(world.user / "pid")
    waiting.send_signal(signal.SIGINT)
    assert waiting.wait() == 1
    assert not is_alive(pid)
    assert world.history()[0]["outcome"] == "killed"


def test_a_daemon_that_starts_adopts_the_run(world):
    world.flow("job", command=f"echo before; {until_exists('go')}; echo after")
    waiting = world.spawn("run", "job", "--wait", stdout=subprocess.PIPE)
    assert waiting.stdout.readline() == "before\n"
    following = world.spawn("logs", "job", "-f", stdout=subprocess.PIPE)
    assert world.run("job")["reason"] == "overlap"
    world.start()
    (world.user / "go").touch()
    assert (waiting.stdout.read(), waiting.wait()) == ("after\n", 0)
    assert following.stdout.read() == "before\nafter\n"
    assert [row["outcome"] for row in world.history()] == ["succeeded", "skipped"]
    world.cli("replay", "--verify")


def test_wait_says_what_it_is_held_for(world):
    world.flow("first", command=until_exists("go"), safety={"lock": "repo"})
    world.flow("second", command="true", safety={"lock": "repo"})
    world.spawn("run", "first", "--wait")
    world.wait_for_row("first", outcome="running")
    second = world.spawn("run", "second", "--wait", stderr=subprocess.PIPE)
    assert "held for lock: the flow first holds the lock repo" in second.stderr.readline()
    (world.user / "go").touch()
    assert second.wait() == 0


def test_a_file_saved_a_moment_ago_is_the_one_that_runs(world):
    world.start()
    for word in ("one", "two"):
        world.flow("job", command=f"echo {word}")
        assert world.cli("run", "job", "--wait").stdout == f"{word}\n"


def test_extend_outlasts_the_timeout_with_the_daemon_down(world):
    world.flow("job", command=until_exists("go"), safety={"timeout_seconds": 6})
    world.flow("timer", command="sleep 600", safety={"timeout_seconds": 7})
    waiting = world.spawn("run", "job", "--wait")
    wait_for(world.history)
    world.cli("extend", "job", "1h")
    assert world.run("timer")["reason"] == "timeout"
    (world.user / "go").touch()
    assert waiting.wait() == 0


@pytest.mark.parametrize("has_daemon", [False, True])
def test_wait_gives_up_on_a_broken_flow_and_leaves_nothing_to_run_later(world, has_daemon):
    if has_daemon:
        world.start()
    world.flow("job", command="echo ran", context={"working_directory": "~/later"})
    assert "there is no directory" in world.cli("run", "job", "--wait", status=1).stderr
    world.flow("job", comand="echo ran")
    assert "did you mean command?" in world.cli("run", "job", "--wait", status=1).stderr
    world.flow("job", command="echo ran")
    assert world.cli("run", "job", "--wait").stdout == "ran\n"
    assert sum(row["attempts"] for row in world.history()) == 1


def test_with_no_daemon_a_follower_still_gets_its_event(world):
    world.flow("leader", command="true")
    world.flow("follower", command="true", on=[{"after": "leader"}])
    world.flow("unseen", command="true")
    world.run("leader")
    assert world.lines("status")[0]["daemon"]["unloaded"] == ["unseen.json"]
    assert "when it starts" in world.cli("why", "unseen", status=1).stderr
    world.start()
    world.wait_for_row("follower", trigger="after", outcome="succeeded")


def test_waiting_does_not_hang_on_pipes_in_the_runs_folder(world):
    swap = 'cd "$(dirname "$FSMCRON_PAYLOAD")"; rm output; mkfifo output agent.json; sleep 0.5'
    world.flow("job", command=swap)
    assert "succeeded" in world.cli("run", "job", "--wait").stderr


def test_a_trial_passes_a_pause_meets_its_gate_and_delivers_only_when_approved(world):
    gate, send = 'test -e "$HOME/work"', {"command": 'touch "$HOME/sent"'}
    world.flow("job", command="true", preflight=gate, deliver=send)
    world.cli("pause", "job")
    assert "preflight" in world.cli("run", "job", "--trial", status=3).stderr
    (world.user / "work").touch()
    assert "it is a trial" in world.cli("run", "job", "--trial", status=4).stderr
    assert not (world.user / "sent").exists()
    world.cli("approve", "job", "--wait")
    assert (world.user / "sent").exists() and world.status("job")["state"] == "paused"
