"""Whatever they are given, the readers end in a right result or a clean error."""

import json

from hypothesis import given
from hypothesis import strategies as st

from fsmcron.agents.transcript import pieces_of
from fsmcron.agents.vendor import unsupported_settings
from fsmcron.base.errors import UserError
from fsmcron.flow import crontab
from fsmcron.flow.document import parse_document
from fsmcron.flow.new_file import checked
from fsmcron.schedule.cron import parse_cron
from fsmcron.simulator.driver import Simulator
from fsmcron.simulator.expect import difference
from fsmcron.simulator.play import play
from fsmcron.simulator.scenario import read_story
from fsmcron.views.history import history
from fsmcron.views.proof import verify
from tests.agents.test_captures import CAPTURES, records_of, verdict_on
from tests.support.fuzz import TEXT, mutations

FLOW = {"id": "a", "prompt": "x", "schedule": {"every": "1h"}, "preflight": {"command": "x"}}
SCENARIO = {
    "start": "2027-01-04T00:00Z",
    "until": "2027-01-04T06:00Z",
    "config": {"daily_budget_usd": 2},
    "flows": [FLOW],
    "gates": {"a": [{"output": "x", "exit": 0}]},
    "runs": {"a": [{"seconds": 90, "cost_usd": 1}, {"usage_limit_until": "2027-01-04T04:00Z"}]},
    "script": [
        {"at": "2027-01-04T01:10Z", "do": "sleep", "seconds": 600},
        {"at": "2027-01-04T02:10Z", "do": "set_clock", "to": "2027-01-04T01:50Z"},
        {"at": "2027-01-04T03:10Z", "do": "edit", "flow": FLOW | {"prompt": "y"}},
        {"at": "2027-01-04T04:10Z", "do": "run", "flow": "a"},
    ],
    "expect": [{"flow": "a", "due": "2027-01-04T01:00Z", "count": 1}],
}
CRONTAB_WORDS = st.sampled_from(
    ["* * * * *", "0 9 * * MON", "@daily", "@reboot", "A=b", "CRON_TZ=", "SHELL='x y'", "#", "%"]
)
CRONTAB_LINES = st.lists(CRONTAB_WORDS | TEXT, max_size=4).map(" ".join)


@given(mutations(SCENARIO))
def test_a_scenario_is_refused_or_plays_to_a_log_that_verifies(values):
    try:
        story = read_story(parse_document(json.dumps(values).encode()), "/nowhere")
    except UserError as error:
        assert str(error)
        return
    with Simulator(story.start, story.scenario.timezone) as sim:
        play(story, sim)
        rows = history(sim.log)
        assert verify(sim.home).slots >= sum(r.count for r in rows if r.trigger == "schedule")
        for each in story.scenario.expect:
            assert difference(each, rows, sim.state.zone) != ""
        assert all(row.to_json(sim.state.zone)["due"] for row in rows)


@given(st.lists(CRONTAB_LINES, max_size=5))
def test_each_crontab_line_becomes_a_flow_or_is_explained(lines):
    for found in crontab.read_crontab("\n".join(lines)):
        if isinstance(found, crontab.Leftover):
            assert found.reason
            continue
        try:
            values = crontab.flow_values(found, crontab.suggested_id(found), "/env")
            assert parse_cron(checked("/flows", values, unsupported_settings).flow.schedule.cron)
        except UserError as error:
            assert str(error)


@given(st.sampled_from(sorted(path.stem for path in CAPTURES.iterdir())), st.data())
def test_an_agents_records_of_any_shape_give_a_verdict_and_a_transcript(capture, source):
    agent, records = capture.split(".")[0], source.draw(mutations(records_of(capture)))
    records = [record for record in records if isinstance(record, dict)]
    assert verdict_on(agent, records, 1).outcome == "failed"
    for record in records:
        pieces = pieces_of(agent, json.dumps(record).encode())
        assert all(isinstance(piece.text, str) for piece in pieces)
