"""One class a scheduler: how to give it jobs, start it, and tell that it is ready.

A job is a shell command and the instant that it is due, or None for every `period` seconds.
"""

import gzip
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import rivals

PROGRAMS = Path(__file__).resolve().parent / "programs"
FSMCRON = Path(sys.executable).with_name("fsmcron")


def wait_until(condition, seconds=120, step=0.002):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"not within {seconds} s")
        time.sleep(step)


def cron_at(instant):
    t = time.gmtime(instant)
    return "* * * * *" if instant is None else f"{t.tm_min} {t.tm_hour} {t.tm_mday} {t.tm_mon} *"


class Scheduler:
    period = 1
    lead = 4  # the seconds that it needs to take 200 jobs and start
    ready_line = None

    def __init__(self):
        self.processes, self.log = [], Path("daemon.log")

    def load(self, jobs):
        Path("jobs.json").write_text(json.dumps([jobs, self.period]))

    def spawn(self, *command):
        with self.log.open("a") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.processes.append(subprocess.Popen(command, start_new_session=True, **streams))

    def start(self):
        """Returns the seconds until it was ready."""
        Path("ready").unlink(missing_ok=True)
        self.log.write_text("")
        began = time.monotonic()
        self.launch()
        wait_until(self.is_ready)
        return time.monotonic() - began

    def is_ready(self):
        if not self.ready_line:
            return Path("ready").exists()
        with self.log.open("rb") as log:
            log.seek(max(self.log.stat().st_size - 65536, 0))
            return self.ready_line in log.read()

    def stop(self):
        while self.processes:
            self.processes[-1].terminate()
            self.processes.pop().wait()


class Floor(Scheduler):
    def launch(self):
        self.spawn(sys.executable, PROGRAMS / "floor.py")


class Fsmcron(Scheduler):
    """On its default settings, syncing its log."""

    ready_line = b"daemon_ready"

    def load(self, jobs):
        flows = Path.home() / ".fsmcron" / "flows"
        flows.mkdir(parents=True, exist_ok=True)
        for number, (command, at) in enumerate(jobs):
            if at is None:
                schedule = {"every": f"{self.period}s"}
            elif at > time.time() + 3600:
                schedule = {"cron": cron_at(at)}
            else:  # a recurring flow, whose first multiple since the epoch is `at`
                schedule = {"every": f"{at}s"}
            (flows / f"j{number}.json").write_text(
                json.dumps({"command": command, "schedule": schedule})
            )

    def launch(self):
        self.spawn(FSMCRON, "daemon")

    def stored_runs(self, flows):
        """Once there are two compressed files to go by: the runs that they hold, and the files."""
        files = sorted(Path.home().glob(".fsmcron/events/*.gz"))[1:3]  # the first has the flows
        runs = sum(gzip.decompress(it.read_bytes()).count(b'"attempts":1') for it in files)
        return (runs, files) if len(files) == 2 else None


class Dagu(Scheduler):
    """`dagu scheduler` alone, with no web server."""

    period, lead, ready_line = 60, 6, b"Scheduler started"

    def load(self, jobs):
        os.environ.update(DAGU_HOME=os.path.abspath("dagu"), DAGU_SKIP_EXAMPLES="true")
        Path("dagu/dags").mkdir(parents=True)
        for number, (command, at) in enumerate(jobs):
            steps = f'steps:\n  - name: s\n    command: "{command}"\n'
            Path(f"dagu/dags/j{number}.yaml").write_text(f'schedule: "{cron_at(at)}"\n{steps}')

    def launch(self):
        self.spawn("dagu", "scheduler")

    def stored_runs(self, flows):
        """Its history alone, without its runs' logs or any folder."""
        files = list(Path("dagu/data").glob("dag-runs/**/status.jsonl"))
        return (len(files), files) if len(files) >= flows and time.time() % 60 > 20 else None

    def stop(self):
        """It ignores SIGTERM for a long while, and a killed one's lock delays the next by 30 s."""
        self.processes[-1].kill()
        self.processes.pop().wait()
        shutil.rmtree("dagu/data/scheduler/locks", ignore_errors=True)


class Pueue(Scheduler):
    """A queue, so each job is added with a delay. Its limit of one at a time is lifted."""

    lead = 15

    def load(self, jobs):
        self.start()
        self.ask("parallel", "0")
        for command, at in jobs:
            self.ask("add", "--delay", time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(at)), command)
        self.stop()

    def launch(self):
        self.spawn("pueued")

    def ask(self, *words):
        return subprocess.run(["pueue", *words], capture_output=True).returncode == 0

    def is_ready(self):
        return self.ask("group")


class Temporal(Scheduler):
    """The development server on a SQLite file, and one Python worker."""

    lead = 35

    def launch(self):
        offline = ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
        where = ["--ip", "127.0.0.1", "--db-filename", "temporal.db"]
        self.spawn("temporal", "server", "start-dev", "--headless", *where, *offline)
        self.spawn(rivals.PYTHON, PROGRAMS / "temporal_app.py")


SCHEDULERS = {kind.__name__.lower(): kind for kind in (Floor, Fsmcron, Dagu, Pueue, Temporal)}
