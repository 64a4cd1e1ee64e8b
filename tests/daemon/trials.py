"""The trials behind the promises. The tests run a slice of each, and benchmarks/campaign.py all.

Jobs write marks of their own, so the log is checked against something that it did not make.
"""

import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import psutil

from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.control.protocol import ping
from fsmcron.control.requests import ask_daemon
from fsmcron.core.inputs import Queue, SetCursor
from fsmcron.core.values import Caller, Payload
from fsmcron.log.reader import Log
from tests.support.world import wait_for

TESTER = Caller("tester")
# The real daemon, closing and compressing a file of its log every few runs.
SMALL_FILES = "from fsmcron.log import writer; writer.SEGMENT_BYTES = 20_000"
MAIN = "from fsmcron.cli.main import main; main()"
SMALL_FILES_DAEMON = [sys.executable, "-c", f"{SMALL_FILES}; {MAIN}", "daemon", "--background"]
NO_BREAKER = {"max_failures": False}
QUIET = {"on": []}


def marking(seconds=0, code=0):
    mark = 'echo "$FSMCRON_FLOW $FSMCRON_RUN $FSMCRON_DUE {}" >> "$HOME/marks"'
    return f"{mark.format('start')}; sleep {seconds}; {mark.format(code)}; exit {code}"


def audit(world):
    """Counts of each kind of fault, beside the runs that were checked."""
    path = world.user / "marks"
    marks = [line.split() for line in path.read_text().splitlines()] if path.exists() else []
    starts = Counter((flow, run) for flow, run, _, what in marks if what == "start")
    codes = {(flow, run): int(what) for flow, run, _, what in marks if what != "start"}
    rows = world.history()
    launched = {(row["flow"], row["run"]): row for row in rows if row["run"]}
    found = Counter(runs=len(starts), doubled=0, unaccounted=0, wrong=0, never_started=0)
    found["doubled"] += sum(count > 1 for count in starts.values())
    found["unaccounted"] += len(starts.keys() - launched.keys())
    for key, row in launched.items():
        if key not in starts and row["outcome"] == "lost":
            found["never_started"] += 1
        elif (row["outcome"], row["exit_code"]) != (
            "succeeded" if codes.get(key) == 0 else "failed",
            codes.get(key, "no mark"),
        ):
            found["wrong"] += 1
    following = {}
    for row in rows:
        if row["trigger"] == "schedule":  # all are due every second, or once
            due = datetime.fromisoformat(row["due"]).timestamp()
            expected = following.get(row["flow"], due)
            found["doubled"] += due < expected
            found["unaccounted"] += due > expected
            following[row["flow"]] = due + row["count"]
    world.cli("replay", "--verify")
    return found


def is_clean(found):
    return not (found["doubled"] or found["unaccounted"] or found["wrong"] or found["forgotten"])


def settle(world):
    """Let all that is under way end, with a sound daemon, and stop it."""
    world.start()
    world.cli("pause", "--all")
    wait_for(lambda: not list(Log.open(Home(world.home)).state.live_slots()), "the runs to end")
    world.cli("stop")


def fault_at(world, mode, number):
    """One story with a fault at its Nth step. None once N is past the story's last step."""
    home, once = Home(world.home), {"at": "2020-01-01", "catch_up_seconds": False}
    world.flow(
        "once", command=marking(), schedule=once, preflight={"command": "true"}, notify=QUIET
    )
    world.flow("asked", command=marking(code=3), notify=QUIET)
    script = Path(__file__).with_name("faulty_daemon.py")
    daemon = subprocess.Popen([sys.executable, script, mode, str(number)], env=world.env)
    faulted = world.user / "faulted"

    def is_over(flow):
        known = Log.open(home).state.flows.get(flow)
        return daemon.poll() is not None or (known and known.last_result and not known.slots)

    def wait_unless_stuck(flow):
        wait_for(lambda: is_over(flow) or (mode == "fail-on" and faulted.exists()), flow)

    wait_unless_stuck("once")
    acknowledged = None
    with suppress(UserError):
        acknowledged = ask_daemon(home, Queue("asked", Payload("queue"), TESTER))
    if acknowledged:
        wait_unless_stuck("asked")
    if mode == "fail-on" and faulted.exists():
        assert "cannot be written" in world.cli("status", "--check", status=1).stderr
        (world.user / "mended").touch()
    if mode != "crash":  # it must carry on by itself
        wait_for(lambda: is_over("once") and (not acknowledged or is_over("asked")), "recovery")
        assert daemon.poll() is None
    daemon.terminate()
    daemon.wait()
    world.start()
    wait_for(lambda: world.status("once")["last_result"], "the one-shot")
    settle(world)
    found = audit(world)
    found["forgotten"] = bool(acknowledged) and not world.events("queued")
    assert len(world.history("once")) == 1
    return found if faulted.exists() else None


