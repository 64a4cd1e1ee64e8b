"""The reserve and fallbacks, on the fake clock."""

import pytest

from fsmcron.core.events import AlertRaised, Ended, StepStarted
from fsmcron.errors import UserError
from fsmcron.testing import Report
from fsmcron.views.needs import needs_of
from fsmcron.views.status import flow_faults

AGENT = {"schedule": {"cron": "0 * * * *"}, "prompt": "hi"}
RESET = "2027-01-04T05:20Z"
LIMITED = {"usage_limit_until": RESET}
OTHERS = [{"agent": "codex"}, {"agent": "gemini"}]


@pytest.fixture
def sim(make_simulation):
    simulation = make_simulation(start="2027-01-04T00:30Z")
    yield simulation
    simulation.verify()


def used(percent, **more):
    return {"quota": {"percent": percent, "until": RESET, **more}}


def ran(sim, flow="job"):
    return [it.agent for it in sim.events(Ended) if it.flow == flow and it.attempts]


@pytest.mark.parametrize("weekly", [False, True])
def test_the_reserve_holds_one_login_until_the_reset_with_one_alert_and_no_fault(sim, weekly):
    sim.configure({"quota_percent": 80})
    later = {"prompt": "hi", "schedule": {"cron": "10 * * * *"}}
    sim.add_flow({"id": "job", **AGENT})
    sim.add_flow({"id": "same", **later})
    sim.add_flow({"id": "urgent", **later, "safety": {"quota_percent": 95}})
    sim.add_flow({"id": "exempt", **later, "safety": {"quota_percent": False}})
    sim.add_flow({"id": "codex", **later, "agent": "codex"})
    sim.add_flow({"id": "key", **later, "context": {"env": {"ANTHROPIC_API_KEY": "k"}}})
    sim.script_runs("job", used(80, weekly=weekly), {})
    sim.advance("2h")
    sim.down("5m")
    sim.advance_to("2027-01-04T05:19Z")
    assert [sim.status(id)["held_reason"] for id in ("job", "same")] == ["quota"] * 2
    assert [len(ran(sim, id)) for id in ("job", "same")] == [1, 0]
    assert [len(ran(sim, id)) for id in ("urgent", "exempt", "codex", "key")] == [5] * 4
    assert [it.alert.kind for it in sim.events(AlertRaised)] == ["held"]
    flow = sim.state.flows["job"]
    assert not flow_faults(sim.state, flow) and not list(needs_of(flow))
    sim.advance("2m")
    assert [len(ran(sim, id)) for id in ("job", "same")] == [2, 1]


def test_a_forced_run_passes_the_reserve_and_a_lower_reading_ends_the_hold(sim):
    sim.add_flow({"id": "job", **AGENT, "safety": {"quota_percent": 80}})
    sim.add_flow({"id": "probe", "prompt": "hi", "safety": {"quota_percent": 80}})
    sim.script_runs("job", used(99), {})
    sim.script_runs("probe", used(3))
    sim.advance("2h")
    assert len(ran(sim)) == 1
    sim.run("probe", force=True)
    sim.advance("1m")
    assert len(ran(sim)) == 2


@pytest.mark.parametrize("trouble", [LIMITED, {"cause": "auth"}, {"cause": "incompatible"}])
def test_fallbacks_are_tried_in_order_and_the_first_choice_comes_back(sim, trouble):
    sim.add_flow({"id": "job", **AGENT, "fallback": OTHERS})
    sim.script_runs("job", trouble, LIMITED, {})
    sim.advance("1h")
    assert ran(sim) == ["gemini"] and sim.status("job")["failure_count"] == 0
    sim.advance("5h")
    assert ran(sim)[-1] == "claude"


def test_with_every_agent_held_it_waits_for_the_first_to_be_free(sim):
    sim.add_flow({"id": "job", **AGENT, "fallback": OTHERS[:1], "safety": {"quota_percent": 50}})
    sim.script_runs("job", used(60), {"usage_limit_until": "2027-01-04T02:40Z"}, {})
    sim.advance("2h")
    assert sim.status("job")["held_reason"] == "quota"
    sim.advance("15m")
    assert ran(sim) == ["claude", "codex"]


@pytest.mark.parametrize("cause", ["usage_limit", "quota"])
def test_work_that_has_begun_stays_with_its_agent(sim, cause):
    sim.add_flow({"id": "reader", "prompt": "hi"})
    sim.add_flow({"id": "job", "prompt": "hi", "fallback": OTHERS, "safety": {"quota_percent": 50}})
    resets_at = sim.now + 3600 if cause == "usage_limit" else None
    cut = Report(cause=cause, turns=1, tool_calls=1, resets_at=resets_at)
    sim.script_runs("job", {"exit": 1, "seconds": 60, "report": cut}, {})
    sim.script_runs("reader", used(60 if cause == "quota" else 1))
    sim.run("job")
    sim.run("reader")
    sim.advance("30m")
    assert sim.status("job")["held_reason"] == cause
    sim.advance("5h")
    assert ran(sim) == ["claude"] and not any(it.fallback for it in sim.events(StepStarted))


