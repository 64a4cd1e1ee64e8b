"""A fault in the keeper's own code is named, and leaves nothing running."""

import shutil

import pytest

from tests.support.world import ROOT, is_alive, pid_in


def break_keeper(world, line):
    """Have the world use a copy of the package whose keeper raises just before `line`."""
    shutil.copytree(ROOT / "fsmcron", world.root / "site/fsmcron")
    path = world.root / "site/fsmcron/keeper/step.py"
    assert line in path.read_text()
    path.write_text(path.read_text().replace(line, f"raise NotImplementedError('no'); {line}"))
    world.env["PYTHONPATH"] = str(world.root / "site")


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
