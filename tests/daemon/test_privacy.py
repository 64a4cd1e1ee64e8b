import os
import resource
import stat
import subprocess

import pytest

from fsmcron.base.home import Home
from tests.support.systems import linux_only
from tests.support.world import until_exists, wait_for

SECRET = "s3cr3t-made-up-value"
ESCAPES = "\\033]0;pwned\\007\\033[2J\\302\\233"


def test_the_home_is_closed_and_jobs_keep_the_users_umask(world, tmux):
    world.prefix = ["sh", "-c", 'umask 002; exec "$@"', "sh"]
    world.flow("plain", command="umask", preflight={"command": "true"}, verify="true").chmod(0o664)
    world.flow("shown", command="umask", interactive=True)
    world.start()
    for id in ("plain", "shown"):
        assert world.cli("run", id, "--wait", "--payload", "-", input="x").stdout.strip() == "0002"
    world.cli("restart")
    made = [path for path in world.home.rglob("*") if "flows" not in path.parts]
    assert len(made) > 15
    assert [path for path in [world.home, *made] if path.stat().st_mode & 0o077] == []


def test_a_long_home_moves_its_sockets_to_a_private_folder(world, tmux):
    home = world.root / ("long-" * 30)
    world.home.rename(home)
    world.home, world.env["FSMCRON_HOME"] = home, str(home)
    world.flow("job", command="true", interactive=True)
    world.start()
    assert world.run("job")["outcome"] == "succeeded"
    sockets = [Home(home).socket(name) for name in ("control", "tmux")]
    assert stat.S_IMODE(os.stat(os.path.dirname(sockets[0])).st_mode) == 0o700
    for path in sockets:
        os.unlink(path)
    wait_for(lambda: os.path.exists(sockets[0]), "the daemon to listen again")
    world.cli("stop")


def test_a_flow_file_is_refused_only_if_another_user_can_reach_and_write_it(world):
    target = world.user / "job.json"
    target.write_text('{"command": "true"}')
    target.chmod(0o666)
    (world.home / "flows" / "job.json").symlink_to(target)
    world.cli("validate")
    world.root.chmod(0o755)
    world.user.chmod(0o755)
    assert "another user can write" in world.cli("validate", status=1).stdout
    target.chmod(0o644)
    world.user.chmod(0o777)
    assert "another user can" in world.cli("validate", status=1).stdout
    world.user.chmod(0o775)
    target.chmod(0o664)
    world.cli("validate")


@pytest.mark.parametrize("interactive", [False, True])
def test_secrets_reach_the_job_and_nothing_else(world, tmux, interactive):
    (world.user / "vars").write_text(f"FILE_TOKEN=file-{SECRET}\n")
    world.config(destinations={"chat": f"json://127.0.0.1:9/hook-{SECRET}"})
    command = f'echo "$API_TOKEN $FILE_TOKEN" | tee "$HOME/seen"; {until_exists("go")}; false'
    context = {"env": {"API_TOKEN": SECRET}, "env_file": "~/vars"}
    world.flow("job", command=command, context=context, interactive=interactive)
    world.start()
    world.cli("run", "job")
    wait_for(lambda: "[secret]" in world.cli("logs", "job").stdout)
    assert not [p for p in world.processes() if SECRET in " ".join(p.info["cmdline"])]
    (world.user / "go").touch()
    world.wait_for_row("job", outcome="failed")
    world.cli("stop")
    assert (world.user / "seen").read_text() == f"{SECRET} file-{SECRET}\n"
    files = [path for path in world.home.rglob("*") if path.is_file()]
    holders = {path.name for path in files if SECRET.encode() in path.read_bytes()}
    assert holders == {"job.json", "config.json"}


def test_a_jobs_escape_sequences_cannot_act_on_the_terminal(world):
    world.flow(
        "run", command=f"printf 'ERROR {ESCAPES}'", failure_patterns=["ERROR"], name="\x1b[2J"
    )
    world.flow("gate", command="true", preflight={"command": f"printf 'x{ESCAPES}' >&2; exit 2"})
    for id in ("run", "gate"):
        assert world.run(id)["outcome"] != "succeeded"
        for command in (["status", id], ["status"], ["history"], ["why", id], ["replay"]):
            assert not set(world.cli(*command).stdout) & set("\x1b\x07\x9b")


@linux_only
@pytest.mark.parametrize("command", ["validate", "simulate"])
def test_a_huge_file_is_refused_under_a_cap_on_memory_and_time(world, command):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    huge, deep = world.user / "huge.json", world.user / "deep.toml"
    with huge.open("wb") as file:
        file.truncate(2**33)
    deep.write_text("a = " + "[" * 500_000)
    for path in (huge, deep):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = world.spawn(command, path, preexec_fn=cap, **pipes)
        assert "limit" in process.stdout.read()
        assert process.wait() == 1


@pytest.mark.skipif(os.getuid() != 0, reason="only root can act as another user")
@pytest.mark.parametrize("name", ["short", "long-" * 30])
def test_another_user_reaches_neither_the_home_nor_its_sockets(world, tmux, name):
    world.root.chmod(0o755)
    home = world.home.rename(world.root / name)
    world.home, world.env["FSMCRON_HOME"] = home, str(home)
    world.flow("job", command="echo up; sleep 600", interactive=True)
    world.start()
    world.cli("run", "job")
    wait_for(lambda: "up" in world.cli("logs", "job").stdout)

    def stranger_finds(path):
        return subprocess.run(["test", "-e", path], user=65534, group=65534).returncode == 0

    private = [home / "events", *(Home(home).socket(each) for each in ("control", "tmux"))]
    assert stranger_finds(home) and all(map(os.path.exists, private))
    assert not any(map(stranger_finds, private))
    world.cli("stop", "--kill")


def test_the_run_reads_a_gates_output_whole_and_no_credential_stays(world):
    env = {"PROJECT_KEY": "BACKEND", "DB_URL": f"postgres://u:{SECRET}@h/db"}
    gate = {"command": 'echo "$PROJECT_KEY $DB_URL"'}
    command = 'tee "$HOME/seen" < "$FSMCRON_GATE_OUTPUT" | tee "$FSMCRON_CURSOR_FILE"'
    world.flow("job", command=command, preflight=gate, context={"env": env})
    row = world.run("job")
    assert (row["outcome"], row["reason"], row["exit_code"]) == ("failed", "cursor", 0)
    assert (world.user / "seen").read_text() == f"BACKEND {env['DB_URL']}\n"
    assert world.cli("logs", "job").stdout == "BACKEND postgres://u:[secret]@h/db\n"
    files = [path for path in world.home.rglob("*") if path.is_file()]
    assert [path.name for path in files if SECRET.encode() in path.read_bytes()] == ["job.json"]