def start_and_kill(world, kills, draw, meanwhile):
    """Each daemon dies in mid-start, or when `meanwhile` returns. Gives the time of each start."""
    restarts = []
    for _ in range(kills):
        began, daemon = time.monotonic(), world.spawn_program(*SMALL_FILES_DAEMON)
        if draw.random() < 0.1:
            time.sleep(draw.random() * 0.3)
        else:
            wait_for(lambda: ping(Home(world.home)), "the daemon")
            restarts.append(time.monotonic() - began)
            meanwhile()
        daemon.kill()
        assert daemon.wait() == -signal.SIGKILL, "the daemon ended by itself"
    return restarts


def random_kills(world, kills, seed):
    """SIGKILL a busy daemon again and again, half of the time just as slots come due."""
    draw, home = random.Random(seed), Home(world.home)
    for n in range(12):
        command = marking(draw.choice([0, 0, 0.1, 0.4, 1.3]), draw.choice([0, 0, 1, 7]))
        gate = [{"command": "true"}] * (n % 3 == 0)
        fields = {"schedule": {"every": "1s"}, "safety": NO_BREAKER, "notify": QUIET}
        world.flow(f"f{n}", command=command, preflight=gate, **fields)
    acknowledged = set()

    def send_commands():
        near_a_slot = 1 - time.time() % 1 + draw.random() * 0.03
        moment = time.monotonic() + draw.choice([near_a_slot, draw.random() * 0.3])
        while time.monotonic() < moment:
            cursor = str(len(acknowledged))
            ask_daemon(home, SetCursor("f0", TESTER, cursor))
            acknowledged.add(cursor)
            time.sleep(max(min(moment - time.monotonic(), 0.05), 0))

    restarts = start_and_kill(world, kills, draw, send_commands)
    settle(world)
    found = audit(world)
    saved = {event["cursor"] for event in world.events("cursor_saved")}
    found.update(kills=kills, commands=len(acknowledged), forgotten=len(acknowledged - saved))
    return found, restarts


def soak(world, runs, flows):
    """The daemon's memory and descriptors, sampled as it works, and what it leaves behind."""
    for n in range(flows):
        world.flow(f"f{n}", command=["true"], schedule={"every": "1s"})
    daemon, log = psutil.Process(world.start()), Log(Home(world.home))
    done, samples = 0, []
    while done < runs:
        time.sleep(0.5)
        ended = [e for record in log.follow() for e in record.events if hasattr(e, "attempts")]
        assert {event.verdict.outcome for event in ended} <= {"succeeded", "skipped"}
        done += sum(event.attempts for event in ended)
        samples.append((daemon.memory_info().rss / 2**20, daemon.num_fds()))
    world.cli("pause", "--all")
    wait_for(lambda: not list(world.home.glob("live/*")), "the runs to end")
    wait_for(lambda: len(daemon.children(recursive=True)) <= 2, "only the launcher and a spare")
    descriptors = daemon.num_fds()
    world.cli("stop")
    wait_for(lambda: not world.processes(), "every process to end")
    world.cli("replay", "--verify")
    return done, samples, descriptors
