"""What items cost: `python -m benchmarks.items`. Each time is a whole command."""

import subprocess
import tempfile
import time
from pathlib import Path

import msgspec

from benchmarks.commands import daemon, fsmcron, seconds
from fsmcron.testing import Simulation

FINISHED, BATCH, AT_ONCE, REPEATS = 100_000, 500, 8, 7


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


def listing_seconds(home, repeats):
    """It takes nothing, and so exits 3."""
    took = []
    for _ in range(repeats):
        began = time.perf_counter()
        done = subprocess.run(fsmcron(home, "run", "work", "--wait"), capture_output=True)
        took.append(time.perf_counter() - began)
        assert done.returncode == 3, done
    return sorted(took)[repeats // 2]


def measure(finished):
    with tempfile.TemporaryDirectory(prefix="fsm-", dir="/tmp") as home:
        home_with(home, finished)
        list_keys(home, range(BATCH))
        found = {"The first listing, which builds the index": listing_seconds(home, 1)}
        starts = []
        for _ in range(REPEATS):
            starts.append(seconds(fsmcron(home, "start")))
            seconds(fsmcron(home, "stop"))
        found["`start`"] = sorted(starts)[REPEATS // 2]
        with daemon(home):
            found["`status`"] = seconds(fsmcron(home, "status"), REPEATS)
            found[f"A listing of {BATCH} that are done"] = listing_seconds(home, REPEATS)
            found["`items`"] = seconds(fsmcron(home, "items", "work"), REPEATS)
            why = fsmcron(home, "why", "work", "--item", "key-1")
            found["`why --item`, for the oldest"] = seconds(why, REPEATS)
            list_keys(home, range(FINISHED, FINISHED + 1000))
            run = fsmcron(home, "run", "work", "--wait")
            found[f"1,000 runs of `true`, {AT_ONCE} at once"] = seconds(
                run, stderr=subprocess.DEVNULL
            )
    return found


if __name__ == "__main__":
    few, many = measure(BATCH), measure(FINISHED)
    print(f"| Measure | {BATCH} finished | {FINISHED:,} finished |\n|---|---|---|")
    for name in few:
        print(f"| {name} | {few[name] * 1000:,.0f} ms | {many[name] * 1000:,.0f} ms |")
