"""No job outlives its run, fills the disk or delays another flow."""

import socket

import psutil
import pytest

from tests.support.systems import linux_only
from tests.support.world import is_alive, pid_in, until_exists, wait_for

STRAY = """sh -c 'trap "" TERM; echo $$ > "$HOME/pid"; while :; do sleep 1; done'"""
WAIT_FOR_STRAY = 'until [ -s "$HOME/pid" ]; do sleep 0.05; done'


@linux_only
@pytest.mark.parametrize("launch", ["{} &", "(setsid env -i HOME=$HOME PATH=$PATH {} &);"])
@pytest.mark.parametrize(("then", "outcome"), [("true", "succeeded"), ("sleep 600", "failed")])
def test_a_stray_that_ignores_sigterm_does_not_outlive_its_run(world, launch, then, outcome):
    command = f"{launch.format(STRAY)} {WAIT_FOR_STRAY}; {then}"
    world.flow("job", command=command, safety={"timeout_seconds": outcome == "failed" and 2})
    assert world.run("job")["outcome"] == outcome
    assert not is_alive(pid_in(world.user / "pid"))


def test_a_flood_keeps_its_start_and_its_end(world):
    world.config(retention={"run_mb": 1})
    world.flow(
        "job", command="echo first; head -c 200000000 /dev/zero | tr '\\0' '\\377'; echo last"
    )
    row = world.run("job")
    output = (world.home / "runs" / row["run"] / "output").read_bytes()
    assert row["outcome"] == "succeeded" and len(output) <= 2**20
    assert output.startswith(b"first\n") and output.endswith(b"last\n") and b"was cut" in output


def test_a_job_that_deletes_its_own_folder_gets_its_true_result(world):
    world.flow("job", command='rm -r "$FSMCRON_HOME/runs"; echo gone; exit 9')
    world.start()
    for _ in range(2):
        row = world.run("job")
        assert (row["exit_code"], row["evidence"]) == (9, "gone")


@pytest.mark.parametrize("command", ["fsmcron stop", "fsmcron restart", "kill 0"])
def test_a_job_that_turns_on_the_daemon(world, command):
    world.flow("job", command=f"trap '' TERM; {command}; exit 4")
    world.start()
    assert world.run("job")["exit_code"] == 4
    assert world.lines("status")[0]["daemon"]["running"] == (command != "fsmcron stop")


def test_a_pattern_that_never_ends_costs_only_its_own_run(world):
    world.flow("job", command=f"echo {'a' * 60}!", failure_patterns=["^(a+)+$"])
    world.flow("other", command="true")
    world.start()
    world.cli("run", "job")
    assert world.run("other")["outcome"] == "succeeded"
    world.wait_for_row("job", outcome="lost")


@linux_only  # elsewhere tmux does not rename its server
def test_hung_clients_gates_and_a_hung_tmux_server_stall_nothing(world, tmux):
    world.flow("gated", command="true", preflight={"command": "sleep 600"})
    world.flow("shown", command=f"echo up; {until_exists('go')}", interactive=True)
    world.flow("stuck", command="true", interactive=True)
    world.flow("other", command="true")
    world.start()
    world.cli("run", "shown")
    wait_for(lambda: "up" in world.cli("logs", "shown").stdout)
    server = next(
        process for process in world.processes() if process.info["name"].startswith("tmux: s")
    )
    server.suspend()
    clients = [socket.socket(socket.AF_UNIX) for _ in range(3)]
    for client, sent in zip(clients, (b"", b'{"type": ', b"nonsense\n"), strict=True):
        client.connect(str(world.home / "control.sock"))
        client.sendall(sent)
    world.cli("run", "gated")
    world.cli("run", "stuck")
    assert world.run("other")["outcome"] == "succeeded"
    assert b"cannot read this request" in clients[2].recv(1000)
    assert "tmux did not answer" in world.wait_for_row("stuck", reason="spawn")["detail"]
    server.resume()
    for client in clients:
        client.close()


def test_a_request_past_the_limit_is_cut_off(world):
    daemon = psutil.Process(world.start())
    with socket.socket(socket.AF_UNIX) as client, pytest.raises(OSError):
        client.connect(str(world.home / "control.sock"))
        client.sendall(b"x" * 64 * 2**20)
    assert world.start() == daemon.pid


def test_a_dead_launcher_is_replaced(world):
    world.flow("job", command="true")
    daemon = psutil.Process(world.start())
    [launcher] = [child for child in daemon.children() if "launcher" in " ".join(child.cmdline())]
    launcher.kill()
    wait_for(lambda: not is_alive(launcher.pid))
    assert world.run("job")["outcome"] == "succeeded"
