"""What items cost: `python -m benchmarks.items`. Each time is a whole command."""

import subprocess
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import msgspec

from benchmarks.commands import daemon, fsmcron
from fsmcron.testing import Simulation

FINISHED, BATCH, AT_ONCE, REPEATS = 100_000, 500, 8, 11
NOTHING_NEW = 3


def flow_in(home, **options):
    items = {"command": ["cat", f"{home}/list"], "limit": False, "parallel": AT_ONCE} | options
    return {"id": "work", "command": ["true"], "items": items}


def list_keys(home, keys):
    Path(home, "list").write_text("".join(f"key-{key}\n" for key in keys))


def home_with(home, finished):
    """Its items were run on the fake clock, a batch to a listing."""
    with Simulation(time.time() - 30 * 86400, keep=home) as sim:
        sim.add_flow(flow_in(home))
        for first in range(0, finished, BATCH):
            sim.script_listings("work", [f"key-{key}" for key in range(first, first + BATCH)])
            sim.run("work")
            sim.advance(BATCH)
    Path(home, "flows").mkdir(exist_ok=True)
    Path(home, "flows/work.json").write_bytes(msgspec.json.encode(flow_in(home)))


def timed(home, *args):
    began = time.perf_counter()
    done = subprocess.run(fsmcron(home, *args), capture_output=True)
    assert done.returncode in (0, NOTHING_NEW), done
    took = time.perf_counter() - began
    if args == ("start",):
        timed(home, "stop")
    return took


def print_row(name, homes, *args, repeats=REPEATS):
    """The homes take turns, so that whatever else slows the machine slows both."""
    rounds = [[timed(home, *args) for home in homes] for _ in range(repeats)]
    cells = (f"{median(times) * 1000:,.0f} ms" for times in zip(*rounds, strict=True))
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def measure(*homes):
    for home, finished in zip(homes, (BATCH, FINISHED), strict=True):
        home_with(home, finished)
        list_keys(home, range(BATCH))
    print(f"| Measure | {BATCH} finished | {FINISHED:,} finished |\n|---|---|---|")
    run = "run", "work", "--wait"
    print_row("A listing with no cache, which builds the index", homes, *run, repeats=1)
    print_row("`start`", homes, "start")
    with daemon(homes[0]), daemon(homes[1]):
        print_row("`status`", homes, "status")
        print_row(f"A listing of {BATCH} that are done", homes, *run)
        print_row("`items`", homes, "items", "work")
        print_row("`why --item`, for the oldest", homes, "why", "work", "--item", "key-1")
        for home in homes:
            list_keys(home, range(FINISHED, FINISHED + 1000))
        print_row(f"1,000 runs of `true`, {AT_ONCE} at once", homes, *run, repeats=1)


if __name__ == "__main__":
    with TemporaryDirectory(dir="/tmp") as few, TemporaryDirectory(dir="/tmp") as many:
        measure(few, many)
