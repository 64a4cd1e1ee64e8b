"""A reopened conversation is a job, which keeps out of its flow's way and is charged to it."""

import pytest

from fsmcron.base.errors import UserError
from fsmcron.core.inputs import CreateJob, SetWakeup
from fsmcron.core.values import Origin
from fsmcron.testing import YOU
from tests.support.jobs import AGENT, create, inside

SAFETY = {"lock": "repo", "max_cost_usd": 2, "max_failures": 1, "retries": 2}


@pytest.fixture
def flow(sim):
    sim.configure({"max_concurrent_agents": 1})
    sim.add_flow({"id": "a", "prompt": "go", "safety": SAFETY, "verify": "make test"})
    sim.run("a")
    sim.advance("5m")


def reopen(sim, by=YOU):
    sim.submit(CreateJob(by, sim.state.flows["a"].spec, "talk", reopens=Origin("a", "r1", "a")))
    return sim.state.reopened("talk").id


def test_it_opens_once_and_at_once_and_holds_up_no_run(sim, flow):
    sim.pause()
    job = reopen(sim)
    assert reopen(sim) == job and sim.state.flows[job].steps[0].kind == "run"
    sim.resume()
    sim.run("a")
    assert sorted(sim.state.live.values()) == ["a", job]


def test_it_leaves_only_its_row(sim, flow):
    job = reopen(sim)
    sim.advance("5m")
    sim.expect(flow=job, outcome="succeeded", count=1)
    assert job not in sim.state.flows and not sim.state.inbox and not sim.alerts


def test_its_agent_gets_no_way_to_outlast_the_person(sim, flow):
    with pytest.raises(UserError, match="an agent cannot reopen"):
        reopen(sim, AGENT)
    agent = inside(sim, reopen(sim))
    with pytest.raises(UserError, match="no next run"):
        sim.submit(SetWakeup(agent, 600))
    made = sim.state.flows[create(sim, by=agent)]
    assert (made.job.payer, made.spec.safety.max_cost_usd) == ("a", 2)
    assert not made.spec.interactive
