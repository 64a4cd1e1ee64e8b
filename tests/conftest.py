import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.agents import agents
from tests.support.mock_github import github
from tests.support.receiver import receiver
from tests.support.world import SYSTEM_PATH, World, require

__all__ = ["agents", "github", "receiver"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("EXAMPLES", 100)),
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def world():
    # Not tmp_path, whose names are too long for a socket.
    root = Path(tempfile.mkdtemp(prefix="fsm-", dir="/tmp")).resolve()
    scratch = World(root)
    yield scratch
    scratch.close()
    shutil.rmtree(root, ignore_errors=True)


@pytest.fixture
def tmux():
    return require(shutil.which("tmux", path=SYSTEM_PATH), "tmux")


@pytest.fixture
def logged(world):
    """The lines of the daemon's own log that have this `event`."""

    def find(event):
        lines = (world.home / "daemon.log").read_text().split("\n")[:-1]
        return [line for line in map(json.loads, lines) if line["event"] == event]

    return find


@pytest.fixture
def sim(simulation):
    """A simulation whose log must pass `replay --verify` at the end."""
    yield simulation
    simulation.verify()
