"""The package as users get it. pip builds it with what is already installed, and no network."""

import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.support.world import ROOT

OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_runs_outside_the_checkout(world, tmux, source):
    def call(*command):
        return subprocess.check_output(command, env=world.env, cwd=world.user, text=True)

    clone, venv = world.root / "clone", world.root / "venv"
    shutil.copytree(ROOT / "fsmcron", clone / "fsmcron", ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, clone)
    if source == "wheel":
        call(sys.executable, "-m", "pip", "wheel", *OFFLINE, clone)
        [package] = world.user.glob("*.whl")
    else:
        author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for words in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "All"]):
            call("git", "-C", clone, *words)
        package = f"git+{clone.as_uri()}"
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    [packages] = venv.glob("lib/*/site-packages")
    call(sys.executable, "-m", "pip", "install", *OFFLINE, "--target", packages, package)
    # The dependencies are borrowed. A folder named this way has its own .pth files ignored.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(clone)

    python = venv / "bin" / "python"
    assert call(python, "-c", "import fsmcron; print(fsmcron.__file__)").startswith(str(packages))
    world.flow("job", command="echo hello", interactive=True)
    call(python, packages / "bin" / "fsmcron", "start")
    assert call(python, "-m", "fsmcron", "run", "job", "--wait").strip() == "hello"


def test_the_demo_shows_a_success_a_skip_and_a_tripped_breaker(world):
    shown = subprocess.check_output([sys.executable, ROOT / "flows/demo/demo.py"], env=world.env)
    for words in (b"succeeded", b"its skip_when", b"circuit_breaker: 3 failed", b"is verified"):
        assert words in shown


@pytest.mark.parametrize("command", ["status", "history", "why", "logs"])
def test_reading_loads_none_of_the_heavy_libraries(world, command):
    world.flow("job", command="true")
    world.run("job")
    imports = world.cli(command, "job", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.split()
    assert "msgspec" in imports
    assert not {"croniter", "transitions", "structlog", "libtmux", "subprocess"} & set(imports)
