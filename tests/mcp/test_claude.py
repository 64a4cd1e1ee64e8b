"""The whole story, with the real Claude Code on the mock API."""

import json
import time
from datetime import UTC, datetime

import psutil
import pytest

from tests.mcp.sdk import connect
from tests.support.mock_api import bash, script, tool
from tests.support.releases import use_changed_copy
from tests.support.terminal import Terminal
from tests.support.world import wait_for

OURS = "mcp__fsmcron__"


@pytest.fixture
def installed(world, agents):
    """The server is registered, and the settings that `install` suggests are in force."""
    (done,) = world.lines("mcp", "install", "--yes")
    agents.claude_settings(**done["settings"])


def claude(agents, prompt):
    done = agents.call("claude", "-p", input=prompt)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def only_job(world):
    (made,) = [event for event in world.events("defined") if "job" in event]
    return made


def next_minute():
    """A cron expression for a minute that has not begun, and will not for a few seconds."""
    return f"{datetime.fromtimestamp(time.time() + 72, UTC):%M %H %d %m *}"


def test_a_job_outlasts_the_agent_and_the_daemon_and_its_answer_comes_back(
    world, agents, installed
):
    """The SDK's client makes a job for the same minute, so that one wait serves both."""
    world.script("gh", "echo completed success")
    check = script(bash("gh run list"), "CI is green.")
    cron = next_minute()
    create = tool(f"{OURS}CronCreate", cron=cron, prompt=check, recurring=False)
    claude(agents, "I just deployed heron. " + script(create, "Scheduled."))
    made = only_job(world)
    daemon = psutil.Process(world.lines("status")[0]["daemon"]["pid"]).environ()
    assert not [name for name in daemon if "CLAUDE" in name and name not in world.env]
    assert made["job"]["by"]["name"] == "claude-code over MCP"

    with connect(world) as session:
        other = session.call(
            "CronCreate", cron="* * * * *", prompt=script("Fine."), recurring=False
        )
    world.crash()
    world.start()
    for id in (made["flow"], other["id"]):
        wait_for(lambda id=id: world.status(id) is None, "the job to fire", seconds=120)
    (row,) = world.history(made["flow"])
    assert (row["outcome"], row["warnings"]) == ("succeeded", [])
    assert row["conversation"] != made["job"]["conversation"]
    (fork,) = [turn for turn in agents.api.turns if "completed success" in json.dumps(turn["body"])]
    assert "heron" in json.dumps(fork["body"])
    offered = {each["name"] for each in fork["body"]["tools"]}
    assert not offered & {"CronCreate", "CronList", "CronDelete", "ScheduleWakeup"}

    with connect(world) as session:
        assert [run["answer"] for run in session.call("CronHistory", id=other["id"])["runs"]] == [
            "Fine."
        ]
        assert session.call("CronList")["jobs"] == []
    agents.api.requests.clear()
    claude(agents, script(tool(f"{OURS}CronHistory", id=made["flow"]), "Read."))
    hooked, asked = (json.dumps(turn["body"]) for turn in agents.api.turns)
    assert (hooked.count("CI is green."), asked.count("CI is green.")) == (1, 2)
    assert [mail["flow"] for mail in world.lines("inbox")] == [other["id"]]
    world.cli("replay", "--verify")


def test_a_conversation_that_is_gone_gives_a_fresh_run_and_says_so(world, agents, installed):
    gone = {"CLAUDE_CODE_SESSION_ID": "3f0c1d52-7a54-4b8e-9c55-0d7c1f2ab9e1"}
    with connect(world, env=world.env | gone) as session:
        id = session.call("ScheduleWakeup", delaySeconds=1, prompt=script("Awake."))["id"]
    row = world.wait_for_row(id, outcome="succeeded", answer="Awake.")
    assert "started afresh" in row["warnings"][0]


def test_a_scheduled_run_gives_its_jobs_no_more_than_it_has(world, agents):
    world.cli("mcp", "install", "--tier", "elevated")
    steps = script(
        tool(f"{OURS}CronCreate", cron="7 9 1 1 *", prompt="later"),
        tool(f"{OURS}CronDelete", id="maker"),
        bash("fsmcron at 1h --command 'touch oops'"),
        tool(f"{OURS}ScheduleWakeup", delaySeconds=3600, reason="CI is slow"),
        "Done.",
    )
    safety = {"allowed_tools": [f"{OURS}*", "Bash(fsmcron at *)"]}
    agents.flow("maker", prompt=steps, safety=safety)
    row = world.run("maker")
    made = only_job(world)
    assert made["spec"].get("safety", {}).get("tier", "readonly") == "readonly"
    assert (made["job"]["by"]["run"], made["job"]["payer"]) == (row["run"], "maker")
    assert agents.api.heard("user's own flows") and agents.api.heard("never a shell command")
    assert world.events("wakeup_set")[0]["wakeup"]["reason"] == "CI is slow"
    world.cli("replay", "--verify")


