"""Faults of the machine that a test cannot arrange for real, put into the real daemon."""

import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from textwrap import dedent, indent

from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.control.protocol import ping
from fsmcron.control.requests import ask_daemon
from fsmcron.core.inputs import Run
from fsmcron.core.values import Caller
from tests.support.world import wait_for


def before_daemon(world, code):
    """Have each daemon that this world starts run `code` first."""
    (hook := world.root / "hook").mkdir()
    body = indent(dedent(code), "    ")
    (hook / "sitecustomize.py").write_text(
        f"import os, sys\nif 'daemon' in sys.orig_argv:\n{body}\n"
    )
    world.env["PYTHONPATH"] = str(hook)


def block_paths(world, calls=("open", "stat", "lstat", "scandir")):
    """These calls hang on any path that has the returned file's text in it, while that exists."""
    switch = world.root / "blocked"
    before_daemon(
        world,
        f"""
        import time
        def is_blocked(path):
            try:
                with open({str(switch)!r}) as file:
                    return (file.read() or "\\0") in str(path)
            except FileNotFoundError:
                return False
        def blocking(real):
            def call(path, *args, **options):
                while is_blocked(path):
                    time.sleep(0.1)
                return real(path, *args, **options)
            return call
        for name in {calls!r}:
            setattr(os, name, blocking(getattr(os, name)))
        """,
    )
    return switch


def refuse_threads(world):
    """No thread can be started while the returned file exists. Root ignores `ulimit -u`."""
    switch = world.root / "no-threads"
    before_daemon(
        world,
        f"""
        import threading
        real = threading.Thread.start
        def start(self):
            if os.path.exists({str(switch)!r}):
                raise RuntimeError("can't start new thread")
            real(self)
        threading.Thread.start = start
        """,
    )
    return switch


def run_until_death(world, moments, flow=None):
    """Start dying_daemon.py, and ask it for a run of `flow`. False if a run ends and it lives."""
    home, script = Home(world.home), Path(__file__).with_name("dying_daemon.py")
    command = [*world.prefix, sys.executable, script, *moments]
    daemon = subprocess.Popen(command, env=world.env, cwd=world.user)
    if flow:
        wait_for(lambda: ping(home), "the daemon")
        with suppress(UserError):  # it may die before it answers
            ask_daemon(home, Run(flow, Caller("tester")))
    wait_for(lambda: daemon.poll() is not None or world.events("ended"), "a death or a result")
    daemon.terminate()
    return daemon.wait() == -signal.SIGKILL


def die_around_steps(world, flow, moments=("before", "after")):
    """See one run through as many daemons as that takes. Returns the moments and kinds of step."""
    while run_until_death(world, moments, flow):
        flow = None
    return [tuple(line.split()[:2]) for line in (world.user / "deaths").read_text().splitlines()]
