"""The index of settled items is only a cache: whatever befalls it, the log's answer is given."""

from pathlib import Path

import pytest

from fsmcron.errors import UserError
from fsmcron.log.item_index import ItemIndex, item_index
from fsmcron.log.reader import Log
from fsmcron.views.item_story import why_item
from tests.core.test_items import add, listed

KEYS = [str(key) for key in range(300)]


def work(sim, keys):
    add(sim, items={"limit": False})
    sim.script_listings("a", listed(*keys))
    sim.run("a")
    sim.advance("6m")


def done(sim):
    with item_index(Log.open(sim.home), "a") as index:
        keys = [key for key in (*KEYS, "new") if index.is_done(key, "1")]
        assert [each.key for each in index.finished()] == keys
        assert all(map(index.mentions, keys))
        return keys


def file_of(sim):
    return Path(sim.home.cache, "items.sqlite")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: None,
        lambda data: b"",
        lambda data: b"not a database" * 100,
        lambda data: data[: len(data) // 2],
    ],
    ids=["deleted", "empty", "garbage", "cut"],
)
def test_a_damaged_index_is_made_again(simulation, damage):
    work(simulation, KEYS)
    assert done(simulation) == KEYS
    data = damage((path := file_of(simulation)).read_bytes())
    path.unlink() if data is None else path.write_bytes(data)
    assert done(simulation) == KEYS


def test_damage_that_only_a_lookup_meets_costs_one_try(simulation):
    work(simulation, KEYS)
    done(simulation)
    (path := file_of(simulation)).write_bytes(path.read_bytes()[:-4096] + b"\xff" * 4096)
    with pytest.raises(UserError, match="the next try will make it again"):
        done(simulation)
    assert done(simulation) == KEYS


def test_an_index_that_is_behind_or_of_another_log_is_not_believed(make_simulation):
    sim, other = make_simulation(), make_simulation()
    work(sim, KEYS[:3])
    work(other, ["new"])
    assert (done(sim), done(other)) == (KEYS[:3], ["new"])
    ours, theirs = file_of(sim).read_bytes(), file_of(other).read_bytes()
    sim.retry_item("a", "0")
    assert done(sim) == KEYS[1:3]
    file_of(sim).write_bytes(theirs)
    file_of(other).write_bytes(ours)
    assert (done(sim), done(other)) == (KEYS[1:3], ["new"])


@pytest.mark.parametrize(
    "change",
    [lambda data: data, lambda data: data[:-4096] + b"\xff" * 4096, lambda data: b"not one" * 100],
    ids=["behind", "damaged", "garbage"],
)
def test_an_index_in_memory_has_the_logs_answer_and_leaves_the_file_alone(simulation, change):
    work(simulation, KEYS)
    done(simulation)
    simulation.retry_item("a", "0")
    (path := file_of(simulation)).write_bytes(data := change(path.read_bytes()))
    (index := ItemIndex("a")).catch_up(Log.open(simulation.home))
    assert [key for key in KEYS if index.is_done(key, "1")] == KEYS[1:]
    assert path.read_bytes() == data


def test_a_story_has_only_its_own_item_or_event_though_their_names_are_alike(simulation):
    def story(flow, key):
        log = Log.open(simulation.home)
        return [text for _, text in why_item(log, log.find(flow), key).story]

    simulation.add_flow({"id": "b", "command": "true"})
    simulation.queue("b")
    name = simulation.state.flows["b"].queue[0].id
    work(simulation, [name, "other"])
    first = story("a", name)
    simulation.retry_item("a", name)
    assert (first[0], first[-1]) == ("version 1 was taken from a listing", "version 1 is done")
    assert len(first) == 3 and story("a", name)[:-1] == first
    assert story("b", name) == ["an event came (queue)", "a run has dealt with it"]
