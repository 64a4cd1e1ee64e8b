"""The floor: a Python loop that sleeps and spawns, and stores nothing."""

import json
import subprocess
import time
from pathlib import Path

jobs, period = json.loads(Path("jobs.json").read_text())
Path("ready").touch()
while jobs[0][1] is None:
    time.sleep(period - time.time() % period)
    subprocess.Popen(jobs[0][0], shell=True)
for command, at in jobs:
    if at > time.time():
        time.sleep(max(at - time.time(), 0))
    subprocess.Popen(command, shell=True)
time.sleep(3600)
