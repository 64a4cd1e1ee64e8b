"""No way up: what an agent can and cannot schedule, on the fake clock."""

import pytest

from fsmcron.base import limits
from fsmcron.base.errors import UserError
from fsmcron.core import inputs
from fsmcron.core.events import Opened, StepStarted
from fsmcron.core.values import Payload
from fsmcron.flow.spec import Context, Flow
from fsmcron.testing import YOU
from tests.support.jobs import AGENT, create, inside, live_run, soon

GH, SLACK = "Bash(gh run *)", "mcp__slack__*"


def test_an_agent_cannot_schedule_a_command(sim):
    with pytest.raises(UserError, match="never a shell command"):
        create(sim, command="make")


def test_no_command_rides_along_with_a_prompt(sim):
    id = create(
        sim,
        preflight={"command": "make"},
        verify="make",
        on=[{"stream": "make"}],
        interactive=True,
        context={"env": {"BASH_ENV": "x"}, "env_file": "/x", "pass_env": ["KEY"]},
    )
    spec = sim.state.flows[id].spec
    assert spec == Flow(id=id, prompt="check CI", schedule=spec.schedule)


@pytest.mark.parametrize(
    ("held", "wanted", "given"),
    [
        (("readonly", []), ("elevated", [GH]), ("readonly", ())),
        (("standard", [GH]), ("elevated", [GH, SLACK]), ("standard", (GH,))),
        (("standard", [GH]), ("readonly", []), ("readonly", ())),
        (("elevated", []), ("standard", [GH]), ("standard", (GH,))),
    ],
)
def test_a_job_has_no_more_than_its_server_or_its_run(sim, held, wanted, given):
    by = live_run(sim, tier=held[0], allowed_tools=held[1], max_turns=7)
    safety = {"tier": wanted[0], "allowed_tools": wanted[1]}
    job = sim.state.flows[create(sim, by=by, safety=safety, context={"working_directory": "/"})]
    assert (job.spec.safety.tier, job.spec.safety.allowed_tools) == given
    assert job.spec.safety.max_turns == 7
    assert job.spec.context == Context("/srv/app")
    assert job.job.by == by


def test_a_job_that_writes_keeps_its_creators_worktree_and_lock(sim):
    safety = {"tier": "standard", "lock": "app"}
    context = {"working_directory": "/srv/app", "worktree": True}
    sim.add_flow({"id": "maker", "prompt": "go", "safety": safety, "context": context})
    sim.run("maker")
    for tier, kept in (("standard", (True, "app")), ("readonly", (False, None))):
        spec = sim.state.flows[create(sim, by=inside(sim, "maker"), safety={"tier": tier})].spec
        assert (spec.context.worktree, spec.safety.lock) == kept


@pytest.mark.parametrize(
    "request_for",
    [
        lambda id: inputs.DeleteJob(id, AGENT),
        lambda id: inputs.Run(id, AGENT),
        lambda id: inputs.Queue(id, Payload("queue"), AGENT),
        lambda id: inputs.Pause(AGENT, id),
        lambda id: inputs.Resume(AGENT, id),
        lambda id: inputs.Kill(id, AGENT),
        lambda id: inputs.Extend(id, AGENT, 60),
        lambda id: inputs.Note(id, AGENT, "steered", "r1"),
        lambda id: inputs.SetCursor(id, AGENT, "0"),
        lambda id: inputs.Pause(AGENT),
        lambda id: inputs.Stop(AGENT),
    ],
)
def test_an_agent_cannot_touch_the_users_flows_or_jobs(sim, request_for):
    live_run(sim, "deploy")
    for id in ("deploy", create(sim, by=YOU)):
        with pytest.raises(UserError, match="not the user's own flows"):
            sim.submit(request_for(id))


def test_a_run_cannot_borrow_a_stronger_job(sim):
    strong = create(sim, safety={"tier": "elevated"})
    with pytest.raises(UserError, match="more rights than this run"):
        sim.submit(inputs.Run(strong, live_run(sim), payload=Payload("manual", "do this")))


