"""What commands say when their input, their output or their user is out of the ordinary."""

import os
import subprocess
import sys

import pytest


def test_validate_and_add_give_the_same_warning_and_neither_fails(world):
    [added] = world.lines("add", "a", "--cron", "*/90 * * * *", "--command", "true")
    [line] = world.lines("validate")
    assert line["warning"] and line["problem"] in added["warnings"]
    assert "not an interval" in world.cli("next", "a").stderr
    (stray := world.home / "flows/b.json.txt").write_text('{"command": "true"}')
    assert "0 with problems; 2 warnings." in world.cli("validate").stdout
    assert "warning: it is not loaded" in world.cli("validate", stray, status=1).stdout


def test_validate_does_not_pass_settings_that_are_not_there(world):
    assert "no such file" in world.cli("validate", "config.json", status=1).stdout


def test_a_name_that_the_locale_cannot_spell_is_one_files_problem(world):
    world.flow("a", command="true", context={"env_file": "café.env"})
    said = world.cli("validate", env={"LC_ALL": "C", "PYTHONUTF8": "0"}, status=1).stdout
    assert "a.json: context.env_file" in said


def test_with_no_daemon_status_has_a_row_for_each_new_file(world):
    [added] = world.lines("add", "a", "--every", "week", "--command", "true")
    world.flow("b", comand="true")
    world.cli("import", "crontab", "-", input="@daily true")
    log = world.events()
    assert world.status("a")["next_due"] == added["next"][0]
    assert "did you mean command?" in world.status("b")["error"]
    assert world.status("true")["state"] == "paused"
    assert "every week" in world.cli("status").stdout
    assert "every week" in world.cli("status", "a").stdout
    assert world.events() == log


def test_every_command_reads_a_time_in_the_same_way(world):
    typed, iso = "Jan 15 2099 2pm UTC+2", "2099-01-15T12:00:00+00:00"
    path = world.flow("a", command="true", schedule={"every": "1h"})
    assert world.lines("pause", "a", "--until", typed)[0]["until"] == iso
    assert world.lines("replay", "--at", typed)[0]["at"] == iso
    assert iso in world.cli("why", "a", "--at", typed).stdout
    an_hour_on = iso.replace("T12", "T13")
    assert world.lines("next", "a", "--after", typed)[0]["due"] == an_hour_on
    assert world.lines("simulate", path, "--start", typed, "--for", "2h")[0]["due"] == an_hour_on
    assert world.lines("at", typed, "--command", "true")[0]["due"] == iso


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["next", ""], "no flow named ''"),
        (["next", "--cron", ""], "needs five"),
        (["next", "a", "--after", ""], "empty"),
        (["pause", "a", "--until", ""], "empty"),
        (["history", "--limit", "9" * 30], "18 digits"),
    ],
)
def test_an_empty_or_huge_argument_is_refused(world, args, cause):
    world.flow("a", command="true", schedule={"every": "1h"})
    done = world.cli(*args, status=None)
    assert done.returncode and cause in done.stderr


def test_next_stops_before_the_calendar_does(world):
    rows = world.lines("next", "--cron", "@yearly", "--after", "9000-06-01", "--count", 2000)
    assert rows[-1]["due"].startswith("9899")


@pytest.mark.parametrize("closing", [">&-", "<&- >&- 2>&-"])
def test_a_command_works_with_its_streams_closed(world, closing):
    world.flow("job", command="echo hi")
    world.prefix = ["sh", "-c", f'exec "$@" {closing}', "sh"]
    assert "fsmcron:" not in world.cli("run", "job", "--wait").stderr
    world.prefix = []
    assert world.cli("logs", "job").stdout == "hi\n"
    world.cli("replay", "--verify")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
@pytest.mark.parametrize("args", [["status"], ["status", "--json"], ["status", "--help"]])
def test_a_full_disk_under_the_output_is_one_sentence(world, args):
    world.prefix = ["sh", "-c", 'exec "$@" >/dev/full', "sh"]
    assert world.cli(*args, status=1).stderr == "fsmcron: No space left on device\n"


def test_a_user_with_no_passwd_entry(world):
    def call(*args, **env):
        code = "import os; os.getuid = lambda: 54321; from fsmcron.cli.main import main; main()"
        options = {"input": "@daily root true", "capture_output": True, "text": True}
        return subprocess.run(
            [sys.executable, "-c", code, *args], env=env, cwd=world.user, **options
        )

    assert "you are user 54321" in call("import", "crontab", "--system", "-", **world.env).stdout
    assert "set HOME or FSMCRON_HOME" in call("init").stderr
    assert list(world.user.iterdir()) == []
