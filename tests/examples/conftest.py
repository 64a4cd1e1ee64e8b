import re
from pathlib import Path

import pytest


@pytest.fixture
def install(world):
    """Add a recipe as a user would, under its own name, but to be run by hand."""

    def install(name, directory=None):
        [added] = world.lines("add", name, "--recipe", name, cwd=directory)
        assert added["missing"] == [] and added["warnings"] == []
        path = Path(added["file"])
        path.write_text(re.sub(r"\nschedule:\n.*", "", path.read_text()))
        return path

    return install
