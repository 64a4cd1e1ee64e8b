"""Every scenario in this folder meets its expectations, and leaves a log that verifies."""

import json
from pathlib import Path

import pytest

from tests.support.command import fsmcron

SCENARIOS = sorted(Path(__file__).parent.glob("*.json"))


@pytest.mark.parametrize("path", SCENARIOS, ids=lambda path: path.stem)
def test_scenario(path, tmp_path):
    expectations = len(json.loads(path.read_text())["expect"])
    played = fsmcron("simulate", path, "--keep", tmp_path / "home")
    assert f"{expectations} of {expectations} expectations hold" in played.out
    assert "verified" in fsmcron("replay", "--verify", "--home", tmp_path / "home").out
