"""`on: after`, when the flow that it names is not there."""

from tests.daemon.faults import before_daemon
from tests.support.world import wait_for


def test_a_missing_leader_is_told_once_and_withdrawn_when_it_is_back(world):
    before_daemon(world, "from fsmcron.daemon.triggers import after; after.PATIENCE_SECONDS = 0")
    leader = world.flow("a", command="true")
    world.flow("b", command="true", on=[{"after": "a"}])
    world.flow("typo", command="true", on=[{"after": "aa"}])
    world.start()
    leader.unlink()
    wait_for(lambda: len(world.events("trigger_failed")) == 2)
    world.cli("restart")
    world.flow("a", command="true")
    wait_for(lambda: len(world.events("trigger_failed")) == 3)
    told = world.events("trigger_failed")
    assert {each["flow"] for each in told[:2] if "no such flow" in each["error"]} == {"b", "typo"}
    assert (told[2]["flow"], told[2].get("error")) == ("b", None)
