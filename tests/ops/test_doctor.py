import shutil

from fsmcron.base.home import Home
from fsmcron.ops.doctor import checks, installation


def problems(world, *args, **options):
    rows = world.lines("doctor", *args, status=None, **options)
    found = [row for row in rows if row["status"] == "problem"]
    assert all(row["remedy"] for row in found)
    return "\n".join(f"{row['check']}: {row['detail']}" for row in found)


def test_a_sound_home_has_no_problems(world):
    world.cli("init")
    world.flow("shell", command="if true; then cd /; fi", verify="f () { :; }; f")
    world.start()
    said = world.cli("doctor").stdout
    assert "these checks ran inside it" in said and "No problems." in said


def test_it_sees_what_the_daemon_lacks_though_this_shell_has_it(world, tmux):
    world.script("claude", "echo 99.0.0")
    world.home.chmod(0o700)
    world.script("node", "true")
    world.flow("agent", prompt="hello")
    world.flow("build", command="node build.js", interactive=True)
    assert problems(world).splitlines()[:1] == [
        "daemon: it is not running, so these checks ran in this shell, whose environment may differ"
    ]
    world.cli("start", env={"PATH": "/nowhere"})
    found = problems(world)
    assert "agents: claude is not on PATH" in found and "tmux: tmux is not on PATH" in found
    world.flow("build", command="node build.js")
    assert "flows: build: node is not on PATH" in problems(world)


def test_a_login_that_only_the_shell_has_and_an_untrusted_folder_are_problems(world, tmux):
    world.script("claude", 'test "$1" = --version && echo 99.0.0 || test -n "$KEYCHAIN"')
    world.flow("agent", prompt="hello", interactive=True)
    world.start()
    found = problems(world, env={"KEYCHAIN": "open"})
    assert "claude is not logged in" in found and f"whether to trust {world.home}/empty" in found


def test_flows_that_differ_only_in_the_values_of_env_are_each_checked(world):
    world.script("claude", 'test "$1" = --version && echo 99.0.0 || test "$KEYCHAIN" = open')
    world.flow("first", prompt="hello", context={"env": {"KEYCHAIN": "open"}})
    assert "claude is not logged in" not in problems(world)
    world.flow("second", prompt="hello", context={"env": {"KEYCHAIN": "locked"}})
    assert "claude is not logged in" in problems(world)


def test_each_fault_of_the_home_is_named_though_the_log_is_damaged(world):
    world.cli("init")
    world.cli("run", "hello", "--wait")
    (log,) = world.home.glob("events/*.jsonl")
    log.write_bytes(log.read_bytes().replace(b"hello", b"jello", 1))
    world.home.chmod(0o755)
    world.flow("lost", command="true", context={"working_directory": "/nowhere"})
    world.flow("tree", command="true", context={"worktree": True})
    world.config(destinations={"chat": "nosuch://SECRET"})
    found = problems(world)
    for words in ("other users can enter", log.name, "no directory /nowhere", "tree: git", "chat:"):
        assert words in found
    assert "SECRET" not in found


def test_a_nearly_full_disk_is_a_problem(world, monkeypatch):
    monkeypatch.setattr(installation, "LOW_DISK_BYTES", shutil.disk_usage(world.home).total + 1)
    monkeypatch.setattr("os.environ", world.env)
    (disk,) = (each for each in checks.examine(Home(world.home)) if each.check == "disk")
    assert disk.status == "problem"


def test_a_test_alert_goes_to_every_destination_each_time(world, receiver):
    world.config(destinations={"web": f"json://{receiver.address}/a", "bad": {"command": "exit 7"}})
    world.start()
    for _ in range(2):
        assert problems(world, "--alert") == "alerts: bad: it exited with status 7"
    assert len(receiver.requests) == 2
    assert (world.root / "banners").read_text().count("A test from fsmcron") == 2


def test_the_real_claude_is_found_sound_and_then_logged_out(world, agents, tmux):
    agents.flow("ask", prompt="hello", interactive=True)
    world.start()
    assert f"claude trusts {agents.project}" in world.cli("doctor").stdout
    world.config()  # its key is no longer passed on
    assert problems(world) == "agents: claude is not logged in"
    assert agents.api.turns == []
