"""A log that delivers unchecked, unapproved or twice fails the proof, under any rules."""

import pytest
from msgspec.structs import replace

from fsmcron.core import events as e
from fsmcron.core import inputs as i
from fsmcron.log.record import LogError
from tests.core.test_delivery import BEYOND, MERGE, SEND
from tests.core.test_rounds import add, run
from tests.support.command import ask
from tests.views.test_proof import forge


@pytest.fixture
def sim(simulation):
    add(simulation, deliver=MERGE | SEND, notify={"on": []})
    simulation.script_runs("a", BEYOND)
    run(simulation)
    simulation.approve("a")
    assert simulation.verify().deliveries == 3
    return simulation


def start_of(records, kind):
    return next(
        it for r in records for it in r.events if type(it) is e.StepStarted and it.kind == kind
    )


def exit_of(records, kind):
    step = start_of(records, kind).step
    return next(r for r in records if type(r.input) is i.Exit and r.input.step == step)


def fail_the_check(records):
    record = exit_of(records, "verify")
    record.input = replace(record.input, code=1)


def leave_out_the_check(records):
    check = start_of(records, "verify")
    for record in records:
        record.events = [event for event in record.events if event != check]


def approve_as(by):
    def change(records):
        [record] = (r for r in records if type(r.input) is i.Approve)
        record.input = (
            replace(record.input, by=replace(record.input.by, agent=True)) if by else i.Tick()
        )

    return change


def push_another_commit(records):
    push = start_of(records, "push")
    for record in records:
        record.events = [replace(it, change="other") if it == push else it for it in record.events]


def merge_while_red(records):
    record = exit_of(records, "follow")
    [status] = record.input.pull_requests
    record.input = replace(record.input, pull_requests=(replace(status, checks="red"),))


def send_twice(records):
    exit_of(records, "send").events.insert(0, start_of(records, "send"))


@pytest.mark.parametrize("rules", [None, 1])
@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (fail_the_check, "unchecked"),
        (leave_out_the_check, "unchecked"),
        (push_another_commit, "unchecked"),
        (merge_while_red, "unchecked"),
        (approve_as(None), "unapproved"),
        (approve_as("an agent"), "unapproved"),
        (send_twice, "twice"),
    ],
)
def test_a_forged_delivery_is_named(sim, change, fault, rules):
    forge(sim, change, rules)
    with pytest.raises(LogError, match=f"run r1 is delivered {fault}" if rules else "record"):
        sim.verify()


def test_the_command_says_what_it_proved(sim):
    assert "none unchecked, unapproved or repeated" in ask(sim, "replay", "--verify").out
    forge(sim, approve_as(None), rules=1)
    assert "unapproved" in ask(sim, "replay", "--verify", status=1).err
