"""Measures of the commands that people call, each as a whole process."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec
from croniter import croniter

from benchmarks import rivals
from benchmarks.schedulers import FSMCRON, PROGRAMS, wait_until
from fsmcron.agents.task import TASK_FILE, AgentTask
from fsmcron.log.compression import compress
from fsmcron.log.notable import notable_lines
from fsmcron.testing import Simulation

FLOWS = 100
EVENTS_A_RUN = 8


def seconds(command, times=1, **options):
    """The median of `times` runs."""
    took = []
    for _ in range(times):
        began = time.perf_counter()
        subprocess.run(command, check=True, **{"stdout": subprocess.DEVNULL} | options)
        took.append(time.perf_counter() - began)
    return statistics.median(took)


def fsmcron(home, *args):
    return [FSMCRON, *args, "--home", home]


def ask(home, *args):
    return subprocess.check_output(fsmcron(home, *args, "--json"))


@contextmanager
def daemon(home):
    ask(home, "start")
    try:
        yield
    finally:
        ask(home, "stop", "--kill")


def simulated_home(folder, events):
    """100 flows whose slots, spread over the last year, make about this many events."""
    year, slots = 365 * 86400, max(events // EVENTS_A_RUN // FLOWS, 1)
    with Simulation(time.time() - year - 3600, keep=folder) as sim:
        for number in range(FLOWS):
            job = {"prompt": "tidy up"} if number % 4 == 0 else {"command": "true"}
            sim.add_flow(
                {"id": f"f{number}", "schedule": {"every": f"{year // slots - number}s"}, **job}
            )
        for number in range(0, FLOWS, 4):
            sim.script_runs(f"f{number}", {"cost_usd": 0.25, "output": "done"})
        sim.advance(year)
        for segment in sim.log.segments[:-1]:  # as a daemon would have
            compress(sim.home.events, segment)
            notable_lines(sim.home, segment)
        sim.log.save_snapshot()
        _leave_transcript(
            folder / "runs" / sim.state.flows["f0"].last_run_id, sim.state.flows["f0"].spec
        )
    return folder


def _leave_transcript(run, flow):
    """What a real agent's run of 20 replies leaves, for `logs` to read."""
    (run / TASK_FILE).write_bytes(msgspec.json.encode(AgentTask(flow, str(run), "", "")))
    blocks = [
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "name": "Read", "input": {}},
    ]
    (run / "output").write_text(
        20 * (json.dumps({"type": "assistant", "message": {"content": blocks}}) + "\n")
    )


def reading(small, large):
    """Milliseconds for each command on each home, in turn with bare Python to cancel drift."""
    commands = {"python": [[sys.executable, "-c", "pass"]] * 2}
    for words in ("status", "history f1", "why f1", "logs f1", "logs f0"):
        commands[words] = [fsmcron(home, *words.split()) for home in (small, large)]
    rounds = [
        {name: [seconds(c) for c in pair] for name, pair in commands.items()} for _ in range(41)
    ]
    return {
        name: [1000 * statistics.median(each[name][size] for each in rounds) for size in (0, 1)]
        for name in commands
    }


def eventsourcing_rate(work):
    """The events that it replays in a second."""
    program = [rivals.PYTHON, PROGRAMS / "eventsourcing_replay.py"]
    return float(subprocess.check_output(program, cwd=work))


def replaying(home, work):
    proof = json.loads(ask(home, "replay", "--verify"))
    rebuilds = []
    for _ in range(3):
        shutil.rmtree(home / "cache")
        rebuilds.append(seconds(fsmcron(home, "status")))
    shutil.rmtree(home / "cache")
    rival = eventsourcing_rate(work)
    return {
        "events": proof["events"],
        "records": proof["records"],
        "rebuild": proof["events"] / statistics.median(rebuilds),
        "rebuild_mb": peak_megabytes(fsmcron(home, "status")),
        "verify": proof["events"] / seconds(fsmcron(home, "replay", "--verify"), 3),
        "eventsourcing": rival,
    }


def peak_megabytes(command):
    # Through a small parent, because a child's peak starts from that of the process it forked from.
    spawn = "os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)"
    script = f"import os, sys; print(os.wait4({spawn}, 0)[2].ru_maxrss)"
    return int(subprocess.check_output([sys.executable, "-c", script, *command]).split()[-1]) / 1024


