"""A step whose payload or directory is not what it should be ends, and says why."""

import os
import signal
import subprocess
import sys

import pytest

DEAD_MOUNT = """
import os, sys, threading
from fsmcron.keeper import journal, step
call, timeout, path = sys.argv[1:]
journal.prepare(path)
fd = journal.take(path)
def block(*_, **__):
    threading.Event().wait()
setattr(os, call, block)
spec = {"argv": ["true"], "cwd": "/", "timeout": float(timeout), "secrets": [], "masked": []}
step.keep(spec, fd, {"PATH": "/dead", "FSMCRON_STEP": "mark"})
"""


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(os.mkfifo, "not a regular file"), (lambda path: path.touch(), "emptied")],
)
def test_a_spoilt_payload_fails_the_run(world, spoil, cause):
    world.flow("job", command="true")
    world.start()
    world.cli("pause", "job")
    world.cli("run", "job", "--queue", "--payload", "-", input="work")
    [path] = (world.home / "payloads").iterdir()
    path.unlink()
    spoil(path)
    world.cli("resume", "job")
    assert cause in str(world.wait_for_row("job", reason="spawn"))


def test_a_payload_that_was_always_empty_is_fine(world):
    world.flow("job", command='test -f "$FSMCRON_PAYLOAD" -a ! -s "$FSMCRON_PAYLOAD"')
    assert world.run("job", "--payload", os.devnull)["outcome"] == "succeeded"


@pytest.mark.parametrize("call", ["chdir", "posix_spawnp"])
def test_a_path_that_never_answers_has_a_time_limit(tmp_path, call):
    argv = [sys.executable, "-c", DEAD_MOUNT, call, "0.1", str(tmp_path / "journal")]
    assert subprocess.run(argv, timeout=30).returncode == -signal.SIGALRM
