"""Commands in real tmux, with a person at a real terminal."""

import subprocess

import pytest

from tests.support.terminal import Terminal
from tests.support.world import until_exists, wait_for

pytestmark = pytest.mark.usefixtures("tmux")


def test_a_quick_run_keeps_all_its_output_and_its_status(world):
    (world.user / ".tmux.conf").write_text("set -g destroy-unattached on\n")
    awkward = world.user / "#(touch pwned) 100%;"
    awkward.mkdir()
    command = ["sh", "-c", 'test -t 0 && seq 3000 && pwd && echo "$1"; exit 7', "sh", "#S end;"]
    world.flow(
        "job", command=command, interactive=True, context={"working_directory": str(awkward)}
    )
    assert world.run("job")["exit_code"] == 7
    lines = world.cli("logs", "job").stdout.splitlines()
    assert lines == [*map(str, range(1, 3001)), str(awkward), "#S end;"]
    wait_for(lambda: not world.processes(), "the tmux server to leave")


def test_a_home_with_format_characters_in_its_path(world):
    home = world.root / "a #S 100%Y 'b'"
    world.home.rename(home)
    world.home, world.env["FSMCRON_HOME"] = home, str(home)
    world.flow("job", command="echo shown", interactive=True)
    assert world.run("job")["outcome"] == "succeeded"
    assert world.cli("logs", "job").stdout.strip() == "shown"


def test_a_person_attaches_from_another_tmux_and_stops_the_timeout(world):
    command = 'echo ready; read answer; echo "got $answer"'
    world.flow("job", command=command, interactive=True, safety={"timeout_seconds": 8})
    world.flow("timer", command="sleep 600", safety={"timeout_seconds": 9})
    world.start()
    world.cli("run", "job")
    person = Terminal(world, *world.command("attach", "job"))
    person.wait_for("ready")
    wait_for(lambda: world.lines("list-sessions")[0]["attached"])
    assert world.run("timer")["reason"] == "timeout"
    world.crash()
    person.type("a correction")
    person.press("Enter")
    world.start()
    world.wait_for_row("job", outcome="succeeded")
    assert "got a correction" in world.cli("logs", "job").stdout


def test_killing_one_session_leaves_one_with_a_longer_name(world):
    for id in ("job-1", "job-12"):
        world.flow(id, command=f"echo up; {until_exists('go')}", interactive=True)
    world.start()
    for id in ("job-1", "job-12"):
        world.cli("run", id)
        wait_for(lambda id=id: "up" in world.cli("logs", id).stdout)
    assert "needs a terminal" in world.cli("attach", "job-1", status=1).stderr
    world.cli("kill", "job-1")
    assert [session["flow"] for session in world.lines("list-sessions")] == ["job-12"]
    (world.user / "go").touch()
    world.wait_for_row("job-12", outcome="succeeded")
    assert "is not running" in world.cli("attach", "job-12", status=1).stderr


def test_a_session_killed_from_outside_is_no_success(world, tmux):
    world.flow("job", command="trap 'exit 0' HUP TERM; echo up; sleep 600", interactive=True)
    world.start()
    world.cli("run", "job")
    wait_for(lambda: "up" in world.cli("logs", "job").stdout)
    subprocess.run(
        [tmux, "-S", world.lines("list-sessions")[0]["socket"], "kill-server"], check=True
    )
    world.wait_for_row("job", outcome="failed", reason="signal")
