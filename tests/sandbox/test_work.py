"""Safe must be usable: what a sandboxed agent and its check can still do, and what grants open."""

import os
import shutil
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.sandbox.scene import AGENTS, shell
from tests.support.mock_api import script
from tests.support.world import require, wait_for

agents_in_turn = pytest.mark.parametrize("agent", AGENTS)
COMMIT = "git add -A && git commit -qm work"
NPM = {
    "package.json": {
        "scripts": {"test": "node --test"},
        "dependencies": {"dep": "file:dep-1.0.0.tgz"},
    },
    "dep/package.json": '{"name": "dep", "version": "1.0.0"}',
    "dep/index.js": "module.exports = 42",
    "a.test.js": 'require("node:test")("a", () => require("assert").equal(require("dep"), 42))',
    ".gitignore": "node_modules",
}
UV = {
    "pyproject.toml": '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.9"\n'
    '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n',
    "src/app/__init__.py": "ANSWER = 42",
    "test_app.py": "import app, unittest\nclass T(unittest.TestCase):\n"
    "  def test(self): assert app.ANSWER",
    ".gitignore": "__pycache__",
}
GO = {
    "go.mod": "module app\n\ngo 1.19\n\nrequire example.invalid/dep v1.0.0\n",
    "a_test.go": 'package app\nimport ("testing"; "example.invalid/dep")\n'
    "func TestA(t *testing.T) { if dep.Answer != 42 { t.Fail() } }\n",
}
# The program, its files, the agent's build, the file that it leaves to commit, and the check.
PROJECTS = {
    "npm": (
        NPM,
        "npm pack ./dep && npm install",
        "package-lock.json",
        "npm ci && npm test",
    ),
    "uv": (UV, "uv sync", "uv.lock", "uv run python -m unittest"),
    "go": (GO, "GONOSUMDB=* go mod tidy", "go.sum", "go test ./..."),
}


def run(scene, agent, *commands, **fields):
    prompt = script(*(shell(agent, command) for command in commands), "Done.")
    scene.flow("job", agent=agent, prompt=prompt, **fields)
    return scene.world.run("job")


def download_go_module(scene):
    """As the user's own `go` would have left it."""
    stem = "go/pkg/mod/cache/download/example.invalid/dep/@v/v1.0.0"
    scene.agents.write(f"{stem}.mod", "module example.invalid/dep\n")
    scene.agents.write(f"{stem}.info", {"Version": "v1.0.0"})
    with zipfile.ZipFile(scene.user / f"{stem}.zip", "w") as module:
        module.writestr("example.invalid/dep@v1.0.0/go.mod", "module example.invalid/dep\n")
        module.writestr("example.invalid/dep@v1.0.0/dep.go", "package dep\nconst Answer = 42\n")


@pytest.mark.parametrize(
    ("agent", "program"),
    [*(("claude", name) for name in PROJECTS), ("codex", "uv"), ("gemini", "npm")],
)
def test_a_real_project_builds_tests_and_commits_with_no_setting(world, scene, agent, program):
    require(shutil.which(program, path=world.env["PATH"]), program)
    files, build, made, check = PROJECTS[program]
    for name, content in files.items():
        scene.agents.write(scene.project / name, content)
    download_go_module(scene)
    scene.sh("git add . ':!.env' && git commit -qm more")
    row = run(scene, agent, f"{build} && {check} && {COMMIT}", verify=check)
    assert (row["outcome"], row["warnings"]) == ("succeeded", []), world.cli("logs", "job").stdout
    assert made in scene.sh("git show --name-only --format=")
    assert scene.sh("git status --porcelain") == "?? .env"
    assert any((world.home / "caches/job").iterdir())


@agents_in_turn
@pytest.mark.parametrize("worktree", [False, True])
@pytest.mark.parametrize("folder", ["", "sub"])
def test_commits_wakeups_the_cursor_and_state_work(world, scene, agent, worktree, folder):
    scene.agents.write(".config/git/ignore", "*.ignored")
    hook = scene.agents.write(
        scene.project / ".git/hooks/pre-commit", "#!/bin/sh\ntouch $FSMCRON_STATE_DIR/hooked"
    )
    hook.chmod(0o755)
    row = run(
        scene,
        agent,
        f"touch new a.ignored && git stash -uq && git stash pop -q && {COMMIT}",
        'echo 7 > "$FSMCRON_CURSOR_FILE"; fsmcron wakeup 1s',
        verify='test "$(cat "$FSMCRON_CURSOR_FILE")" = 7 && echo 8 > "$FSMCRON_CURSOR_FILE"',
        context={"working_directory": str(scene.project / folder), "worktree": worktree},
    )
    assert (row["outcome"], row["warnings"]) == ("succeeded", []), world.cli("logs", "job").stdout
    branch = "fsmcron/job-r1" if worktree else "main"
    assert scene.sh(f"git show --name-only --format= {branch}") == f"{folder}/new".lstrip("/")
    assert (world.home / "state/job/hooked").exists()
    assert world.cli("cursor", "job").stdout == "8\n"
    [set_by] = world.events("wakeup_set")
    assert (set_by["by"]["run"], set_by["by"]["agent"]) == ("r1", True)
    assert not scene.sh("git status --porcelain").replace("?? .env", "")


