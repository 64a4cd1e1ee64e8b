"""A seeded slice of each trial."""

import shutil
import subprocess

import pytest

from tests.daemon import trials
from tests.support.systems import linux_only
from tests.support.world import require, wait_for


@pytest.mark.parametrize(
    ("mode", "number"),
    [("crash", n) for n in range(3, 45, 4)]
    + [("fail", n) for n in (1, 3, 7, 10)]
    + [("fail-on", 6)],
)
def test_a_fault_at_one_step(world, mode, number):
    found = trials.fault_at(world, mode, number)
    assert found is not None and trials.is_clean(found) and not found["never_started"], found


def test_random_sigkills(world):
    found, _ = trials.random_kills(world, kills=12, seed=1)
    assert found["runs"] and trials.is_clean(found), found


def test_the_audit_notices_a_job_that_ran_twice_or_unlogged(world):
    world.flow("job", command=trials.marking())
    world.run("job")
    marks = world.user / "marks"
    marks.write_text(marks.read_text() * 2 + "job r99 now start\njob r1 now 9\n")
    found = trials.audit(world)
    assert (found["doubled"], found["unaccounted"], found["wrong"]) == (1, 1, 1)


def test_a_short_soak_leaves_nothing_behind(world):
    done, _, descriptors = trials.soak(world, runs=200, flows=50)
    assert done >= 200 and descriptors < 25


@linux_only
def test_a_really_full_disk(world):
    """The home is a 1 MB filesystem in a mount namespace, which ends with its last process."""
    require(shutil.which("unshare"), "unshare")
    mount = f'mount -t tmpfs -o size=1m none "{world.home}" && echo mounted && exec sleep 600'
    holder = subprocess.Popen(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", mount],
        env=world.env,
        stdout=subprocess.PIPE,
    )
    require(holder.stdout.readline(), "an unshare that may mount")
    world.prefix = [
        "nsenter",
        f"--target={holder.pid}",
        "--user",
        "--mount",
        "--preserve-credentials",
    ]

    def inside(script):
        subprocess.run([*world.prefix, "sh", "-c", f'cd "{world.home}"; {script}'], env=world.env)

    flow = world.flow("job", command=trials.marking(), schedule={"every": "1s"})
    shutil.copy(flow, world.user)
    inside('mkdir flows; cp "$HOME/job.json" flows')
    pid = world.start()
    world.wait_for_row("job", outcome="succeeded")
    inside("cat /dev/zero > filler 2>/dev/null")
    wait_for(lambda: "disk is full" in world.cli("status", "--check", status=None).stderr)
    assert "disk is full" in world.cli("run", "job", status=1).stderr
    before = len(world.history())
    inside("rm filler")
    wait_for(lambda: any(row["outcome"] == "succeeded" for row in world.history()[before:]))
    assert world.start() == pid
    world.cli("status", "--check")
    trials.settle(world)
    assert trials.is_clean(trials.audit(world))
    holder.kill()
    holder.communicate()
