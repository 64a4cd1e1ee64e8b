"""A scratch user with a scratch home, on which tests call the real command."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from fsmcron.log.segments import Segment, list_segments, read_segment
from tests.support.power import stand_in_power

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(sys.executable).parent
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/opt/homebrew/bin"


def wait_for(condition, what="the condition", seconds=60):
    """Poll until `condition` returns something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"gave up waiting for {what}")
        time.sleep(0.02)
    return result


def require(found, what):
    """Skip where a program is absent, except in CI, which must run everything."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class World:
    """`root` holds `user` (HOME), `home` (FSMCRON_HOME) and `bin`, which is first on PATH."""

    def __init__(self, root):
        self.root, self.user, self.home, self.bin = root, root / "user", root / "home", root / "bin"
        for folder in (self.user, self.home / "flows", self.bin, root / "tmp"):
            folder.mkdir(parents=True)
        self.env = {
            "HOME": str(self.user),
            "FSMCRON_HOME": str(self.home),
            "PATH": f"{self.bin}:{BIN}:{SYSTEM_PATH}",
            "TMPDIR": str(root / "tmp"),
            "TZ": "UTC",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "SHELL": "/bin/sh",
        }
        # Words put before the command, such as to run it as another user.
        self.prefix = []
        self.program = BIN / "fsmcron"
        self._children = []
        self.script("notify-send", f'echo "$@" >> "{root}/banners"')
        self.script("osascript", f'echo "$@" >> "{root}/banners"')
        stand_in_power(self)

    def script(self, name, body):
        """A stand-in program on PATH."""
        path = self.bin / name
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    def flow(self, id, **fields):
        path = self.home / "flows" / f"{id}.json"
        draft = self.root / "draft"
        draft.write_text(json.dumps(fields))
        return draft.replace(path)

    def config(self, **fields):
        (self.home / "config.json").write_text(json.dumps(fields))

    def command(self, *args):
        return [*self.prefix, str(self.program), *map(str, args)]

    def cli(self, *args, status=0, input="", env=None, cwd=None):
        """Run fsmcron, and check its exit status unless `status` is None."""
        done = subprocess.run(
            self.command(*args),
            env=self.env | (env or {}),
            cwd=cwd or self.user,
            input=input,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=180,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert status in (None, done.returncode), f"{args}: {done.stdout}{done.stderr}"
        return done

    def spawn(self, *args, **options):
        """Start fsmcron without waiting for it."""
        return self.spawn_program(*self.command(*args), **options)

    def spawn_program(self, *command, **options):
        options = {"stdin": subprocess.DEVNULL, "text": True, "cwd": self.user} | options
        self._children.append(subprocess.Popen(command, env=self.env, **options))
        return self._children[-1]

    def lines(self, *args, **options):
        output = self.cli(*args, "--json", **options).stdout
        return [json.loads(line) for line in output.split("\n") if line]

    def start(self):
        """Returns the daemon's pid."""
        return self.lines("start")[0]["pid"]

    def crash(self):
        daemon = psutil.Process(self.lines("status")[0]["daemon"]["pid"])
        daemon.kill()
        wait_for(lambda: not self.lines("status")[0]["daemon"]["running"], "the daemon to die")

    def status(self, id):
        """The flow's entry in `status`, or None."""
        return next((flow for flow in self.lines("status")[0]["flows"] if flow["id"] == id), None)

    def history(self, id=None):
        return [row for row in self.lines("history", "--all") if id in (None, row["flow"])]

    def wait_for_row(self, id, **wanted):
        def found():
            return next((row for row in self.history(id) if wanted.items() <= row.items()), None)

        try:
            return wait_for(found, f"a row of {id} with {wanted}")
        except pytest.fail.Exception as error:
            pytest.fail(f"{error}; the history is {self.history(id)[-5:]}")

    def wait_for_status(self, id, **wanted):
        def found():
            return (flow := self.status(id)) and wanted.items() <= flow.items() and flow

        return wait_for(found, f"{id} to have {wanted}")

    def run(self, id, *args):
        """Run a flow to its end, and return its row."""
        done = self.cli("run", id, "--wait", "--json", *args, status=None)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def events(self, type=None):
        folder = str(self.home / "events")
        files = (read_segment(folder, Segment(name, 0)) for name in list_segments(folder))
        lines = [line for data in files for line in data.split(b"\n")[:-1]]
        events = [event for line in lines for event in json.loads(line)["events"]]
        return [event for event in events if type in (None, event["type"])]

    def processes(self):
        """The living processes that this world started, known by their scratch HOME.

        Any of them may end at once, so `info` has each one's name, cmdline and environ as listed.
        """
        found = []
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError, SystemError):  # macOS, as a process exits
                process = psutil.Process(pid)
                if process.environ().get("HOME") == str(self.user) and is_alive(pid):
                    process.info = process.as_dict(["name", "cmdline", "environ"], ad_value=())
                    found.append(process)
        return found

    def close(self):
        def kill_all():
            for process in (living := self.processes()):
                with suppress(psutil.Error):
                    process.kill()
            return not living

        wait_for(kill_all, "this test's processes to end")
        for child in self._children:
            child.communicate()


def until_exists(name):
    """Shell that waits for the test to create `name` in the user's home."""
    return f'until [ -e "$HOME/{name}" ]; do sleep 0.05; done'


def pid_in(path):
    """The pid that a job writes to `path`, once it has."""
    return int(wait_for(lambda: path.exists() and path.read_text().strip(), f"a pid in {path}"))
