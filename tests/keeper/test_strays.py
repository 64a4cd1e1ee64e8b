"""Whatever a run leaves behind is ended, and nothing else is, whichever sign of it is missing."""

import os
import subprocess
import sys

import psutil
import pytest

from fsmcron.base import platform
from fsmcron.keeper import journal, strays
from tests.support.systems import either_system, use_mac
from tests.support.world import is_alive, pid_in, until_exists, wait_for

__all__ = ["either_system"]

NOTE = 'echo $! > "$HOME/stray"'
# With no mark and no pipe of the keeper's, and orphaned at once. It keeps HOME, to be cleared up.
UNMARKED = f'(env -i HOME="$HOME" sleep 600 >/dev/null 2>&1 & {NOTE})'


def python(code):
    return f"{sys.executable} -c 'import os, subprocess as s; {code}'"


def spawning(options, argv='["sleep", "600"]'):
    quiet = "stdout=s.DEVNULL, stderr=s.DEVNULL"
    return python(f"print(s.Popen({argv}, {quiet}, {options}).pid)") + ' > "$HOME/stray"'


LEAVINGS = {
    "in its group": UNMARKED,
    "in another group": spawning("process_group=0"),
    "in another session": spawning(
        "start_new_session=True", f'["{sys.executable}", "-c", "import time; time.sleep(600)"]'
    ),
    "in the session of another stray": python(
        'os.setsid(); os.system("sleep 600 & echo $! > ~/stray"); __import__("time").sleep(600)'
    )
    + ' & until [ -s "$HOME/stray" ]; do sleep 0.05; done',
}


@pytest.mark.parametrize("where", LEAVINGS)
def test_a_stray_ends_with_its_run(world, either_system, where):
    world.flow("job", command=LEAVINGS[where])
    assert world.run("job")["outcome"] == "succeeded"
    assert not is_alive(pid_in(world.user / "stray"))


@pytest.mark.parametrize("interactive", [False, True])
def test_on_a_mac_a_stray_ends_at_the_timeout(world, tmux, interactive):
    use_mac(world)
    command = f"trap '' HUP; {UNMARKED}; sleep 600"
    world.flow("job", command=command, interactive=interactive, safety={"timeout_seconds": 1})
    assert world.run("job")["reason"] == "timeout"
    assert not is_alive(pid_in(world.user / "stray"))


def test_on_a_mac_other_runs_and_a_daemon_that_the_run_started_are_spared(world):
    use_mac(world)
    world.flow("long", command=f'touch "$HOME/up"; {until_exists("go")}')
    world.flow(
        "job", command=f"fsmcron restart; fsmcron run long; {until_exists('up')}; {UNMARKED}"
    )
    world.start()
    assert world.run("job")["outcome"] == "succeeded"
    assert world.lines("status")[0]["daemon"]["running"]
    (world.user / "go").touch()
    world.wait_for_row("long", outcome="succeeded")


def test_on_a_mac_a_short_run_has_no_older_process_looked_at(world):
    mac = use_mac(world, [("keeper/child.py", "STEP_SECONDS = 2.0", "STEP_SECONDS = 60")])
    world.flow("job", command="true")
    daemon = world.start()
    assert world.run("job")["outcome"] == "succeeded"
    assert mac.noted("looks") and daemon not in mac.noted("looks")


def test_on_a_mac_a_streams_stray_ends_with_the_daemon(world):
    use_mac(world)
    world.flow("job", command="true", on=[{"stream": f"{UNMARKED}; sleep 600"}])
    world.start()
    stray = pid_in(world.user / "stray")
    world.crash()
    wait_for(lambda: not is_alive(stray))


def start_job(world, command):
    """Returns its child and its journal, once the keeper has vouched for the stray."""
    world.flow("job", command=f'{command}; echo $$ > "$HOME/pid"; {until_exists("go")}')
    world.start()
    world.cli("run", "job")
    child = psutil.Process(pid_in(world.user / "pid"))
    [path] = world.home.glob("live/*")
    seen = journal.read_at(path).get("session")
    wait_for(lambda: journal.read_at(path).get("session") != seen, "the session to be noted")
    return child, path


