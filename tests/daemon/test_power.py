"""The machine stays awake under a run, and no run starts in a wake that will not last."""

import pytest

from tests.support.power import DARK_WAKE, FULL_WAKE, inhibitors, set_wake
from tests.support.releases import use_changed_copy
from tests.support.systems import either_system, linux_only, use_mac
from tests.support.world import is_alive, until_exists, wait_for

__all__ = ["either_system"]

QUICK = [
    ("core/clock.py", "SETTLE_SECONDS = 30.0", "SETTLE_SECONDS = 3.0"),
    ("daemon/loop.py", "CHORES_SECONDS = 6.0", "CHORES_SECONDS = 0.1"),
    ("daemon/dark_wake.py", "ASK_EVERY_SECONDS = 10.0", "ASK_EVERY_SECONDS = 0.2"),
]


def begin(world, *ids):
    """Returns the pid of the inhibitor that these runs get."""
    for id in ids:
        world.flow(id, command=until_exists(id))
    world.start()
    for id in ids:
        world.cli("run", id)
    return living_inhibitor(world)


def living_inhibitor(world):
    [pid] = wait_for(lambda: list(filter(is_alive, inhibitors(world))), "an inhibitor")
    return pid


def end(world, id):
    (world.user / id).touch()
    world.wait_for_row(id, outcome="succeeded")


@linux_only
def test_one_inhibitor_lasts_until_the_last_run_ends(world, either_system):
    inhibitor = begin(world, "a", "b")
    end(world, "a")
    assert is_alive(inhibitor)
    end(world, "b")
    wait_for(lambda: not is_alive(inhibitor))
    [words] = inhibitors(world).values()
    assert words == f"-i -w {world.start()}" if either_system else words.startswith("--what=idle ")


def test_an_inhibitor_dies_with_its_daemon_and_the_next_takes_over(world, either_system):
    first = begin(world, "a")
    world.crash()
    wait_for(lambda: not is_alive(first))
    world.start()
    assert living_inhibitor(world) != first


def test_it_ends_with_the_runs_even_if_the_loop_never_says_so(world):
    deaf = ("daemon/keep_awake.py", "self._over.set()", "pass")
    use_changed_copy(world, [deaf, ("daemon/keep_awake.py", "SECONDS = 5.0", "SECONDS = 0.1")])
    inhibitor = begin(world, "a")
    end(world, "a")
    wait_for(lambda: not is_alive(inhibitor))


def test_a_short_run_costs_no_inhibitor(world):
    use_changed_copy(world, [("daemon/keep_awake.py", "SECONDS = 1.0", "SECONDS = 60")])
    world.flow("job", command="sleep 1.5")
    world.start()
    assert world.run("job")["outcome"] == "succeeded" and not inhibitors(world)


def test_an_inhibitor_that_is_refused_is_not_asked_again_and_harms_nothing(world, logged):
    for name in ("caffeinate", "systemd-inhibit"):
        world.script(name, 'echo >> "$HOME/asked"; exit 1')
    world.flow("job", command=f"{until_exists('asked')}; sleep 2")
    world.start()
    assert world.run("job")["outcome"] == "succeeded"
    assert (world.user / "asked").read_text() == "\n" and not logged("worker_failed")


def wake_in_the_dark(world, *changes):
    mac = use_mac(world, [*QUICK, *changes])
    set_wake(world, DARK_WAKE)
    world.flow("job", command="true")
    world.start()
    assert world.run("job")["outcome"] == "succeeded"  # with no sleep, there is no wake to doubt
    mac.set(slept=3600)
    wait_for(lambda: world.events("dozed"), "a doze")
    world.flow("late", command="true")
    world.cli("run", "late", "--queue")
    return mac


def test_slots_are_held_through_a_dark_wake_and_a_restart_in_it(world):
    wake_in_the_dark(world)
    world.cli("restart")
    since = len(world.events("dozed"))
    wait_for(lambda: len(world.events("dozed")) > since + 16, "longer than a wake alone holds")
    assert [event["flow"] for event in world.events("step_started")] == ["job"]
    set_wake(world, FULL_WAKE)
    world.wait_for_row("late", outcome="succeeded")


def test_a_mac_that_stays_up_with_no_graphics_is_let_go(world, logged):
    wake_in_the_dark(world, ("daemon/dark_wake.py", "WAKE_SECONDS = 300.0", "WAKE_SECONDS = 2"))
    world.wait_for_row("late", outcome="succeeded")
    assert [line["reason"] for line in logged("dark_wake_ignored")] == [
        "the machine is staying awake"
    ]


def test_a_mac_that_only_ever_wakes_in_the_dark_is_let_go_after_a_day(world, logged):
    wake_in_the_dark(world).set(slept=3600 * 26)
    world.wait_for_row("late", outcome="succeeded")
    assert "no full wake for a day" in logged("dark_wake_ignored")[0]["reason"]


@pytest.mark.parametrize("pmset", ["exit 1", "echo Current Power State: 4"])
def test_a_pmset_that_cannot_tell_holds_nothing(world, pmset):
    mac = use_mac(world, QUICK)
    world.script("pmset", f'touch "$HOME/asked"; {pmset}')
    world.flow("job", command="true")
    world.start()
    mac.set(slept=3600)
    wait_for((world.user / "asked").exists)
    assert world.run("job")["outcome"] == "succeeded" and not world.events("dozed")
