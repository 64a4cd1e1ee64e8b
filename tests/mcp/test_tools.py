"""The server, through the official SDK's client. No agent is needed until a job fires."""

import shlex
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from tests.mcp.sdk import connect
from tests.support.world import wait_for


@pytest.fixture(autouse=True)
def claude(world):
    world.script("claude", f'echo "$@" >> "{world.root}/claude-calls"')


def test_a_job_gets_the_servers_outside_commands_and_a_warning_for_the_rest(world):
    options = ("--tier", "standard", "--outside", "gh run *", "--allow-tool", "Bash(gh pr *)")
    with connect(world, *options) as session:
        job = session.call("CronCreate", cron="7 9 * * *", prompt="Use gh run list")
    [warning] = job["warnings"]
    assert job["outside"] == ["gh run *"] and warning.endswith("install --outside 'gh pr *'")


def test_the_tools_make_list_and_delete_jobs(world):
    world.cli("start", env={"TZ": "Asia/Kolkata"})
    with connect(world, "--allow-tool", "Bash(gh run *)") as session:
        tools = session.tools()
        assert {name: list(tool.input_schema["properties"]) for name, tool in tools.items()} == {
            "CronCreate": ["cron", "prompt", "recurring", "durable"],
            "CronList": [],
            "CronDelete": ["id"],
            "CronHistory": ["id"],
            "ScheduleWakeup": ["delaySeconds", "reason", "prompt", "stop", "noop"],
        }
        job = session.call("CronCreate", cron="7 9 * * *", prompt="check CI")
        assert job["due"].endswith("T09:07:00+05:30")
        due, fires, expires = (
            datetime.fromisoformat(job[key]) for key in ("due", "next_fire", "expires")
        )
        assert timedelta() <= fires - due <= timedelta(minutes=15)
        assert abs(expires - datetime.now(UTC) - timedelta(days=7)) < timedelta(minutes=5)
        assert job["rights"] == "readonly, plus Bash(gh run *)"
        assert job["directory"] == str(world.user) and "inbox" in job["answer_goes_to"]
        assert world.events("defined")[0]["job"]["by"]["name"].endswith("over MCP")

        first = session.call("ScheduleWakeup", delaySeconds=600, reason="deploy", prompt="look")
        second = session.call("ScheduleWakeup", delaySeconds=900, prompt="look again")
        assert [each["id"] for each in session.call("CronList")["jobs"]] == [
            job["id"],
            second["id"],
        ]
        assert session.call("CronHistory", id=first["id"])["state"] == "deleted"
        session.call("ScheduleWakeup", stop=True)
        session.call("CronDelete", id=job["id"])
        assert session.call("CronList")["jobs"] == []
    world.cli("replay", "--verify")


def test_bad_calls_are_refused_with_the_cause_and_start_nothing(world):
    world.flow("deploy", command="true")
    world.run("deploy")
    past = f"{datetime.now(UTC) - timedelta(minutes=2):%M %H %d %m *}"
    good = {"cron": "7 9 * * *", "prompt": "check CI"}
    with connect(world, env=world.env) as session:
        for change, cause in [
            ({"cron": past, "recurring": False}, "just passed"),
            ({"cron": "* * * * * *"}, "field"),
            ({"cron": "0 0 30 2 *"}, "never"),
            ({"cron": ""}, "empty"),
            ({"prompt": " "}, "empty"),
            ({"prompt": "x" * 2**21}, "limit"),
            ({"prompt": 7}, "Expected `str`"),
            ({"command": "make"}, "unknown field `command`"),
            ({"tier": "elevated"}, "unknown field `tier`"),
        ]:
            assert cause in session.refusal("CronCreate", **good | change)
        for tool in ("CronDelete", "CronHistory"):
            assert "user's own flows" in session.refusal(tool, id="deploy")
        assert "delaySeconds" in session.refusal("ScheduleWakeup", prompt="look")
        assert "no tool" in session.refusal("CronUpdate")
        listed = session.call("CronList")
    assert (listed["jobs"], listed["daemon_running"]) == ([], False)


def test_the_daemon_is_started_without_the_agents_variables_and_outlives_it(world):
    theirs = {"CLAUDECODE": "1", "CLAUDE_PROJECT_DIR": "/x", "ANTHROPIC_API_KEY": "made-up"}
    with connect(world, env=world.env | theirs | {"CLAUDE_CONFIG_DIR": "/y"}) as session:
        session.call("CronCreate", cron="7 9 * * *", prompt="check CI")
    environment = psutil.Process(world.lines("status")[0]["daemon"]["pid"]).environ()
    assert environment["CLAUDE_CONFIG_DIR"] == "/y"
    assert not theirs.keys() & environment.keys()


def test_local_time_is_the_clients_though_it_passes_on_no_zone(world):
    world.prefix = ["env", "TZ=Asia/Tokyo", "sh", "-c", 'env -u TZ "$@"; true', "client"]
    with connect(world) as session:
        assert session.call("CronCreate", cron="7 9 * * *", prompt="a")["timezone"] == "Asia/Tokyo"


def test_a_job_that_is_not_durable_ends_with_its_session_even_if_that_is_killed(world):
    with connect(world) as session:
        brief = session.call("CronCreate", cron="7 9 1 1 *", prompt="a", durable=False)["id"]
        lasting = session.call("CronCreate", cron="7 9 1 1 *", prompt="b")["id"]
        assert world.run(brief)["attempts"] == 1
        (server,) = [each for each in world.processes() if "mcp" in each.info["cmdline"]]
        server.kill()
        wait_for(lambda: world.status(brief) is None, "the job to end")
    assert world.status(lasting)
    assert [event["reason"] for event in world.events("removed")] == ["session_ended"]


def test_it_does_not_fire_after_its_session_died_with_the_daemon_down(world):
    with connect(world) as session:
        id = session.call("CronCreate", cron="7 9 1 1 *", prompt="a", durable=False)["id"]
        world.crash()
        world.cli("run", id, "--queue")
    assert world.run(id)["outcome"] == "skipped"
    world.start()
    wait_for(lambda: world.status(id) is None, "the job to end")
    assert [row["outcome"] for row in world.history(id)] == ["skipped", "skipped"]
    assert not (world.root / "claude-calls").exists()
    world.cli("replay", "--verify")


@pytest.mark.parametrize(
    ("typed", "gh", "other"),
    [("\n\n", True, False), ("what\nn\nmcp__slack__*\n\n", False, True), ("", False, False)],
)
def test_install_asks_which_tools_jobs_may_use(world, typed, gh, other):
    said = world.cli("mcp", "install", input=typed).stdout
    added = (world.root / "claude-calls").read_text().split("\n")[1]
    assert added.startswith("mcp add --scope user fsmcron -- /") and str(world.home) in added
    assert ("Bash(gh run view *)" in added, "mcp__slack__*" in added) == (gh, other)
    assert '"deny"' in said and "inbox --here" in said


def test_install_can_just_print_the_command(world):
    command = shlex.split(world.cli("mcp", "install", "--print", "--tier", "standard").stdout)
    assert command[-2:] == ["--tier", "standard"]
    assert not (world.root / "claude-calls").exists()
