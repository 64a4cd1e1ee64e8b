import json
import os
import pwd
import shlex

import pytest

from fsmcron.flow.crontab import Entry, read_crontab, suggested_id

CRONTAB = r"""# m h dom mon dow command
MAILTO=me@example.com
TOKEN = "it's a \ made-up $secret # 1 "

# Nightly backup
30 2 * * 1-5	cd ~ && /usr/bin/printenv TOKEN PATH
@reboot /usr/bin/warm-up
CRON_TZ=Asia/Tokyo
TOKEN=2nd
@daily cat; echo "100\% $TOKEN"%first line%it's 50\% \n done
SHELL=/bin/bash
*/5 * * * * echo ${BASH_VERSION:+bash} # a comment
0 0 30 2 * never
not a line
"""


def files(world):
    return {path.stem: json.loads(path.read_text()) for path in world.home.glob("flows/*")}


def printed(world, id):
    return world.cli("run", id, "--wait", "--force").stdout


def test_a_crontab_becomes_paused_flows_that_behave_as_cron_did(world):
    world.start()
    rows = world.lines("import", "crontab", "-", input=CRONTAB, status=1)
    assert {row["line"]: row["flow"] for row in rows} == {
        **dict.fromkeys((2, 7, 13, 14)),
        6: "printenv",
        10: "cat",
        12: "echo",
    }
    assert all(row["reason"] and row["text"] for row in rows if not row["flow"])
    assert printed(world, "cat") == "first line\nit's 50% \\n done\n100% 2nd\n"
    assert printed(world, "echo") == "bash\n"
    assert printed(world, "printenv") == "[secret]\n/usr/bin:/bin\n"
    flows = files(world)
    assert flows["printenv"]["name"] == "Nightly backup"
    assert flows["printenv"]["schedule"] == {"cron": "30 2 * * 1-5", "catch_up": "skip"}
    assert flows["cat"]["schedule"]["timezone"] == "Asia/Tokyo"
    assert flows["cat"]["safety"] == {"timeout_seconds": False, "max_failures": False}
    assert "made-up" not in json.dumps([flows, world.events()])
    assert {path.stat().st_mode & 0o777 for path in world.home.glob("env/*")} == {0o600}
    for id in flows:
        kinds = [event["type"] for event in world.events() if event.get("flow") == id]
        assert kinds.index("paused") < kinds.index("defined")
        assert world.status(id)["paused_reason"] == "imported"
    world.cli("replay", "--verify")


def test_a_variable_arrives_exactly(world):
    value = r"""it's a \ \n "made-up" ${HOME} # 1 \ """
    world.cli("import", "crontab", "-", input=f"V='{value}'\nHOME=/\n@daily printenv V | rev; pwd")
    # Backward, since a variable's value is masked in the output.
    assert printed(world, "printenv") == f"{value[::-1]}\n/\n"


def test_importing_again_adds_only_new_lines_and_pauses_nothing_that_was_resumed(world):
    world.flow("true", command="mine")
    world.script("crontab", "cat ~/table")
    (world.user / "table").write_text("@daily true\n@daily true\n")
    assert [row["flow"] for row in world.lines("import", "crontab")] == ["true-2", "true-3"]
    world.cli("resume", "true-2")
    (world.user / "table").write_text("@hourly true\n@daily true\n@daily true\n")
    rows = [(row["flow"], row["new"]) for row in world.lines("import", "crontab")]
    assert rows == [("true-4", True), ("true-2", False), ("true-3", False)]
    assert world.status("true-2")["paused_reason"] is None
    assert files(world)["true"] == {"command": "mine"}


def test_a_file_saved_on_windows_reads_the_same_and_a_line_in_latin_1_is_named(world):
    table = world.user / "table"
    table.write_bytes(
        b"\xef\xbb\xbfA=1\r\n# caf\xe9\r\n\r\n@daily echo $A\r\n@daily ls caf\xe9\r\n"
    )
    said = world.cli("import", "crontab", table, status=1).stdout
    assert "Line 5 is not carried over: it is not UTF-8" in said
    assert printed(world, "echo") == "1\n"