def simulating(work):
    schedule = {"cron": "*/10 * * * *", "timezone": "America/New_York"}
    (path := work / "ten-minutes.json").write_text(
        json.dumps({"command": "true", "schedule": schedule})
    )
    began = time.perf_counter()
    slots = croniter(schedule["cron"], datetime.now(ZoneInfo(schedule["timezone"])))
    for _ in range(365 * 144):
        slots.get_next(datetime)
    listing = time.perf_counter() - began
    return {
        "fsmcron": seconds([FSMCRON, "simulate", path, "--for", "365d"], 3),
        "croniter": listing,
    }


def everyday(work, history_home, scale):
    """Seconds for everything else, at the usual size (`scale` 1) or at ten times that."""
    took = {}
    year_ago = f"{datetime.fromtimestamp(time.time() - 360 * 86400):%Y-%m-%dT%H:%M}"
    for name, words in {
        "why --at, a year back": ["why", "f1", "--at", year_ago],
        "cost": ["cost"],
        "history": ["history"],
        "next FLOW": ["next", "f1"],
        "pause, daemon down": ["pause", "f2"],
    }.items():
        took[name] = seconds(fsmcron(history_home, *words), 5)
    home = work / f"everyday-{scale}"
    took |= _with_many_files(home, 1000 * scale)
    with daemon(home):
        for name, words in {
            "run --wait of true": ["run", "plain", "--wait"],
            "run --wait in tmux": ["run", "shown", "--wait"],
            "pause": ["pause", "j0"],
            "status of all": ["status"],
        }.items():
            took[name] = seconds(fsmcron(home, *words), 5, stderr=subprocess.DEVNULL)
        took["reload after one edit"] = _reload_seconds(home, 1)
        took["reload after editing every file"] = _reload_seconds(home, 1000 * scale)
        took["an MCP call"] = _mcp_seconds(home)
        took["top, first screen"] = _top_seconds(home)
        flood = {"command": f"yes 'a line of output' | head -c {scale}00000000"}
        (home / "flows" / "flood.json").write_text(json.dumps(flood))
        took["a run that prints 100 MB; 1 GB"] = seconds(
            fsmcron(home, "run", "flood", "--wait", "--json")
        )
    return took


def _with_many_files(home, count):
    (home / "flows").mkdir(parents=True)
    flows = {"plain": {"command": "true"}, "shown": {"command": "true", "interactive": True}}
    for n in range(count):
        flows[f"j{n}"] = {
            "command": "true",
            "schedule": {"cron": f"{n % 60} {n // 60 % 24} 29 2 *"},
        }
    for id, flow in flows.items():
        (home / "flows" / f"{id}.json").write_text(json.dumps(flow))
    return {"validate": seconds(fsmcron(home, "validate"), 3)}


def _reload_seconds(home, files):
    """From the last file being saved until the daemon answers with all of them loaded."""
    for n in range(files):
        (home / "flows" / f"j{n}.json").write_text(json.dumps({"command": f"true {files}"}))
    took = seconds(fsmcron(home, "resume", "j0"))
    assert b"null" in ask(home, "status", f"j{files - 1}").partition(b"next_due")[2][:7]
    return took


def _mcp_seconds(home):
    def call(id, method, **params):
        message = {"jsonrpc": "2.0", "method": method, "params": params}
        server.stdin.write(json.dumps(message | ({"id": id} if id else {})).encode() + b"\n")
        return id and json.loads(server.stdout.readline())["result"]

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(fsmcron(home, "mcp"), **pipes) as server:
        client = {"name": "bench", "version": "1"}
        call(1, "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        call(None, "notifications/initialized")
        took = []
        for id in range(2, 7):
            began = time.perf_counter()
            assert not call(id, "tools/call", name="CronList", arguments={}).get("isError")
            took.append(time.perf_counter() - began)
    return statistics.median(took)


def _top_seconds(home):
    tmux = ["tmux", "-f", os.devnull, "-S", Path(home, "bench.sock")]
    began = time.perf_counter()
    subprocess.run([*tmux, "new-session", "-d", *fsmcron(home, "top")], check=True)
    wait_until(lambda: b"j0" in subprocess.check_output([*tmux, "capture-pane", "-p"]), step=0.02)
    took = time.perf_counter() - began
    subprocess.run([*tmux, "kill-server"], check=True)
    return took