def test_strays_of_a_dead_keeper_are_ended(world, either_system):
    child, _ = start_job(world, UNMARKED)
    child.parent().kill()
    world.wait_for_row("job", outcome="lost")
    assert not is_alive(child.pid) and not is_alive(pid_in(world.user / "stray"))


def test_a_session_is_found_with_the_keeper_and_the_child_both_gone(world, either_system):
    child, path = start_job(world, UNMARKED)
    keeper, stray = child.parent(), pid_in(world.user / "stray")

    def sweep():
        code = (
            "import sys; from fsmcron.keeper import journal, strays;"
            "found = strays.living_session(journal.read_at(sys.argv[1]));"
            "print(found, strays.end_all('no mark', None, session=found))"
        )
        command = [sys.executable, "-P", "-c", code, path]
        return subprocess.check_output(command, env=world.env, text=True).split()

    world.crash()
    assert sweep() == ["None", "True"] and is_alive(stray)  # a living keeper minds its own
    for process in (keeper, child):
        process.kill()
        wait_for(lambda process=process: not is_alive(process.pid))
    assert sweep() == [str(keeper.pid), "True"] and not is_alive(stray)


def test_strays_are_ended_by_a_daemon_that_finds_keeper_and_child_gone(world, either_system):
    child, _ = start_job(world, UNMARKED)
    world.crash()
    for process in (child.parent(), child):
        process.kill()
        wait_for(lambda process=process: not is_alive(process.pid))
    world.start()
    world.wait_for_row("job", outcome="lost")
    assert not is_alive(pid_in(world.user / "stray"))


def test_on_a_mac_a_stream_ends_with_its_killed_keeper(world):
    use_mac(world)
    world.flow("job", command="true", on=[{"stream": 'echo $$ > "$HOME/pid"; exec sleep 600'}])
    world.start()
    stream = psutil.Process(pid_in(world.user / "pid"))
    stream.parent().kill()
    wait_for(lambda: not is_alive(stream.pid))


def test_a_strangers_session_with_a_dead_keepers_number_is_not_taken_for_it(world):
    earlier = platform.birth_now()
    wait_for(lambda: platform.birth_now() != earlier)
    leader = subprocess.Popen(["sh", "-c", UNMARKED], env=world.env, start_new_session=True)
    leader.wait()
    stranger, now = pid_in(world.user / "stray"), platform.birth_now()
    assert os.getsid(stranger) == leader.pid
    boot, colon, _ = now.rpartition(":")
    later = f"{boot}{colon}1e18"
    for births in ((earlier, earlier), (later, later), ("old:0", "old:1e18"), ("", "?"), ()):
        assert strays.living_session({"session": [leader.pid, *births]}) is None
    assert strays.living_session({"session": [leader.pid, earlier, now]}) == leader.pid


def test_on_a_mac_a_system_error_costs_no_result_and_no_thread(world):
    use_mac(world).set(exiting=True)
    child, _ = start_job(world, UNMARKED)
    child.parent().kill()
    world.wait_for_row("job", outcome="lost")
    assert not is_alive(pid_in(world.user / "stray"))
    (world.user / "go").touch()
    assert world.run("job")["outcome"] == "succeeded"
    assert not is_alive(pid_in(world.user / "stray"))


def test_a_sweep_that_cannot_list_processes_tries_again(world):
    mac = use_mac(world)
    start_job(world, UNMARKED)
    mac.set(no_descriptors=True)
    (world.user / "go").touch()
    wait_for(lambda: mac.noted("refusals"))
    mac.set(no_descriptors=False)
    world.wait_for_row("job", outcome="succeeded")
    assert not is_alive(pid_in(world.user / "stray"))


def test_a_sweep_that_never_works_still_ends_the_child_and_gives_the_result(world):
    mac = use_mac(world, [("keeper/strays.py", "UP_SECONDS = 15.0", "UP_SECONDS = 0.2")])
    world.flow("job", command='echo $$ > "$HOME/pid"; sleep 600', safety={"timeout_seconds": 1})
    world.start()
    mac.set(no_descriptors=True)
    assert world.run("job")["reason"] == "timeout"
    wait_for(lambda: not is_alive(pid_in(world.user / "pid")))
