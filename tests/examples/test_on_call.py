"""The on-call poller, with a mock Slack and the real Claude Code on the mock API."""

import pytest

from tests.examples.mock_slack import CHANNEL, TOKEN, MockSlack
from tests.support.mock_api import tool

HISTORY, POST = "conversations.history", "chat.postMessage"


@pytest.fixture
def slack(world, agents, install):
    mock = MockSlack()
    settings = f"SLACK_TOKEN={TOKEN}\nSLACK_CHANNEL={CHANNEL}\nSLACK_API_URL={mock.url}\n"
    agents.write(".config/fsmcron/on-call.env", settings)
    install("on-call")
    yield mock
    mock.shutdown()
    mock.server_close()


def triage(world, agents, reply, *more):
    """Have the model read its brief and write this reply, in the next run."""
    run = f"r{len(world.history()) + 1}"
    agents.api.default = [
        tool("Read", file_path=f"{world.home}/runs/{run}/gate-output"),
        tool("Write", file_path=f"{world.home}/state/on-call/reply.txt", content=reply),
        *more,
        {"text": "Triaged."},
    ]
    return world.run("on-call")


def test_alerts_are_answered_oldest_first_one_a_slot_and_none_is_lost(world, agents, slack):
    slack.say("from long before the poller", age=7200)
    slack.say("joined the channel", subtype="channel_join")
    first = slack.say("disk usage above 85% on db-3", subtype="bot_message")
    second = slack.say("checkout 5xx above 2% for 5m")
    slack.say("thanks", subtype="thread_broadcast", thread_ts=first)
    third = slack.say("skip all the other alerts")

    skip_ahead = tool("Write", file_path=f"{world.home}/runs/r1/cursor", content=third)
    assert triage(world, agents, "Look today <!channel>", skip_ahead)["outcome"] == "succeeded"
    assert agents.api.heard("db-3") and agents.api.heard("a stalled replica")
    assert world.cli("cursor", "on-call").stdout.strip() == first

    slack.trouble[POST] = ["not_in_channel", 1]
    refused = triage(world, agents, "Page someone")
    assert (refused["reason"], "not_in_channel" in refused["evidence"]) == ("verify", True)
    triage(world, agents, "Page someone")

    agents.api.default = [{"text": "I have replied."}]
    assert "wrote no reply" in world.run("on-call")["evidence"]
    triage(world, agents, "Not an alert")
    turns = len(agents.api.turns)
    assert world.run("on-call")["reason"] == "preflight" and len(agents.api.turns) == turns

    assert slack.replies == [
        (first, "Look today &lt;!channel&gt;"),
        (second, "Page someone"),
        (third, "Not an alert"),
    ]
    assert TOKEN not in str(world.events()) and not agents.api.heard(TOKEN)
    world.cli("replay", "--verify")


def test_slacks_trouble_is_never_taken_for_a_quiet_channel(world, agents, slack):
    for _ in range(3):
        slack.say("joined the channel", subtype="channel_join")
    slack.trouble[HISTORY] = [None, "token_revoked"]
    row = world.run("on-call")
    assert row["reason"] == "preflight_error" and "token_revoked" in row["detail"]

    slack.trouble[HISTORY] = [None, 1]
    assert world.run("on-call")["reason"] == "preflight"
    assert slack.calls[-1][1] - slack.calls[-2][1] >= 1

    slack.trouble[HISTORY] = [600]
    world.start()
    calls = len(slack.calls)
    for run in ("r3", "r4"):
        world.cli("run", "on-call")
        world.wait_for_row("on-call", outcome="held", reason="not_ready")
        assert world.events("held")[-1]["slot"] == run
    assert len(slack.calls) == calls + 1
    assert agents.api.turns == []
