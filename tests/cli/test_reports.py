import pytest

from fsmcron.cli.main import NAMES, parser_for
from tests.support.terminal import Terminal


@pytest.mark.parametrize("name", NAMES)
def test_every_command_has_help_with_examples(name):
    assert f"fsmcron {name}" in parser_for(name).format_help().partition("examples:")[2]


def test_next_for_an_expression(world):
    args = ["--cron", "30 2 * * *", "--timezone", "America/New_York", "--after", "2027-03-13T12:00"]
    assert world.lines("next", *args, "--count", 2) == [
        {"due": "2027-03-14T03:00:00-04:00"},
        {"due": "2027-03-15T02:30:00-04:00"},
    ]
    assert "never occurs" in world.cli("next", "--cron", "0 0 30 2 *", status=1).stderr


def test_next_follows_the_daemons_zone_and_not_the_shells(world):
    world.flow("job", command="true", schedule={"cron": "0 9 1 1 *"})
    world.cli("start", env={"TZ": "Asia/Kathmandu"})
    due = world.lines("next", "job")[0]["due"]
    assert due.endswith("T09:00:00+05:45")
    assert due == world.status("job")["next_due"]


def test_validate_portable_leaves_out_this_machine(world):
    path = world.flow("job", command="true", context={"working_directory": "/no/such/place"})
    [problem] = world.lines("validate", status=1)
    assert problem["file"] == str(path) and "no directory /no/such/place" in problem["problem"]
    world.cli("validate", "--portable", path)
    assert "cannot read it" in world.cli("validate", "missing.json", status=1).stdout


def test_colour_is_for_terminals_only(world, tmux):
    world.flow("job", command="false")
    world.run("job")
    assert "\x1b" not in world.cli("history").stdout
    terminal = Terminal(world, "sh", "-c", "fsmcron history; read line")
    terminal.wait_for("failed")
    assert "\x1b[31mfailed" in terminal.tmux("capture-pane", "-p", "-e")


def test_reading_an_empty_home_writes_nothing(world):
    home = world.root / "nowhere"
    assert world.lines("status", "--home", home)[0]["flows"] == []
    assert world.lines("--home", home, "history") == []
    assert not home.exists()


def test_logs_as_json_lines(world):
    world.flow("job", command="printf 'one\\ntwo'")
    run = world.run("job")["run"]
    assert world.lines("logs", "job") == [{"run": run, "line": "one"}, {"run": run, "line": "two"}]


def test_validate_notices_a_mistyped_leader(world):
    world.flow("build", command="true")
    world.flow("deploy", command="true", on=[{"after": "biuld"}])
    assert "did you mean build?" in world.cli("validate", status=1).stdout
