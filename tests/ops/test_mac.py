"""On a faked Mac: its disk, its clock, its guarded folders and its banners."""

import errno
import json
import subprocess
import sys

import pytest

from tests.ops.test_service import stand_in_managers
from tests.support.systems import use_mac
from tests.support.world import until_exists, wait_for

__all__ = ["stand_in_managers"]

# Makes a job for the session of a pid, with the identity that the release before would have logged.
TIE = """
import sys, psutil
from fsmcron.base.home import Home
from fsmcron.control.requests import submit
from fsmcron.core import inputs, values
from fsmcron.flow.spec import Flow, Schedule
session = values.Session(int(sys.argv[1]), repr(psutil.Process(int(sys.argv[1])).create_time()))
spec = Flow(command="true", schedule=Schedule(cron="0 0 1 1 *"))
print(submit(Home(), inputs.CreateJob(values.Caller("you"), spec, None, session))[0].flow)
"""


@pytest.mark.parametrize("number", [0, errno.ENOTSUP])
def test_the_log_is_written_on_a_disk_with_or_without_a_full_sync(world, number):
    (mac := use_mac(world)).set(sync_errno=number)
    world.flow("job", command="true")
    world.start()
    assert world.run("job")["outcome"] == "succeeded" and mac.noted("syncs")
    world.cli("replay", "--verify")


def test_a_full_sync_that_really_fails_launches_nothing(world):
    mac = use_mac(world)
    world.flow("job", command='touch "$HOME/ran"')
    world.start()
    mac.set(sync_errno=errno.EIO)
    assert "cannot be written" in world.cli("run", "job", status=1).stderr
    assert not (world.user / "ran").exists()


def test_a_sessions_job_outlasts_a_correction_of_the_clock_and_not_the_session(world):
    mac = use_mac(world)
    session = subprocess.Popen(["sleep", "600"], env=world.env)
    world.start()
    command = [sys.executable, "-P", "-c", TIE, str(session.pid)]
    job = subprocess.check_output(command, env=world.env, text=True).strip()
    mac.set(clock_set=1)
    assert world.run(job)["outcome"] == "succeeded"
    session.kill()  # and not yet reaped
    wait_for(lambda: not world.status(job), "the job to be removed")
    session.wait()


def test_an_orphan_of_a_run_is_still_known_as_that_run(world):
    use_mac(world)
    orphan = f"({until_exists('go')}; env -u FSMCRON_RUN fsmcron pause other; touch done) &"
    # Like an agent's adapter, the run itself is a Python, whose environment can be read.
    code = "import os, sys; [os.system(script) for script in sys.argv[1:]]"
    then = f"touch go; {until_exists('done')}"
    world.flow("job", command=[sys.executable, "-c", code, orphan, then])
    world.flow("other", command="true")
    world.start()
    run = world.run("job")["run"]
    assert run in json.dumps(world.events("paused"))


def test_doctor_and_install_name_each_path_that_launchd_may_not_use(world):
    use_mac(world)
    for folder in ("Documents/app", "Desktop", "Documents-old", "Library/Mobile Documents"):
        (world.user / folder).mkdir(parents=True)
    (world.user / "Desktop/keys").write_text("A=b\n")
    (world.user / "link").symlink_to(world.user / "Documents/app")
    world.home = world.home.rename(world.user / "Library/Mobile Documents/home")
    world.env["FSMCRON_HOME"] = str(world.home)
    world.flow("a", command="true", context={"working_directory": "~/link"})
    world.flow("b", command="true", context={"env_file": "~/Desktop/keys"})
    world.flow("c", command="true", on=[{"files": ["~/downloads/*.pdf", "/Volumes/fsm-none/x"]}])
    world.flow("d", command="true", on=[{"files": ["~/**/*.md", "~/*.txt"]}])
    world.flow("e", command="true", context={"working_directory": "~/Documents-old"})
    world.start()
    notes = [row for row in world.lines("doctor", status=None) if row["check"] == "access"]
    installed = world.cli("service", "install").stderr
    assert list(world.user.glob("Library/LaunchAgents/*.plist"))
    assert [row["detail"].partition(", which")[0] for row in notes] == [
        f"the home {world.home} needs access to iCloud Drive",
        f"a: its working directory {world.user}/link needs access to Documents",
        f"b: its env file {world.user}/Desktop/keys needs access to Desktop",
        f"c: its watched path {world.user}/downloads/*.pdf needs access to Downloads",
        "c: its watched path /Volumes/fsm-none/x needs access to an external or network disk",
        f"d: its watched path {world.user}/**/*.md needs access to Documents",
    ]
    assert all(row["detail"] in installed and "Full Disk Access" in row["remedy"] for row in notes)


@pytest.mark.parametrize("options", [[], ["--alert"]])
def test_doctor_never_vouches_for_a_banner(world, options):
    use_mac(world)
    [row] = [r for r in world.lines("doctor", *options, status=None) if r["check"] == "alerts"]
    assert row["status"] == "note" and "Script Editor" in row["detail"]
