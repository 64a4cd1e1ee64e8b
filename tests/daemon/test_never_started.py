"""A step that is in the log is started after a crash if it provably never was, and only then."""

import json
import os
import shutil
import time

import pytest

from fsmcron.base.home import Home
from fsmcron.keeper.journal import PREPARING_SECONDS
from tests.daemon.faults import die_around_steps, run_until_death
from tests.support.world import wait_for


def marking(name):
    return f'echo {name} >> "$HOME/marks"'


def marks(world):
    path = world.user / "marks"
    return path.read_text().split() if path.exists() else []


def assert_clean_success(world):
    row = world.wait_for_row("job", outcome="succeeded", attempts=1)
    assert [row["run"] for row in world.history()] == [row["run"]]
    assert not world.events("alert_raised") and not world.events("held")
    assert world.status("job")["state"] == "idle"  # with max_failures 1, a failure would pause it
    world.cli("stop")
    assert not list(world.home.glob("live/*")) and not os.path.lexists(Home(world.home).aliases)
    world.cli("replay", "--verify")


@pytest.mark.parametrize("interactive", [False, True])
def test_each_kind_of_step_starts_exactly_once(world, tmux, interactive):
    world.flow(
        "job",
        preflight={"command": f"{marking('gate')}; echo found"},
        command=marking('run $(cat "$FSMCRON_GATE_OUTPUT")'),
        verify=marking("verify"),
        interactive=interactive,
        safety={"max_failures": 1},
    )
    assert len(die_around_steps(world, "job", ["before"])) == 3
    assert marks(world) == ["gate", "run", "found", "verify"]
    assert_clean_success(world)


def test_a_run_may_have_any_number_of_steps_that_started_late(world):
    gates = [{"command": marking(name)} for name in "ab"]
    checks = [{"command": marking(name)} for name in "defg"]
    fields = {"preflight": gates, "verify": checks, "safety": {"max_failures": 1}}
    world.flow("job", command=marking("c"), **fields)
    die_around_steps(world, "job", ["before"])
    assert "".join(marks(world)).lstrip("a") == "bcdefg"  # the gates are asked from the first again
    assert_clean_success(world)


def test_a_first_step_that_starts_late_finds_its_files(world):
    world.flow("job", command='cat "$FSMCRON_PAYLOAD" "$FSMCRON_GATE_OUTPUT"')
    die_around_steps(world, "job", ["before"])
    assert world.history()[0]["outcome"] == "succeeded"


def test_one_that_is_killed_meanwhile_never_starts(world):
    world.flow("job", command=marking("run"))
    assert run_until_death(world, ["before"], "job")
    world.cli("kill", "job")
    world.wait_for_row("job", outcome="killed")
    assert marks(world) == []
    world.cli("replay", "--verify")


def copy_home(world, journal):
    world.home = shutil.copytree(
        world.home, world.root / "copy", symlinks=True, ignore=shutil.ignore_patterns("*.sock")
    )
    world.env["FSMCRON_HOME"] = str(world.home)


def restore_in_place(world, journal):
    """The backup is from before the step began. Its inode and time of modification come back."""
    backup = shutil.copy2(journal, world.root / "backup")
    wait_for(lambda: time.time() > journal.stat().st_ctime + PREPARING_SECONDS + 0.1)
    shutil.copy2(backup, journal)


def delete_journal(world, journal):
    journal.unlink()


def restart_machine(world, journal):
    journal.touch()
    status = journal.stat()
    journal.write_text(json.dumps({"prepared": [f"another-boot:{status.st_ino}", status.st_ctime]}))


@pytest.mark.parametrize("mishap", [copy_home, restore_in_place, delete_journal, restart_machine])
def test_it_is_lost_where_nothing_can_be_proved(world, mishap):
    world.flow("job", command=marking("run"))
    assert run_until_death(world, ["before"], "job")
    mishap(world, world.home / "live/r1.1")
    world.start()
    world.wait_for_row("job", outcome="lost")
    assert marks(world) == []
    world.cli("replay", "--verify")


@pytest.mark.parametrize("is_written", [True, False])
def test_a_journal_for_a_step_that_the_log_never_got_leaves_no_trace(world, is_written):
    world.flow("job", command=marking("$FSMCRON_RUN"), safety={"max_failures": 1})
    assert run_until_death(world, ["unlogged"], "job")
    [journal] = world.home.glob("live/*")
    if not is_written:
        journal.write_text("")
    world.start()
    world.run("job")
    assert marks(world) == ["r1"]
    assert not list(world.home.glob("runs/*"))
    assert_clean_success(world)
