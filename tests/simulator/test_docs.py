"""The examples in docs/simulation.md work as they stand."""

import re
from pathlib import Path

from tests.support.command import fsmcron

PAGE = (Path(__file__).parents[2] / "docs/simulation.md").read_text()


def example(language):
    return re.search(f"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def test_the_scenario(tmp_path):
    (path := tmp_path / "scenario.json").write_text(example("json"))
    assert "2 of 2 expectations hold" in fsmcron("simulate", path).out


def test_the_python(simulation):
    names = {}
    exec(example("python"), names)
    names["test_a_flow_that_keeps_failing_is_paused"](simulation)
