"""`make demo`: a real daemon on a scratch home, with three flows that need no account."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PATIENCE_SECONDS = 20


def fsmcron(*args, shown=True):
    if shown:
        print(f"\n$ fsmcron {' '.join(args)}", flush=True)
    command = [sys.executable, "-m", "fsmcron", *args]
    return subprocess.run(command, check=True, stdout=None if shown else subprocess.PIPE).stdout


def wait_for_the_story():
    wanted = {("succeeded", None), ("skipped", "preflight"), ("skipped", "paused")}
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        rows = map(json.loads, fsmcron("history", "--all", "--json", shown=False).splitlines())
        if wanted <= {(row["outcome"], row["reason"]) for row in rows}:
            return
        time.sleep(0.25)
    sys.exit("The flows did not do what the demo expects.")


with tempfile.TemporaryDirectory(prefix="fsmcron-demo-") as home:
    os.environ["FSMCRON_HOME"] = home
    shutil.copytree(Path(__file__).parent, f"{home}/flows")
    try:
        fsmcron("start")
        print("\nWaiting for a success, a gated skip and a tripped breaker...", flush=True)
        wait_for_the_story()
        fsmcron("status")
        fsmcron("history")
        fsmcron("logs", "greeter")
        fsmcron("why", "flaky")
    finally:
        fsmcron("stop", "--kill")
    fsmcron("replay", "flaky")
    fsmcron("replay", "--verify")
