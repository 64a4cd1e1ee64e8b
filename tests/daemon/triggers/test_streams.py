"""`on: stream`, with real commands."""

import os
import signal

import psutil
import pytest

from fsmcron.daemon.triggers.stream import CUT, LINE_BYTES, Lines
from tests.support.world import is_alive, wait_for

COLLECT = 'cat "$FSMCRON_PAYLOAD" >> seen'
# It takes a second to die, and notes whether an earlier copy is still alive.
SLOW_TO_DIE = (
    "for pid in $(cat pids); do ps -o stat= -p $pid | grep -v Z >> twice; done; echo $$ >> pids;"
    " trap 'sleep 1; exit' TERM; while :; do sleep 0.1; done"
)


def lines_of(world, name="seen"):
    path = world.user / name
    return path.read_text().splitlines() if path.exists() else []


def pids(world, count):
    wait_for(lambda: len(lines_of(world, "pids")) >= count, f"copy {count} of the stream")
    return [int(pid) for pid in lines_of(world, "pids")]


def test_every_line_of_a_burst_arrives_once_and_in_order(world):
    world.flow("tail", command=COLLECT, on=[{"stream": "seq 200000; sleep 600"}])
    world.start()
    wait_for(lambda: len(lines_of(world)) >= 200_000, "all the lines")
    assert lines_of(world) == [str(n) for n in range(1, 200_001)]
    assert len(world.events("queued")) < 100
    world.cli("replay", "--verify")


def test_lines_are_rejoined_and_capped():
    lines = Lines()
    chunks = [b"o", b"ne\r\n\n", *[b"x" * LINE_BYTES] * 50, b"\nlast", b""]
    assert b"".join(map(lines.take, chunks)) == b"one\n" + b"x" * LINE_BYTES + CUT + b"\nlast\n"


def test_a_command_that_dies_is_restarted_and_the_log_says_why(world):
    stream = 'printf "$WORD"; echo "no route with $TOKEN" >&2; exit 3'
    env = {"WORD": "hi", "TOKEN": "made-up-token"}
    world.flow("tail", command=COLLECT, on=[{"stream": stream}], context={"env": env})
    world.start()
    wait_for(lambda: lines_of(world)[:2] == ["hi", "hi"], "a restart")
    error = wait_for(lambda: world.status("tail")["trigger_error"])
    assert "status 3: no route with [secret]" in error
    assert "a trigger is not working" in world.events("alert_raised")[0]["alert"]["title"]
    log = (world.home / "daemon.log").read_text
    wait_for(lambda: '"again_in":2' in log().replace(" ", ""), "the wait to double")
    assert "made-up-token" not in log()
    world.flow("tail", command=COLLECT)
    world.wait_for_status("tail", trigger_error=None)


@pytest.mark.parametrize("guard_too", [False, True])
def test_a_stream_never_runs_twice_across_a_crash(world, guard_too):
    (world.user / "pids").touch()
    world.flow("tail", command=COLLECT, on=[{"stream": SLOW_TO_DIE}])
    daemon = world.start()
    (first,) = pids(world, 1)
    if guard_too:
        os.kill(daemon, signal.SIGSTOP)
        psutil.Process(first).parent().kill()
    os.kill(daemon, signal.SIGKILL)
    wait_for(lambda: not is_alive(daemon))
    world.start()
    second = pids(world, 2)[1]
    assert not is_alive(first) and lines_of(world, "twice") == []
    world.crash()
    wait_for(lambda: not is_alive(second), "the stream to end with the daemon")


def test_a_stream_whose_keeper_is_killed_is_replaced(world):
    world.flow("tail", command="true", on=[{"stream": "echo $$ >> pids; sleep 600; true"}])
    world.start()
    (first,) = pids(world, 1)
    psutil.Process(first).parent().kill()
    assert is_alive(pids(world, 2)[1]) and not is_alive(first)


def test_a_stream_follows_its_flow_and_stops_with_the_daemon(world):
    stream = "echo $$ >> pids; sleep 600 & echo $! > child; wait"
    world.flow("tail", command="true", on=[{"stream": stream}])
    world.start()
    (first,) = pids(world, 1)
    world.flow("tail", command=COLLECT, on=[{"stream": stream}, {"stream": "echo hi; sleep 600"}])
    wait_for(lambda: lines_of(world) == ["hi"], "the second stream")
    assert pids(world, 1) == [first] and is_alive(first)
    child = int(lines_of(world, "child")[0])
    world.cli("rm", "tail")
    wait_for(lambda: not is_alive(first) and not is_alive(child), "the stream to end")
    world.flow("tail", command="true", on=[{"stream": stream}])
    second = pids(world, 2)[1]
    world.cli("stop")
    assert not is_alive(second)


def test_a_flood_does_not_hold_up_the_daemon(world):
    world.flow("flood", command="true", on=[{"stream": "yes"}])
    world.flow("other", command="true")
    world.start()
    world.wait_for_row("flood", outcome="succeeded")
    assert world.run("other")["outcome"] == "succeeded"
    world.cli("stop")
    assert not [each for each in world.processes() if each.info["name"] == "yes"]