def test_a_fallback_does_its_own_rounds_and_reviews_though_the_first_choice_is_free_again(sim):
    checks = [{"command": "test"}, {"prompt": "Is it right?"}]
    flow = {"id": "job", **AGENT, "fallback": OTHERS, "verify": checks, "safety": {"rounds": 2}}
    sim.add_flow(flow)
    sim.script_runs("job", {"usage_limit_until": "2027-01-04T01:05Z"}, {"seconds": 600})
    sim.script_verify("job", {"exit": 1}, {})
    sim.advance("45m")
    [(_, slot, _)] = sim.state.live_slots()
    assert (slot.round, [it.agent for it in slot.plan.steps if it.agent]) == (2, ["codex"] * 2)
    sim.advance("10m")
    assert ran(sim) == ["codex"]


def test_another_agent_leaves_the_flows_conversation_alone(sim):
    sim.add_flow({"id": "job", **AGENT, "fallback": OTHERS, "context": {"resume": True}})
    own, other = ({"report": Report(True, turns=1, conversation=it)} for it in ("own", "other"))
    sim.script_runs("job", own, LIMITED, other)
    sim.advance("2h")
    assert ran(sim) == ["claude", "codex"] and sim.state.flows["job"].conversation == "own"


def test_a_key_for_the_fallback_does_not_part_a_flow_from_its_own_agents_login(sim):
    context = {"env": {"OPENAI_API_KEY": "k"}}
    sim.add_flow({"id": "first", **AGENT})
    sim.add_flow({"id": "codex", **AGENT, "agent": "codex"})
    sim.add_flow({"id": "job", "prompt": "hi", "fallback": OTHERS, "context": context})
    sim.script_runs("first", LIMITED)
    sim.script_runs("codex", LIMITED)
    sim.advance("1h")
    sim.run("job")
    sim.advance("1m")
    [row] = (it for it in sim.events(Ended) if it.flow == "job")
    assert (row.agent, row.attempts) == ("codex", 1)


def test_a_reviewer_that_names_its_agent_waits_for_the_reserve_and_says_so(sim):
    sim.configure({"quota_percent": 80})
    checks = [{"command": "test"}, {"prompt": "Is it right?", "agent": "claude"}]
    sim.add_flow({"id": "reader", "prompt": "hi"})
    sim.add_flow({"id": "job", "prompt": "hi", "fallback": OTHERS, "verify": checks})
    sim.script_runs("reader", used(85))
    for flow in ("reader", "job"):
        sim.run(flow)
        sim.advance("10m")
    assert sim.status("job")["held_detail"].startswith("its reviewer, claude: five-hour use is 85%")
    sim.advance("5h")
    assert [it.index for it in sim.events(StepStarted) if it.kind == "verify"] == [0, 1]
    sim.expect(flow="job", outcome="succeeded", count=1)


def test_an_item_that_waits_for_its_agent_lets_the_next_go_to_a_fallback(sim):
    sim.add_flow({"id": "job", "prompt": "hi", "items": {"command": "ls"}, "fallback": OTHERS})
    cut = Report(cause="usage_limit", turns=1, tool_calls=1, resets_at=sim.now + 3600)
    sim.script_listings("job", ["one", "two"])
    sim.script_runs("job", {"exit": 1, "report": cut}, {})
    sim.run("job")
    sim.advance("10m")
    assert ran(sim) == ["codex"]
    sim.advance("1h")
    assert ran(sim) == ["codex", "claude"]


STANDARD = {"tier": "standard", "sandbox": {"network": ["example.com"]}}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"safety": {"max_cost_usd": 1}}, r"fallback\[0\]: it cannot honour safety.max_cost_usd"),
        ({"safety": {"daily_budget_usd": 1}}, "cannot honour safety.daily_budget_usd"),
        ({"safety": {"denied_tools": ["Bash"]}}, "cannot honour safety.denied_tools"),
        ({"interactive": True}, "cannot honour interactive"),
        ({"safety": STANDARD}, r"fallback\[1\]: it cannot honour safety.sandbox.network"),
        ({"fallback": [{"agent": "codx"}]}, r"fallback\[0\].agent: .*codex"),
        ({"fallback": [{"agent": "claude"}]}, "the flow's own agent and model"),
        ({"prompt": None, "command": "true"}, "a command has none"),
        ({"fallback": [], "agent": "gemini", "safety": {"quota_percent": 9}}, "reports no use"),
        ({"safety": {"quota_percent": 0.8}}, "from 1 to 100"),
        ({"safety": {"quota_percent": "80%"}}, "no % sign"),
        ({"fallback": ["codex"]}, 'as in {"agent": "codex"}'),
        ({"fallback": {"model": "codex"}}, "write agent: codex"),
        ({"safety": {"fallback": OTHERS}}, "at the top level"),
    ],
)
def test_what_cannot_be_honoured_is_refused_on_load(sim, fields, words):
    flow = {"id": "job", **AGENT, "fallback": OTHERS, "context": {"working_directory": "/app"}}
    with pytest.raises(UserError, match=words):
        sim.add_flow(flow | fields)