def test_a_system_crontab_gives_only_this_users_lines(world):
    import getpass

    table = f"@daily {getpass.getuser()} echo mine\n@daily somebody-else echo theirs\n"
    rows = world.lines("import", "crontab", "--system", "-", input=table, status=1)
    assert "runs as somebody-else" in rows[1]["reason"]
    assert [flow["command"] for flow in files(world).values()] == ["echo mine"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 3 * * * root /bin/true", "root is a user, as in a system crontab"),
        ("0 0 4 * * * /bin/true", 'write "0 4 * * *"'),
        ("0 0 9 ? * MON-FRI /bin/true", 'write "0 9 * * MON-FRI"'),
        ("0 0 4 * * ? * /bin/true", 'write "0 4 * * *"'),
        ("@daily nohup sleep 9 >/dev/null 2>&1 & # quietly", "in the background"),
        ("@daily (sleep 9 &) ; true", "in the background"),
        ("@daily screen -dmS job sleep 9", "it detaches"),
        ("@daily tar cf $(date +%F).tar notes", r"write each one as \%"),
        ("@daily sh -c 'sleep 5 && touch done &'", "in the background"),
        ("@daily nice /bin/bash -lc 'setsid -f sleep 5'", "it detaches"),
        ('@daily echo "50% done"', r"write each one as \%"),
        ("@daily echo http://x/a%20b", r"write each one as \%"),
        ("@daily echo $((7 % 2))", r"write each one as \%"),
        ("@daily ~/nope.sh", "there is no program"),
        ('@daily "$HOME"/nope2.sh>log 2>&1', "there is no program"),
        ("@daily cd /nonexistent && ./x", "there is no directory /nonexistent"),
        ("@daily cd /usr; ./x", "there is no program ./x"),
        ("@daily sh ${HOME}/nope.sh", "there is no file"),
        ("@daily . ~/.nope && x", "there is no file"),
        ("@daily /no/such/program now", "cannot work here yet: there is no program"),
        ("@daily deploy-user /bin/true", "deploy-user is not on its PATH"),
        ("HOME=/no/such/place\n@daily true", "there is no directory /no/such/place"),
        ("SHELL=/no/such/shell\n@daily true", "there is no shell"),
    ],
)
def test_a_line_that_cannot_work_is_named_and_nobody_is_told_to_remove_it(world, line, cause):
    said = world.cli("import", "crontab", "-", input=line, status=None).stdout
    assert cause in said
    assert "remove its line" not in said and "resume" not in said


@pytest.mark.parametrize(
    "command",
    [
        "true && true >/dev/null 2>&1",
        r"echo 'a &' \& x=" + '"b&c" # this & that',
        "sleep 1 & sleep 1 & wait",
        r"date +\%F",
        "7z a x y",
        "sh -c 'sleep 1 & wait'",
        "ssh box sh -c 'serve &'",
        "echo open source software",
        """grep -e "It's 10pm" joe%Joe,%%Where are your kids?%""",
        "sync /tmp",
    ],
)
def test_a_line_that_only_looks_like_one_of_those_is_read(command):
    [entry] = read_crontab(f"0 3 * * * {command}")
    assert entry.command == command


def test_the_next_step_works_as_printed_and_names_a_job_that_can_work(world):
    table = "@daily /no/such/program\nCRON_TZ=Asia/Tokyo\n*/90 * * * * echo hi\n"
    home = world.root / "other home"
    said = world.cli("import", "crontab", "-", "--home", home, input=table).stdout
    assert "Debian's cron ignores" in said and 'use every "90m"' in said
    assert "remove its line (3)" in said
    trial, resume = (shlex.split(x)[1:] for x in said.splitlines() if x.startswith("  fsmcron"))
    assert world.cli(*trial).stdout == "hi\n"
    world.cli(*resume)


def test_with_no_crontab_it_says_so(world):
    world.script("crontab", "echo 'no crontab for you' >&2; exit 1")
    assert "no crontab for you" in world.cli("import", "crontab", status=1).stderr


@pytest.mark.parametrize(
    ("command", "id"),
    [
        ("cd /srv && ./bin/Back_up.sh >> log 2>&1", "back_up"),
        ("KEY=abc nice -n 10 /usr/bin/python3 $HOME/sync.py", "sync"),
        ("flock -n /tmp/a.lock rsync -a x y", "rsync"),
        ("test -x /usr/sbin/anacron || run-parts /etc/cron.daily", "run-parts"),
        ("'日本語'", "job"),
    ],
)
def test_a_flow_is_named_after_its_program(command, id):
    assert suggested_id(Entry(1, "", "@daily", command, {}, None)) == id


def test_what_dash_lacks_is_refused_only_under_dash():
    line = "@daily source ~/.profile && x"
    [refused] = read_crontab(f"SHELL=/bin/dash\n{line}")
    assert "has no source; write ." in refused.reason
    assert [type(each) for each in read_crontab(f"SHELL=/bin/bash\n{line}")] == [Entry]


def test_lines_that_work_have_no_problem_and_a_bare_percent_sign_gets_a_note(world):
    table = "@daily cd /bin && ./sh -c true\n@daily mkdir a && cd a\n@daily echo 50% done\n"
    rows = world.lines("import", "crontab", "-", input=table)
    assert [(row["problems"], len(row["warnings"])) for row in rows] == [([], 0), ([], 0), ([], 1)]


def test_a_job_has_the_logname_that_cron_gave_it(world):
    world.cli("import", "crontab", "-", input="@daily echo $LOGNAME")
    assert printed(world, "echo") == f"{pwd.getpwuid(os.getuid()).pw_name}\n"
