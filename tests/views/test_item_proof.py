"""A log in which a version of an item is run twice, or is dropped, fails the proof."""

import pytest
from msgspec.structs import replace

from fsmcron.core import events as e
from fsmcron.log.record import LogError
from tests.core.test_items import add, listed
from tests.views.test_proof import alter, find, forge


@pytest.fixture
def sim(simulation):
    add(simulation)
    simulation.script_listings("a", listed(1, 2), listed(1, v=2))
    simulation.advance("25m")
    assert simulation.verify().items == 3
    return simulation


def run_twice(records):
    """The second version becomes the first again, everywhere."""
    n, k = find(records, e.ItemQueued, 2)
    alter(e.ItemQueued, 2, item=replace(records[n].events[k].item, version="1"))(records)
    alter(e.Opened, -1, item_version="1")(records)
    alter(e.Ended, -1, item_version="1")(records)
    alter(e.ItemSettled, -1, version="1")(records)


def without(kind):
    def change(records):
        n, k = find(records, kind, 1)
        del records[n].events[k]

    return change


def settle_unrun(fate):
    def change(records):
        n, k = find(records, e.ItemQueued, 1)
        records[n].events.insert(k + 1, e.ItemSettled("a", "2", fate, "1"))
        del records[n + 1 :]

    return change


@pytest.mark.parametrize("rules", [None, 1], ids=["decided again", "counted only"])
@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (run_twice, "'1' is queued again, though that version is done"),
        (without(e.ItemSettled), "'2' has succeeded, and is not settled"),
        (without(e.ItemQueued), "'2' has a slot, and is not queued"),
        (settle_unrun("done"), "'2' is settled as done, which is not how its run ended"),
        (settle_unrun("withdrawn"), "'2' is settled as withdrawn, and has no row"),
    ],
)
def test_a_forged_fate_is_named(sim, change, fault, rules):
    forge(sim, change, rules)
    with pytest.raises(LogError, match=fault if rules else "would not have made this decision"):
        sim.verify()