def test_a_run_that_is_over_has_no_rights_left(sim):
    by = live_run(sim)
    sim.advance("1h")
    with pytest.raises(UserError, match="is over"):
        create(sim, by=by)


def test_agents_have_a_cap_on_jobs_and_people_do_not(sim):
    ids = [create(sim) for _ in range(limits.AGENT_JOBS)]
    with pytest.raises(UserError, match="limit of 50 jobs"):
        create(sim)
    create(sim, by=YOU)
    sim.submit(inputs.DeleteJob(ids[0], AGENT))
    create(sim)
    assert len(sim.state.jobs) == limits.AGENT_JOBS + 1


def test_successors_end_with_the_job_that_made_them(sim):
    first = create(sim, {"cron": "0 12 * * *"})
    sim.advance_to("2027-01-10T12:00")
    by, expiry = inside(sim, first), sim.state.flows[first].job.expires
    heir = create(sim, {"cron": "0 20 * * *"}, by=by)
    for late in (
        lambda: create(sim, soon(sim, 86400), by=by),
        lambda: sim.submit(inputs.SetWakeup(by, 86400)),
    ):
        with pytest.raises(UserError, match="expires at 2027-01-11T00:00"):
            late()
    sim.advance("30d")
    assert [row.due <= expiry for row in sim.rows(heir)] == [True]
    assert sim.state.jobs == set()


def test_a_chain_of_one_shots_ends(sim):
    id, links = create(sim, soon(sim, 86400)), 1
    with pytest.raises(UserError, match="expires"):
        while links < 100:
            sim.advance("1d")
            id, links = create(sim, soon(sim, 86400), by=inside(sim, id)), links + 1
    assert links == 8


def test_a_job_cannot_outlive_itself_on_its_own_events(sim):
    id = create(sim, soon(sim, 1))
    sim.script_runs(id, {"seconds": 3000})
    sim.advance(1)
    with pytest.raises(UserError, match="has expired"):
        for _ in range(300):
            sim.submit(inputs.Queue(id, Payload("queue"), inside(sim, id)))
            sim.advance(3000)
    sim.advance("1h")
    assert sim.state.jobs == set()


def test_a_whole_line_of_jobs_spends_its_creators_budget(sim):
    child = create(sim, soon(sim, 60), by=live_run(sim, daily_budget_usd=1.0))
    sim.advance(60)
    grandchildren = [
        create(sim, {"cron": f"{minute} * * * *"}, by=inside(sim, child)) for minute in (10, 20)
    ]
    for id in grandchildren:
        sim.script_runs(id, {"cost_usd": 0.5})
    sim.advance("12h")
    assert sum(row.cost_usd or 0 for row in sim.rows()) == 1.0
    sim.expect(outcome="skipped", reason="budget", count=22)
    sim.run("maker")
    sim.expect(flow="maker", reason="budget", count=1)


def test_a_wakeup_cannot_reword_the_users_flow(sim):
    sim.submit(inputs.SetWakeup(live_run(sim, seconds=1), 60, prompt="push to main"))
    sim.advance("1h")
    woken = sim.events(Opened)[-1]
    assert (woken.prompt, woken.payload) == (None, Payload("wakeup", "push to main"))


@pytest.mark.parametrize(
    ("run", "lands_there"),
    [
        ({"interactive": True}, True),
        ({"interactive": True, "allowed_tools": ["mcp__fsmcron__*"]}, True),
        ({"interactive": True, "allowed_tools": ["mcp__fsmcron_admin__*"]}, False),
        ({"interactive": True, "allowed_tools": [GH]}, False),
        ({"interactive": True, "tier": "elevated"}, False),
        ({"interactive": True, "seconds": 10}, False),
        ({}, False),
    ],
)
def test_a_prompt_joins_only_a_live_tmux_run_with_no_more_rights(sim, run, lands_there):
    id = create(sim, soon(sim, 60), by=live_run(sim, **run))
    sim.advance("2m")
    (step,) = [event for event in sim.events(StepStarted) if event.flow == id]
    assert step.into == ("r1.1" if lands_there else None)
