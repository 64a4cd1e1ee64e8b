"""What a month and a year of ten flows that run every minute leave on disk, and cost to read."""

import shutil
import statistics
import subprocess
import time
from pathlib import Path

from benchmarks import commands, daemons
from benchmarks.commands import fsmcron, seconds
from benchmarks.schedulers import wait_until
from benchmarks.table import note, row
from fsmcron.base.home import Home
from fsmcron.log.reader import Log
from fsmcron.testing import Simulation

DAY, FLOWS, ROUNDS = 86400, 10, 11
RUNS_A_MONTH = FLOWS * 30 * 1440


def busy_home(folder, days):
    """Beside the ten, an agent works every hour, and a listing finds a new item each day."""
    with Simulation(time.time() - days * DAY - 600, keep=folder) as sim:
        for number in range(FLOWS):
            sim.add_flow({"id": f"job-{number}", "command": "true", "schedule": {"every": "1m"}})
        sim.add_flow({"id": "agent", "prompt": "tidy up", "schedule": {"every": "1h"}})
        sim.script_runs("agent", {"cost_usd": 0.25, "output": "done"})
        listing = {"items": {"command": "list"}, "schedule": {"every": "1d"}}
        sim.add_flow({"id": "work", "command": "true", **listing})
        sim.script_listings("work", *([f"key-{day}"] for day in range(days + 1)))
        sim.advance(days * DAY)
        sim.pause()
    return folder


def compress(home):
    """As users get it: by a daemon, after it has started."""
    with commands.daemon(home):
        wait_until(lambda: len(list(home.glob("events/*.jsonl"))) <= 1, 1800, 0.5)


def disk_used(folder):
    return sum(path.lstat().st_blocks * 512 for path in Path(folder).rglob("*"))


def rebuild_rate(home):
    """Whole runs a second, by a whole command."""
    runs, took = Log.open(Home(home)).state.slots_opened, []
    for _ in range(3):
        shutil.rmtree(home / "cache")
        took.append(seconds(fsmcron(home, "status")))
    return runs / statistics.median(took)


def files_kept(work):
    (flows := work / "silent/flows").mkdir(parents=True, mode=0o700)
    (flows / "run.json").write_text('{"command": "true"}')
    (flows / "poll.json").write_text('{"command": "true", "preflight": {"command": "false"}}')
    with commands.daemon(home := flows.parent):
        for flow in ("run", "poll"):
            subprocess.run(fsmcron(home, "run", flow, "--wait"), capture_output=True)
    assert len(commands.ask(home, "history").splitlines()) == 2
    return sum(1 for name in ("runs", "live") for _ in (home / name).rglob("*"))


def measure(work):
    month = busy_home(work / "month", 30)
    plain = rebuild_rate(month)
    compress(month)
    rival = commands.eventsourcing_rate(work)
    for name, rate in (("", plain), (", compressed", rebuild_rate(month))):
        row(f"Rebuild, in whole runs{name}", rate, rival, "/s", "eventsourcing", 3, at_least=True)
    # Real times and exits repeat less than simulated ones, so the size is that of real runs.
    ours, dagu = (daemons.measure("disk", who, 200) for who in ("fsmcron", "dagu"))
    each = ours["bytes"] + 2**21 / RUNS_A_MONTH  # with its share of the file that is still open
    row("Log on disk for each run, over a month", each, 150, "bytes", "limit", 1)
    row("", each, dagu["bytes"], "bytes", "Dagu", 0.1)
    row("Files kept for a silent run, or a skipped poll", files_kept(work), 5, "", "at 0.1.0", 0)
    compress(year := busy_home(work / "year", 365))
    note(f"a year's log takes {disk_used(year / 'events') / 2**20:.0f} MB")
    for words in ("report", "cost", "items work", "status"):
        pair = [fsmcron(home, *words.split()) for home in (year, month)]
        rounds = [[1000 * seconds(command) for command in pair] for _ in range(ROUNDS)]
        medians = map(statistics.median, zip(*rounds, strict=True))
        row(f"`{words.replace('work', 'FLOW')}` on a year", *medians, "ms", "a month", 1.3)
