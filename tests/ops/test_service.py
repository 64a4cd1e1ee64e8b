"""The daemon under a service manager, as PID 1, and across an upgrade."""

import os
import plistlib
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from fsmcron import __version__
from tests.support.systems import linux_only
from tests.support.world import ROOT, require, wait_for

UNTIL_TOLD = "touch ~/$FSMCRON_FLOW; until test -e ~/go; do sleep 0.05; done"
NAMESPACE = ["unshare", "--pid", "--fork", "--mount-proc"]


@pytest.fixture(autouse=True)
def stand_in_managers(world):
    for name in ("systemctl", "launchctl"):
        world.script(name, f'exec {sys.executable} -I {Path(__file__).parent}/manager.py "$@"')


def daemon(world):
    return psutil.Process(world.lines("status")[0]["daemon"]["pid"])


def begin_runs(world, **interactive):
    for id, in_tmux in interactive.items():
        world.flow(id, command=UNTIL_TOLD, interactive=in_tmux)
        world.cli("run", id)
        wait_for((world.user / id).exists)


@pytest.mark.parametrize("manager", ["systemd", "launchd"])
def test_the_service_takes_over_and_start_and_stop_go_through_it(world, tmux, manager):
    world.env |= {"MY_API_KEY": "made-up-key", "XDG_RUNTIME_DIR": str(world.root / "tmp")}
    world.cli("service", "status", status=1)
    by_hand = world.start()
    begin_runs(world, plain=False, pane=True)
    # tmux ties its panes to the service's life if it can reach systemd, which takes this variable.
    servers = [each for each in world.processes() if each.info["name"].startswith("tmux")]
    assert servers and not any("XDG_RUNTIME_DIR" in each.info["environ"] for each in servers)
    (service,) = world.lines("service", "install", "--manager", manager)
    assert service["active"] and service["pid"] != by_hand
    assert "made-up-key" not in Path(service["file"]).read_text()
    world.cli("stop")
    assert "is not running" in world.cli("service", "status", status=1).stdout
    world.cli("restart", env={"PATH": f"{world.bin}:/another/shell"})
    environment = daemon(world).environ()
    assert (environment["STARTED_BY"], environment["PATH"]) == ("manager", world.env["PATH"])
    world.cli("service", "status")
    world.cli("service", "uninstall")
    assert not Path(service["file"]).exists()
    world.start()
    assert "STARTED_BY" not in daemon(world).environ()
    (world.user / "go").touch()
    for id in ("plain", "pane"):
        world.wait_for_row(id, outcome="succeeded")


def test_without_a_manager_install_fails_and_changes_nothing(world):
    world.script("systemctl", "echo 'Failed to connect to bus' >&2; exit 1")
    pid = world.start()
    said = world.cli("service", "install", "--manager", "systemd", status=1).stderr
    assert "Failed to connect to bus" in said and "fsmcron start" in said
    assert not list(world.user.rglob("*.service"))
    assert daemon(world).pid == pid


@linux_only
def test_systemd_reads_the_unit_as_it_was_meant_whatever_the_paths_hold(world):
    analyze = require(shutil.which("systemd-analyze"), "systemd-analyze")
    odd = '/a b/100%h/$HOME/"q"/\\n/é'
    env = {"PATH": f"{odd}:/usr/bin", "FSMCRON_HOME": f"{world.root}{odd}"}
    unit = world.root / "fsmcron.service"
    unit.write_text(world.cli("service", "install", "--print", env=env).stdout)

    def verify(**more):
        env = world.env | {"XDG_RUNTIME_DIR": str(world.root / "tmp")} | more
        command = [analyze, "--user", "verify", unit]
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True)

    assert "fsmcron" not in verify().stderr
    understood = verify(SYSTEMD_LOG_LEVEL="debug").stdout
    for line in (f"Environment: PATH={odd}:/usr/bin", "KillMode: process", "Restart: on-failure"):
        assert line in understood


def test_the_plist_restarts_on_failure_and_leaves_runs_alone(world):
    env = {"PATH": "/a <b>&/bin"}
    text = world.cli("service", "install", "--print", "--manager", "launchd", env=env).stdout
    job = plistlib.loads(text.encode())
    assert job["EnvironmentVariables"]["PATH"] == env["PATH"]
    assert job["KeepAlive"] == {"SuccessfulExit": False}
    assert job["RunAtLoad"] and job["AbandonProcessGroup"]
    assert os.access(job["ProgramArguments"][0], os.X_OK)


def test_live_runs_survive_an_upgrade_and_status_says_that_the_daemon_is_older(world, tmux):
    old = world.root / "old"
    shutil.copytree(ROOT / "fsmcron", old / "fsmcron")
    (old / "fsmcron" / "__init__.py").write_text('__version__ = "0.0.0"\n')
    world.cli("start", env={"PYTHONPATH": str(old)})
    begin_runs(world, plain=False, pane=True)
    said = world.cli("status").stdout
    assert "0.0.0" in said and "fsmcron restart" in said
    shutil.rmtree(old)
    world.cli("restart")
    assert world.lines("status")[0]["daemon"]["version"] == __version__
    (world.user / "go").touch()
    for id in ("plain", "pane"):
        world.wait_for_row(id, outcome="succeeded")


@linux_only
def test_as_pid_1_it_reaps_orphans_and_stops_on_sigterm(world, tmux):
    prefix = NAMESPACE if os.getuid() == 0 else [*NAMESPACE, "--map-root-user"]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("this system allows no PID namespace")
    world.flow("pane", command="true", interactive=True)  # its tmux server is an orphan
    world.prefix = prefix
    container = world.spawn("daemon", stderr=subprocess.DEVNULL)
    world.prefix = []
    wait_for(lambda: world.events("started"))
    (init,) = psutil.Process(container.pid).children()
    assert "\t1\n" in Path(f"/proc/{init.pid}/status").read_text().partition("NSpid")[2][:30]
    assert world.run("pane")["outcome"] == "succeeded"
    wait_for(lambda: len(init.children()) == 1, "only the daemon to be left, and no zombie")
    begin_runs(world, plain=False)
    init.terminate()
    assert container.wait(60) == 0
    world.start()
    world.wait_for_row("plain", outcome="failed", reason="signal")
