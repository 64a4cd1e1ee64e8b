"""init, add and completion."""

import shutil

import pytest

from tests.support.terminal import Terminal
from tests.support.world import SYSTEM_PATH, require


def test_init_makes_a_private_home_whose_example_runs_with_no_account(world):
    shutil.rmtree(world.home)
    world.cli("init")
    assert world.status("hello")["error"] is None
    assert "Hello from run r1" in world.cli("run", "hello", "--wait").stdout
    example = world.home / "flows" / "hello.json"
    assert (world.home.stat().st_mode & 0o777, example.stat().st_mode & 0o777) == (0o700, 0o600)
    example.write_text('{"command": "mine"}')
    assert "set up already" in world.cli("init").stdout
    assert example.read_text() == '{"command": "mine"}'


def test_add_shows_the_next_times_and_says_whether_a_daemon_will_fire_them(world):
    said = world.cli("add", "a", "--cron", "30 9 * * 1", "--command", "pwd", cwd=world.bin).stdout
    assert said.count("Mon") == said.count("09:30:00") == 3
    assert "the daemon is not running" in said
    assert world.cli("run", "a", "--wait").stdout == f"{world.bin}\n"
    world.start()
    (added,) = world.lines("add", "b", "--every", "12h", "--command", "true")
    assert added["daemon_running"]
    world.wait_for_status("b", next_due=added["next"][0])


def test_add_keeps_a_prompt_as_typed_and_warns_of_a_missing_agent(world):
    prompt = 'Say "naïve" $(id) \\ \n{{x}}'
    done = world.cli("add", "a", "--prompt", prompt, "--timeout", "5m", env={"PATH": "/nowhere"})
    assert "claude is not on PATH" in done.stdout
    assert (world.home / "flows" / "a.md").read_text() == (
        "---\nid: a\nsafety:\n  timeout_seconds: 300\n"
        f"context:\n  working_directory: {world.user}\n---\n\n{prompt}\n"
    )


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["new", "--cron", "61 * * * *"], "minute"),
        (["new", "--cron", ""], "needs five"),
        (["new", "--every", "often"], "not a duration"),
        (["new", "--dir", "nowhere"], "no directory"),
        (["../new"], "cannot be an id"),
        (["taken"], "already"),
        (["file"], "exists already"),
    ],
)
def test_add_refuses_bad_input_and_writes_nothing(world, args, cause):
    before = '{"id": "taken", "command": "mine"}'
    (world.home / "flows" / "file.json").write_text(before)
    assert cause in world.cli("add", *args, "--command", "true", status=1).stderr
    assert [path.read_text() for path in world.home.glob("**/*.json")] == [before]


def test_a_mistyped_flow_or_command_gets_a_suggestion(world):
    world.cli("init")
    assert "did you mean hello?" in world.cli("run", "helo", "--wait", status=1).stderr
    assert "did you mean status?" in world.cli("stauts", status=2).stderr


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["rest"], ["restart"]),
        (["run", ""], ["build-fixer"]),
        (["run", "--wait", "b"], ["build-fixer"]),
        (["run", "build-fixer", "--w"], ["--wait"]),
        (["history", "--limit", ""], []),
        (["add", "x", "--tier", "e"], ["elevated"]),
        (["service", "in"], ["install"]),
        (["--home=/nowhere", "run", ""], []),
        (["nonsense", ""], []),
    ],
)
def test_completion_follows_the_real_parsers(world, words, expected):
    (world.home / "flows" / "other.toml").write_text('id = "build-fixer"\ncommand = "true"')
    lines = world.cli("completion", "bash", "--words", *words).stdout.splitlines()
    assert [line.split("\t")[0] for line in lines] == expected


@pytest.mark.parametrize(
    ("shell", "option", "setup"),
    [
        ("bash", "--norc", 'eval "$(fsmcron completion bash)"'),
        ("zsh", "-f", 'autoload compinit; compinit -u -D; eval "$(fsmcron completion zsh)"'),
        ("fish", "--no-config", "fsmcron completion fish | source"),
    ],
)
def test_tab_completes_commands_flows_and_paths_in_a_real_shell(world, shell, option, setup):
    found = shutil.which(shell, path=SYSTEM_PATH)
    if not found and shell != "bash":
        pytest.skip(f"{shell} is not installed")
    world.flow("build-fixer", command="true")
    (world.user / "event.txt").touch()
    terminal = Terminal(world, require(found, shell), option)
    terminal.type(f"{setup}; printf 'rea%s\\n' dy\n")
    terminal.wait_for("ready")
    for keys, line in [
        ("fsmcron ru\t", "fsmcron run"),
        ("bu\t", "run build-fixer"),
        ("--pay\t", "build-fixer --payload"),
        ("ev\t", "--payload event.txt"),
    ]:
        terminal.type(keys)
        terminal.wait_for(line)
