"""A real daemon, real files and real commands."""

import json
import shutil
import signal
import subprocess

import psutil
import pytest

from tests.support.world import is_alive, pid_in, until_exists, wait_for

EVERY_SECOND = {"every": "1s"}


def test_a_scheduled_command_runs_with_its_context(world):
    (world.user / "mon café").mkdir()
    (world.user / "vars").write_text("FROM_FILE=two\n")
    context = {"working_directory": "~/mon café", "env": {"OWN": "one"}, "env_file": "~/vars"}
    command = 'cat; echo "$(pwd) $OWN $FROM_FILE $FSMCRON_FLOW $FSMCRON_RUN $FSMCRON_DUE"'
    world.flow("job", command=command, schedule=EVERY_SECOND, context=context)
    world.start()
    row = world.wait_for_row("job", outcome="succeeded", trigger="schedule", exit_code=0)
    printed = world.cli("logs", "job", "--run", row["run"]).stdout
    assert printed == f"{world.user}/mon café one two job {row['run']} {row['due']}\n"


def test_five_failures_trip_the_breaker_and_resume_clears_it(world):
    world.flow("job", command='test -e "$HOME/mended"', schedule=EVERY_SECOND)
    world.start()
    world.wait_for_status("job", state="paused", paused_reason="circuit_breaker", failure_count=5)
    world.wait_for_row("job", outcome="skipped", reason="paused")
    assert [row["outcome"] for row in world.history("job")].count("failed") == 5
    assert "circuit breaker" in world.cli("status", "--check", status=1).stderr
    (world.user / "mended").touch()
    world.cli("resume", "job")
    assert world.status("job")["failure_count"] == 0
    world.wait_for_row("job", outcome="succeeded")
    world.cli("status", "--check")


def test_answers_are_the_same_without_the_cache(world):
    world.flow("good", command="true", schedule=EVERY_SECOND)
    world.flow("bad", command="false", schedule=EVERY_SECOND, safety={"max_failures": 1})
    world.start()
    world.wait_for_row("bad", reason="paused")
    world.cli("stop", "--kill")

    def answers():
        return [world.cli(name, "--json").stdout for name in ("status", "history", "replay")]

    before = answers()
    assert (world.home / "cache" / "snapshot").exists()
    shutil.rmtree(world.home / "cache")
    assert answers() == before
    world.cli("replay", "--verify")


def test_files_take_effect_without_a_restart_or_disturbing_a_run(world):
    world.start()
    path = world.flow("job", command=f"{until_exists('go')}; echo old", schedule=EVERY_SECOND)
    first = world.wait_for_row("job", outcome="running")
    world.flow("job", command="echo new", schedule=EVERY_SECOND)
    wait_for(lambda: len(world.events("defined")) == 2)
    world.wait_for_row("job", reason="overlap")
    (world.user / "go").touch()
    world.wait_for_row("job", run=first["run"], outcome="succeeded")
    assert world.cli("logs", "job", "--run", first["run"]).stdout == "old\n"
    wait_for(lambda: world.cli("logs", "job").stdout == "new\n")
    path.unlink()
    wait_for(lambda: world.status("job") is None)


def test_the_target_of_a_symlink_is_watched(world):
    target = world.user / "real.json"
    target.write_text('{"command": "true", "name": "before"}')
    (world.home / "flows" / "job.json").symlink_to(target)
    world.start()
    target.write_text('{"command": "true", "name": "after"}')
    world.wait_for_status("job", name="after")


def test_a_broken_file_holds_its_own_slots_until_it_is_mended(world):
    path = world.flow("file-name", command="true")
    path.write_text(json.dumps({"id": "job", "command": "true", "schedule": EVERY_SECOND}))
    world.flow("other", command="true")
    world.start()
    good = path.read_text()
    path.write_text(good[:-1])
    flow = world.wait_for_status("job", held_reason="invalid", state="gated")
    assert flow["error"].startswith("file-name.json: line 1")
    assert world.run("other")["outcome"] == "succeeded"
    path.write_text(good)
    world.wait_for_status("job", error=None, held_reason=None)


def test_what_the_machine_lacks_is_named_and_noticed_when_it_comes(world):
    world.flow("job", command="true", context={"working_directory": "~/later"})
    world.flow("agent", prompt="hi", context={"env": {"PATH": str(world.bin)}})
    world.start()
    assert "there is no directory" in world.status("job")["error"]
    assert "claude is not on PATH" in world.status("agent")["error"]
    (world.user / "later").mkdir()
    world.wait_for_status("job", error=None)


