"""A fault in the keeper's own code is named, and leaves nothing running."""

import pytest

from tests.support.releases import use_changed_copy
from tests.support.world import is_alive, pid_in


def break_keeper(world, line):
    use_changed_copy(world, [("keeper/step.py", line, f"raise NotImplementedError('no'); {line}")])


@pytest.mark.parametrize("interactive", [False, True])
def test_a_keepers_exception_is_the_runs_cause(world, tmux, interactive):
    break_keeper(world, "out.close()")
    world.flow("job", command='echo $$ > "$HOME/pid"', interactive=interactive)
    row = world.run("job")
    assert row["outcome"] == "lost"
    assert "its keeper failed with NotImplementedError: no" in row["detail"]
    assert not is_alive(pid_in(world.user / "pid"))


def test_doctor_finds_a_keeper_that_cannot_run_anything(world):
    break_keeper(world, "out.close()")
    world.start()
    [keeper] = [row for row in world.lines("doctor", status=1) if row["check"] == "keeper"]
    assert keeper["status"] == "problem" and "NotImplementedError: no" in keeper["detail"]
