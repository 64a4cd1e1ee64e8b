"""One bad file, path, reader, hook or limit harms only itself."""

import fcntl
import json
import os
import subprocess
import threading

import pytest

from fsmcron.base import threads
from fsmcron.flow import folder
from tests.daemon.faults import before_daemon, block_paths, refuse_threads
from tests.support.world import pid_in, until_exists, wait_for


def test_any_exception_in_reading_a_file_is_that_files_own(tmp_path):
    def check_agent(flow):
        if flow.prompt:
            raise MemoryError("too much")
        return []

    (tmp_path / "bad.json").write_text('{"prompt": "hello"}')
    (tmp_path / "good.json").write_text('{"command": "true"}')
    bad, good = folder.Folder(str(tmp_path), check_agent).scan()
    assert bad.problems == ["it cannot be loaded: MemoryError: too much"] and good.flow


def test_a_daemon_starts_beside_a_bad_pattern_and_pipes(world):
    world.flow("pattern", command="true", failure_patterns=["(?a)(?u)x"])
    world.flow("vars", command="true", context={"env_file": "~/pipe"})
    world.flow("good", command="true")
    for path in (world.user / "pipe", world.home / "flows" / "pipe.json"):
        os.mkfifo(path)
    world.start()
    assert all(world.status(id)["error"] for id in ("pattern", "vars", "pipe"))
    assert world.run("good")["outcome"] == "succeeded"


def test_a_definition_or_a_request_that_the_rules_fail_on_is_refused_alone(world):
    before_daemon(
        world,
        """
        from fsmcron.core.decide import Core
        real = Core.decide
        def decide(self, input, *args, **options):
            events = real(self, input, *args, **options)
            if "poison" in repr(input):
                raise OverflowError
            return events
        Core.decide = decide
        """,
    )
    world.flow("bad", command="echo poison")
    world.flow("good", command="true")
    pid = world.start()
    assert "OverflowError" in world.status("bad")["error"]
    assert "OverflowError" in world.cli("cursor", "good", "--set", "poison", status=1).stderr
    assert world.run("good")["outcome"] == "succeeded" and world.start() == pid
    world.cli("replay", "--verify")


def test_a_call_that_blocks_holds_up_no_other_and_is_not_made_twice():
    release, calls = threading.Event(), []

    def call(path):
        calls.append(path)
        return release.wait() if path.startswith("dead") else path.upper()

    for _ in range(2):
        answers = threads.ask_each(call, ["dead1", "dead2", "fine"], seconds=0.2)
        assert [type(each) for each in answers.values()] == [threads.Blocked, threads.Blocked, str]
    assert sorted(calls) == ["dead1", "dead2", "fine", "fine"]
    release.set()
    wait_for(lambda: threads.ask_each(call, ["dead1"]) == {"dead1": True})


def test_blocked_paths_break_only_their_own_flows_until_they_answer(world):
    switch = block_paths(world)
    (mount := world.user / "mount").mkdir()
    (mount / "vars").write_text("A=b\n")
    world.flow("vars", command="true", context={"env_file": "~/mount/vars"})
    world.flow("inside", command="true", context={"working_directory": "~/mount"})
    world.flow("on-the-mount", command="true")
    world.flow("watcher", command="true", on=[{"files": ["~/mount/*.txt"]}])
    world.flow("good", command="true")
    harmed = ("vars", "inside", "on-the-mount")
    world.start()
    switch.write_text("mount")
    world.flow("new", command="true")
    assert world.run("new")["outcome"] == "succeeded"
    assert all("does not answer" in world.status(id)["error"] for id in harmed)
    assert "does not answer" in wait_for(lambda: world.events("trigger_failed"))[0]["error"]
    world.crash()
    world.start()
    assert world.run("good")["outcome"] == "succeeded"
    switch.unlink()
    for id in harmed:
        world.wait_for_status(id, error=None)


@pytest.mark.parametrize("word", ["config.json", "/flows"])
def test_an_idle_daemon_tells_of_blocked_settings_or_a_blocked_folder(world, word):
    switch = block_paths(world)
    world.config()
    world.flow("job", command="true")
    world.start()
    switch.write_text(word)
    wait_for(lambda: "does not answer; look" in world.cli("status", "--check", status=None).stderr)
    switch.unlink()
    wait_for(lambda: world.cli("status", "--check", status=None).returncode == 0)
    assert not world.events("removed")


def test_an_env_file_that_blocks_at_launch_delays_only_its_own_run(world):
    """As behind macOS's privacy prompt, `stat` works and `open` waits."""
    switch = block_paths(world, ("open",))
    (world.user / "vars").write_text("WORD=hello\n")
    world.flow("slow", command="echo $WORD", context={"env_file": "~/vars"})
    world.flow("good", command="true")
    world.start()
    switch.write_text("vars")
    world.cli("run", "slow")
    assert world.run("good")["outcome"] == "succeeded"
    switch.unlink()
    world.wait_for_row("slow", outcome="succeeded")
    assert world.cli("logs", "slow").stdout == "hello\n"
    switch.write_text("vars")
    row = world.run("slow")
    assert row["reason"] == "spawn" and "does not answer" in str(row)


def test_with_no_room_for_threads_runs_still_end_and_all_else_catches_up(world):
    switch = refuse_threads(world)
    world.flow("job", command=f"echo $$ > ~/pid; {until_exists('go')}; exit 3")
    world.start()
    switch.touch()
    world.flow("stream", command="true", on=[{"stream": "echo line; sleep 600"}])
    world.cli("run", "job")
    pid_in(world.user / "pid")
    world.crash()
    pid = world.start()
    (world.user / "go").touch()
    world.wait_for_row("job", outcome="failed", exit_code=3)
    switch.unlink()
    world.wait_for_row("stream", outcome="succeeded")
    banners = world.root / "banners"
    wait_for(lambda: banners.exists() and "job failed" in banners.read_text())
    assert world.start() == pid


def test_a_reader_of_stderr_that_stops_reading_stops_nothing(world):
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETFL, os.O_NONBLOCK)
    with pytest.raises(BlockingIOError):
        while True:
            os.write(writer, b"\n" * 512)
    os.set_blocking(writer, True)
    world.flow("job", command="true", schedule={"every": "1s"})
    daemon = world.spawn("daemon", stderr=writer, stdout=subprocess.DEVNULL)
    os.close(writer)
    world.wait_for_row("job", outcome="succeeded")
    world.cli("stop")
    assert daemon.wait() == 0
    os.close(reader)


def test_a_hung_hook_delays_no_other_destination(world):
    heard = world.root / "heard"
    hooks = {"hung": {"command": "sleep 600"}, "fine": {"command": f"cat >> {heard}"}}
    world.config(destinations=hooks, notify={"to": ["hung", "fine"]})
    ids = [f"job{number}" for number in range(5)]
    for id in ids:
        world.flow(id, command="exit 1")
    world.start()
    for count, id in enumerate(ids, 1):
        world.run(id)
        wait_for(lambda count=count: heard.exists() and heard.read_text().count("\n") == count)
    assert [json.loads(line)["flow"] for line in heard.read_text().splitlines()] == ids
    assert not world.events("alert_tried")  # the hung hook has not yet run out of time