@pytest.mark.parametrize(
    ("preflight", "outcome", "reason"),
    [
        ({"command": "echo ' success '", "skip_when": "success"}, "skipped", "preflight"),
        ({"command": "echo failure; echo noise >&2", "skip_when": "success"}, "succeeded", None),
        ({"command": "exit 1", "skip_when": "success"}, "skipped", "preflight_error"),
        ({"command": "exit 1"}, "skipped", "preflight"),
        ({"command": "echo offline >&2; exit 1"}, "skipped", "preflight_error"),
        ({"command": "sleep 600", "timeout_seconds": 0.2}, "skipped", "preflight_error"),
        ({"command": ["no-such-program"]}, "skipped", "preflight_error"),
        ([{"command": "true"}, {"command": "false"}], "skipped", "preflight"),
    ],
)
def test_gates(world, preflight, outcome, reason):
    world.flow("job", command="true", preflight=preflight)
    row = world.run("job")
    assert (row["outcome"], row["reason"]) == (outcome, reason)
    assert bool(list((world.home / "runs").iterdir())) == (outcome == "succeeded")


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"command": "exit 7"}, "exit"),
        ({"command": "kill -SEGV $$"}, "signal"),
        ({"command": ["no-such-program"]}, "spawn"),
        ({"command": "echo 'ERROR: no'", "failure_patterns": ["^ERROR"]}, "pattern"),
        ({"command": "true", "verify": "false"}, "verify"),
        (
            {"command": "trap 'exit 0' TERM; sleep 600", "safety": {"timeout_seconds": 0.3}},
            "timeout",
        ),
    ],
)
def test_failures(world, fields, reason):
    world.flow("job", **fields)
    row = world.run("job")
    assert (row["outcome"], row["reason"]) == ("failed", reason)


def test_an_unhealthy_machine_holds_slots_until_its_settings_change(world):
    world.config(health_check="echo no network >&2; exit 1")
    world.flow("job", command="true")
    world.start()
    world.cli("run", "job")
    assert "no network" in world.wait_for_row("job", outcome="held", reason="unhealthy")["detail"]
    world.config()
    world.wait_for_row("job", outcome="succeeded")


def test_after_downtime_only_the_latest_slot_runs(world):
    world.flow("job", command="true", schedule=EVERY_SECOND)
    daemon = psutil.Process(world.start())
    world.cli("stop")
    due = world.status("job")["next_due"]
    wait_for(
        lambda: (
            world.lines("next", "job", "--after", due)[2]["due"]
            < world.lines("next", "job")[0]["due"]
        )
    )
    assert not is_alive(daemon.pid)
    world.start()
    missed = world.wait_for_row("job", outcome="missed", reason="down", due=due)
    assert missed["count"] >= 2
    world.cli("replay", "--verify")


def test_a_second_daemon_and_broken_settings_get_plain_messages(world):
    pid = world.start()
    assert world.start() == pid
    assert f"already running on {world.home} (pid {pid})" in world.cli("daemon", status=1).stderr
    world.config(max_concurent_agents=2)
    wait_for(lambda: "did you mean" in world.cli("status", "--check", status=None).stderr)
    world.cli("restart", status=1)
    assert world.start() == pid
    world.cli("stop")
    assert "did you mean max_concurrent_agents?" in world.cli("start", status=1).stderr


def test_the_daemon_logs_json_lines_and_opens_no_port(world):
    world.flow("job", command="exit 3")
    daemon = world.spawn("daemon", stderr=subprocess.PIPE)
    while json.loads(daemon.stderr.readline())["event"] != "daemon_ready":
        pass
    run = world.run("job")["run"]
    assert psutil.Process(daemon.pid).net_connections("inet") == []
    daemon.send_signal(signal.SIGTERM)
    lines = [json.loads(line) for line in daemon.stderr]
    assert daemon.wait() == 0
    assert all({"time", "level", "event"} <= line.keys() for line in lines)
    failed = {
        "flow": "job",
        "run": run,
        "source": "running",
        "destination": "failed",
        "reason": "exit",
    }
    assert any(failed.items() <= line.items() for line in lines)


def test_the_background_log_is_rotated(world):
    world.home.joinpath("daemon.log").write_bytes(b"{}\n" * 4_000_000)
    world.start()
    wait_for(lambda: (world.home / "daemon.log.1").exists())
    assert (world.home / "daemon.log").stat().st_size < 10_000


def test_a_stuck_daemon_fails_the_check_and_can_be_restarted(world):
    world.flow("job", command="true", schedule=EVERY_SECOND)
    pid = world.start()
    psutil.Process(pid).suspend()
    wait_for(lambda: "job is overdue" in world.cli("status", "--check", status=1).stderr)
    assert world.lines("restart")[0]["pid"] != pid


def test_stop_leaves_runs_and_stop_kill_ends_them(world):
    world.flow("job", command='echo $$ > "$HOME/pid"; sleep 600')
    world.start()
    world.cli("run", "job")
    pid = pid_in(world.user / "pid")
    world.cli("restart")
    assert is_alive(pid) and world.status("job")["state"] == "running"
    world.cli("stop", "--kill")
    assert not is_alive(pid)
    assert [row["outcome"] for row in world.history()] == ["killed"]


def test_a_retargeted_folder_link_and_a_vanished_directory_are_noticed(world):
    for name in ("one", "two"):
        (world.user / name).mkdir()
        flow = {"command": "true", "name": name, "context": {"working_directory": "~/app"}}
        (world.user / name / "job.json").write_text(json.dumps(flow))
    (world.user / "app").mkdir()
    (world.user / "current").symlink_to("one")
    (world.home / "flows" / "job.json").symlink_to(world.user / "current" / "job.json")
    world.start()
    (world.user / "next").symlink_to("two")
    (world.user / "next").rename(world.user / "current")
    world.wait_for_status("job", name="two", error=None)
    (world.user / "app").rmdir()
    assert "no directory" in wait_for(lambda: world.status("job")["error"])
