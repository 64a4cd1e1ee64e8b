"""Each command that `doctor` suggests is pasted into a shell, and must clear its finding."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.ops.test_service import stand_in_managers
from tests.support.systems import linux_only
from tests.support.world import require

__all__ = ["stand_in_managers"]

NAMELESS = 54321


def findings(world, words, *options):
    rows = world.lines("doctor", *options, status=None)
    return [row for row in rows if row["status"] != "ok" and words in row["detail"]]


def follow(world, words, *options):
    [row] = findings(world, words, *options)
    command = row["remedy"].rpartition("run ")[2]
    shell = [*world.prefix, "sh", "-ec", command]
    done = subprocess.run(shell, env=world.env, cwd=world.user, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}: {done.stderr}"
    assert not findings(world, words, *options), command


def be_nameless(world):
    """As a user with no passwd entry and none of root's rights, who owns the world's files."""
    require(shutil.which("unshare"), "unshare")
    world.prefix = ["unshare", "--user", f"--map-user={NAMELESS}", f"--map-group={NAMELESS}"]
    require(subprocess.run([*world.prefix, "true"]).returncode == 0, "an unshare that may map")


def test_from_nothing_to_a_service_in_a_home_that_only_an_option_names(world):
    options = "--home", world.root / "it's here"
    for words in ("there is no home", "it is not running", "none is installed"):
        follow(world, words, *options)
    assert not (world.home / "events").exists()


def test_a_home_that_is_open_empty_or_a_file(world):
    world.home.chmod(0o755)
    follow(world, "other users can enter")
    follow(world, "no flow files")
    shutil.rmtree(world.home)
    world.home.write_text("mine")
    follow(world, "is not a folder")
    assert Path(f"{world.home}.old").read_text() == "mine"


@linux_only
def test_folders_that_cannot_be_entered(world):
    be_nameless(world)
    world.cli("init")
    for folder in (world.home / "runs", world.home):
        folder.chmod(0)
        follow(world, "cannot be written")
    (world.user / "my app").mkdir(0)
    world.flow("job", command="true", context={"working_directory": "~/my app"})
    follow(world, "cannot be entered")


@pytest.mark.parametrize("is_running", [False, True])
def test_a_damaged_log(world, is_running):
    world.cli("init")
    world.cli("run", "hello", "--wait")
    if is_running:
        world.start()
    (log,) = world.home.glob("events/*.jsonl")
    log.write_bytes(log.read_bytes().replace(b"Hello from run r", b"Jello from run r", 1))
    follow(world, log.name)


def test_a_tripped_breaker(world):
    world.flow("job", command="false", safety={"max_failures": 1})
    world.run("job")
    follow(world, "circuit breaker")


@pytest.mark.parametrize("how", [["start"], ["service", "install"]])
def test_a_program_that_only_this_shell_finds(world, how):
    world.flow("job", command="frobnicate now")
    world.cli(*how)
    (world.root / "more").mkdir()
    world.script("../more/frobnicate", "true")
    world.env["PATH"] += f":{world.root}/more"
    follow(world, "frobnicate is not on PATH")


@pytest.mark.parametrize("manager", ["systemd", "launchd"])
@pytest.mark.parametrize("python", [sys.executable, "/gone/python"], ids=["here", "gone"])
def test_a_service_that_is_not_running(world, manager, python):
    path = Path(world.lines("service", "install", "--manager", manager)[0]["file"])
    world.cli("stop")
    path.write_text(path.read_text().replace(sys.executable, python))
    [row] = findings(world, "it is not running")
    assert ("install" in row["remedy"]) == (python != sys.executable)
    follow(world, "it is not running")


@linux_only
def test_a_user_with_no_name_gets_no_traceback(world):
    be_nameless(world)
    world.flow("job", command="true")
    world.cli("service", "install")
    world.cli("service", "status")
    world.cli("doctor")
    assert world.run("job")["outcome"] == "succeeded"
    world.cli("service", "uninstall")
    del world.env["HOME"]
    world.cli("doctor", status=1)
    assert "HOME is not set" in world.cli("service", "install", status=1).stderr
    assert "~" not in os.listdir(world.user)
