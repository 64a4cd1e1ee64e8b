import pytest

from tests.support.world import ROOT

EXAMPLES = sorted((ROOT / "flows").glob("*.md"))


def test_the_examples_are_valid_on_any_machine(world):
    assert {row["name"] for row in world.lines("recipes")} == {path.stem for path in EXAMPLES}
    assert world.lines("validate", "--portable", *EXAMPLES) == []


@pytest.mark.parametrize("flow", EXAMPLES, ids=lambda path: path.stem)
def test_each_example_has_a_scenario_that_holds(world, flow):
    kept = world.root / "kept"
    world.cli("simulate", flow.parent / f"scenarios/{flow.stem}.json", "--keep", kept)
    world.cli("replay", "--verify", "--home", kept)