def test_a_readonly_job_paces_itself_in_one_conversation(world, agents, installed):
    use_changed_copy(world, [("core/jobs.py", "WAKEUP_SECONDS = 60", "WAKEUP_SECONDS = 1")])
    last = script(bash("fsmcron wakeup --stop"), "Deployed.")
    again = tool(f"{OURS}ScheduleWakeup", delaySeconds=1, prompt=last)
    id = world.lines("at", "1s", script(again, "Not yet."))[0]["id"]
    wait_for(lambda: world.status(id) is None, "the loop to end")
    first, second = world.history(id)
    assert (first["answer"], second["answer"], second["warnings"]) == ("Not yet.", "Deployed.", [])
    assert first["conversation"] == second["conversation"]
    world.cli("replay", "--verify")


def test_a_scheduled_run_does_not_take_the_users_mail(world, agents, installed):
    world.cli("at", "1s", "--command", "echo for your eyes", cwd=agents.project)
    wait_for(lambda: world.lines("inbox", "--peek"), "the answer")
    agents.flow("nightly", prompt=script("Done."))
    assert world.run("nightly")["outcome"] == "succeeded"
    assert not agents.api.heard("for your eyes") and world.lines("inbox")


def test_a_job_lands_in_the_live_tmux_run_that_made_it_only_once_that_is_idle(
    world, agents, installed, tmux
):
    prompt = "!touch oops # " + script("Looked again.")
    steps = script(
        {"after": "attached", **tool(f"{OURS}CronCreate", cron="7 9 1 1 *", prompt=prompt)},
        {"after": "busy", **tool("Glob", pattern="*")},
        {"text": "First turn over."},
    )
    agents.flow("host", prompt=steps, interactive=True, safety={"allowed_tools": [f"{OURS}*"]})
    world.start()
    world.cli("run", "host")
    wait_for(lambda: agents.api.turns, "the first turn")
    Terminal(world, *world.command("attach", "host"))  # a person keeps the conversation open
    wait_for(lambda: any(each["progress"].get("attached") for each in world.events("progressed")))
    agents.api.release("attached")
    wait_for(lambda: len(agents.api.turns) == 2, "the job to be made")
    id = only_job(world)["flow"]
    world.cli("run", id)
    wait_for(lambda: "to be idle" in str(world.events("progressed")), "the job to wait")
    agents.api.release("busy")

    row = world.wait_for_row(id, outcome="succeeded")
    assert row["answer"] == "Looked again."
    assert row["conversation"] == only_job(world)["job"]["conversation"]
    last = json.dumps(agents.api.turns[-1]["body"]["messages"])
    assert len(agents.api.turns) == 4 and last.rindex("First turn over.") < last.rindex("!touch")
    assert not (agents.project / "oops").exists()
    world.cli("replay", "--verify")


def test_after_clear_a_job_forks_the_new_conversation(world, agents, installed, tmux):
    start = f"cd {agents.project} && exec claude --permission-mode default"
    person = Terminal(world, *world.prefix, "sh", "-c", start)
    create = tool(f"{OURS}CronCreate", cron="7 9 1 1 *", prompt="x")
    agents.api.default = [create, {"text": "Made it."}]

    def send(text):
        person.type(text)
        person.wait_for(text)
        person.press("Enter")

    def session():
        live = json.loads(agents.call("claude", "agents", "--json").stdout)
        return live and live[0]["sessionId"]

    person.wait_for("❯")
    wait_for(lambda: any("mcp" in each.info["cmdline"] for each in world.processes()), "the server")
    first = wait_for(session, "the session")
    send("hello " + script("Hi."))
    wait_for(lambda: person.screen().count("Hi.") >= 2, "the answer")
    send("/clear")
    wait_for(lambda: session() != first, "a new session")
    send("remind me")
    person.wait_for("Made it.")
    assert only_job(world)["job"]["conversation"] == session()
