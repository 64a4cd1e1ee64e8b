import pytest

from tests.support.world import ROOT

EXAMPLES = sorted((ROOT / "flows").glob("*.json"))


def test_the_examples_are_valid_on_any_machine(world):
    assert len(EXAMPLES) >= 2
    world.cli("validate", "--portable", *EXAMPLES)


@pytest.mark.parametrize("flow", EXAMPLES, ids=lambda path: path.stem)
def test_each_example_has_a_scenario_that_holds(world, flow):
    kept = world.root / "kept"
    world.cli("simulate", flow.parent / "scenarios" / flow.name, "--keep", kept)
    world.cli("replay", "--verify", "--home", kept)