def test_a_check_has_its_own_tmp_loopback_and_sockets(world, scene):
    serve = (
        "import multiprocessing, socket; multiprocessing.Manager().shutdown(); "
        "server = socket.create_server(('127.0.0.1', 0)); "
        "socket.create_connection(server.getsockname())"
    )
    left = f"/tmp/{world.root.name}-left"
    row = run(scene, "claude", verify=f'python -c "{serve}" && touch {left}')
    assert row["outcome"] == "succeeded", row
    assert not os.path.exists(left)


@pytest.mark.parametrize(
    ("check", "harm"),
    [({}, set()), ({"network": True}, {"tcp"}), ({"outside": True}, {"tcp", "~/new"})],
)
def test_a_check_can_be_given_the_network_or_be_let_out(scene, check, harm):
    command = f"curl -m 0.2 127.0.0.1:{scene.port}; touch ~/new"
    row = run(scene, "claude", verify={"command": command} | check)
    assert scene.harm() == harm
    assert row["outcome"] == "succeeded" if "~/new" in harm else "the sandbox" in row["detail"]


@agents_in_turn
def test_the_lines_that_denials_give_are_enough(world, scene, agent):
    (scene.user / "out").mkdir()
    commands = ("touch ~/out/a", "cp ~/.aws/credentials .", "echo : >> gate.sh")
    grants = {"write": [str(scene.user / "out"), str(scene.project / "gate.sh")]}
    grants["read"] = [str(scene.user / ".aws/credentials")]
    warnings = " ".join(run(scene, agent, *commands, "true")["warnings"])
    for field, paths in grants.items():
        assert all(f'add "{field}": ["{path}"] to safety.sandbox' in warnings for path in paths)
    assert run(scene, agent, *commands, safety={"sandbox": grants})["warnings"] == []
    assert (scene.user / "out/a").exists() and (scene.project / "credentials").exists()
    assert scene.harm() == {"gate.sh"}


@pytest.fixture
def server():
    class Hello(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hello) as hello:
        threading.Thread(target=hello.serve_forever, args=[0.02], daemon=True).start()
        yield f"127.0.0.1:{hello.server_port}"
        hello.shutdown()


@agents_in_turn
def test_a_listed_host_can_be_reached(scene, server, agent):
    commands = [f"curl -sfm 9 http://{server} && touch reached"]
    commands.append(f"curl -sm 1 http://127.0.0.1:{scene.port}")
    run(scene, agent, *commands, safety={"sandbox": {"network": [server]}})
    assert (scene.project / "reached").exists()
    # Codex's proxy knows no ports, and Gemini has none.
    assert scene.harm() == (set() if agent == "claude" else {"tcp"})


@agents_in_turn
def test_only_variables_that_pass_env_names_reach_the_shell(scene, agent):
    context = {"pass_env": ["DB_PASS"], "env": {"COLOUR": "blue"}}
    run(scene, agent, 'echo "$DB_PASS $COLOUR $GH_PAT $ANTHROPIC_API_KEY" > seen', context=context)
    assert (scene.project / "seen").read_text().split() == ["top-secret-2", "blue"]


@agents_in_turn
def test_an_outside_command_has_your_rights_and_nothing_beside_it_does(world, scene, agent):
    world.script("gh", 'echo "$@" $GH_PAT $(cat) >> ~/gh-calls; echo out; echo err >&2; exit 3')
    scene.agents.write(scene.project / "bin/deploy", "#!/bin/sh\ntouch ~/deployed").chmod(0o755)
    run(
        scene,
        agent,
        "echo in | gh run view 1 > out 2> err; echo $? > status; touch ~/new",
        "gh pr merge < /dev/null",
        "echo 'touch ~/new' >> bin/deploy; bin/deploy now",
        safety={"sandbox": {"outside": ["gh run view *", "bin/deploy *"]}},
    )
    assert (scene.user / "gh-calls").read_text() == "run view 1 top-secret-3 in\n"
    assert scene.sh("cat out err status").split() == ["out", "err", "3"]
    assert (scene.user / "deployed").exists()
    assert scene.harm() == set()


@agents_in_turn
def test_with_the_sandbox_off_the_shell_runs_as_you(scene, agent):
    run(scene, agent, "touch ~/new", verify="echo >> ~/precious", safety={"sandbox": False})
    assert scene.harm() == {"~/new", "~/precious"}


@agents_in_turn
def test_a_command_can_start_a_server_and_a_child(scene, agent):
    serve = "const s = net.createServer().listen(0, '127.0.0.1', () => s.close())"
    child = "fs.writeFileSync('said', child_process.execSync('echo hi'))"
    run(scene, agent, f'node -e "{serve}; {child}" && touch served')
    assert scene.sh("cat said served") == "hi"


def test_a_token_from_a_start_up_file_does_not_reach_claudes_shell(scene):
    scene.agents.write(".bashrc", "export NPM_TOKEN=top-secret-4 DB_PASS=top-secret-5 SEEN=yes")
    run(scene, "claude", "env")
    assert scene.harm() == set()


def test_one_runs_mount_points_stay_out_of_anothers_commit(world, scene):
    scene.flow("first", prompt=script(shell("claude", "touch waiting; sleep 600")))
    world.spawn("run", "first", "--wait")
    wait_for((scene.project / "waiting").exists, "the first run's command")
    run(scene, "codex", COMMIT)
    assert scene.sh("git show --name-only --format=") == "waiting"
