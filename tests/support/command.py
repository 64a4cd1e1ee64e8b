"""Call a command that needs no daemon, as a user would."""

import json
import subprocess
import sys
import tempfile
from typing import NamedTuple


class Result(NamedTuple):
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


def fsmcron(*args, status=0, **env):
    with tempfile.TemporaryDirectory() as home:
        done = subprocess.run(
            [sys.executable, "-m", "fsmcron", *map(str, args)],
            env={"HOME": home, "TZ": "UTC", "PYTHONUTF8": "1", **env},
            capture_output=True,
            text=True,
            check=False,
        )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return Result(done.stdout, done.stderr)


def ask(sim, *args, **options):
    """The same, on a simulation's home."""
    return fsmcron(*args, "--home", sim.home.path, **options)
