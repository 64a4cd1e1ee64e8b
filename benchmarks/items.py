"""What items cost: many at once, a listing in which nothing is new, and runs that wait."""

import json
import time
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from benchmarks.commands import ask
from benchmarks.namespaces import isolated
from benchmarks.schedulers import wait_until
from benchmarks.table import note, row
from fsmcron.testing import Simulation
from tests.support.world import ROOT, World

TRIVIAL, LISTED, WAITING, REPEATS = 1000, 10_000, 500, 3
POLL_SECONDS, TICKS = 2, 8
ANSWER = "Keep the cart when a login expires. The session was dropped before it was saved. " * 20


def measure():
    throughput()
    unchanged_listing()
    waiting_memory()


@contextmanager
def scratch_world():
    with TemporaryDirectory(prefix="fsm-", dir="/tmp") as root:
        world = World(Path(root))
        try:
            yield world
        finally:
            world.close()


def throughput():
    def seconds(who):
        return isolated("benchmarks.batches", who, TRIVIAL)

    pairs = [(seconds("fsmcron"), seconds("floor")) for _ in range(REPEATS)]
    ours, floor = map(median, zip(*pairs, strict=True))
    row(f"{TRIVIAL:,} trivial items, 8 at once", ours, floor, "s", "floor", 2.5)
    for rival in ("pueue", "Dagu"):
        row("", ours, seconds(rival.lower()), "s", rival, 0.5)


def unchanged_listing():
    listing = {"command": f"seq {LISTED}"}
    skipped_bytes, alone_ms = _polling(preflight={"command": f"seq {LISTED} | grep -q none"})
    for title, items in {
        "all done": listing,
        # The first of them holds the only place, so the rest stay as they are.
        "taking 20 more by `items.limit`": listing | {"limit": 20},
        "all queued": listing | {"limit": False},
    }.items():
        logged, late_ms = _polling(items=items)
        measure = f"Log for an unchanged listing of {LISTED:,}, {title}"
        row(measure, logged, skipped_bytes, "bytes", "a skipped poll", 1)
        row("Another flow's lateness meanwhile", late_ms, alone_ms, "ms", "a skipped poll", 1.5)


def _polling(**fields):
    """The bytes that each poll logs, and the median lateness of a flow due at the same instants."""
    with scratch_world() as world:
        flow, starts = {"command": "sleep 600", **fields}, world.root / "starts"
        world.flow("poll", **flow)
        world.start()
        if "items" in fields:
            has_limit = "limit" in fields["items"]
            world.cli(*["run", "poll"] if has_limit else ["items", "poll", "--skip-backlog"])
            world.wait_for_row("poll", reason="listed")
        world.flow("poll", **flow, schedule={"every": f"{POLL_SECONDS}s"})
        world.flow("tick", command=f"date +%s.%N >> {starts}", schedule={"every": "1s"})
        wait_until(lambda: starts.exists() and len(starts.read_text().split()) > TICKS, step=0.37)
        late = [1000 * (float(each) % 1) for each in starts.read_text().split()[1:]]
        world.cli("rm", "tick")  # so that no record is shared
        logged = _bytes_of_poll(world.home)
        note(f"lateness from {min(late):.0f} to {max(late):.0f} ms")
        world.cli("stop", "--kill")
    return logged, median(late)


def _bytes_of_poll(home):
    """The most of the next few, since a time that ends in a zero is a byte shorter."""

    def lines():
        files = sorted((home / "events").glob("*.jsonl"))
        return files[-1].read_bytes().splitlines(keepends=True)

    def ends():
        return [n for n, line in enumerate(lines(), 1) if b'"type":"ended","flow":"poll"' in line]

    known = len(ends())
    wait_until(lambda: len(ends()) >= known + 3, step=0.37)
    return max(len(b"".join(lines()[start:end])) for start, end in pairwise(ends()[known:]))


def waiting_memory():
    few, many = (_daemon_with_waiting(count) for count in (1, 1 + WAITING))
    each = (many["kb"] - few["kb"]) / WAITING
    row("Memory for each agent's run that waits for approval", each, 10, "KB", "limit", 1)
    row(f"Processes with {WAITING} more waiting", many["count"], few["count"], "", "with one", 1)


def _daemon_with_waiting(count):
    """Items of the issue-to-pr recipe, run on the fake clock. A real daemon then takes over."""
    with scratch_world() as world:
        path = world.home / "flows/fix.md"
        recipe = (ROOT / "flows/issue-to-pr.md").read_text()
        for old, new in {
            "schedule:\n  every: 15m\n": "",
            "limit: 5": "limit: false",
            "approve: false": "approve: true",
            "max_open: 3": "max_open: 1000",
            "~/code/app": str(world.user),
        }.items():
            recipe = recipe.replace(old, new)
        path.write_text(recipe)
        with Simulation(time.time() - 7200, keep=world.root / "simulated") as sim:
            sim.add_flow(str(path))
            issues = [{"number": number, "revision": f"{number:016x}"} for number in range(count)]
            sim.script_listings("fix", issues)
            sim.script_runs("fix", {"seconds": 1, "cost_usd": 0.01, "output": ANSWER})
            sim.run("fix")
            sim.advance(7000)
        (world.root / "simulated/events").rename(world.home / "events")
        world.cli("restart")  # so that the next start is from a snapshot, as most are
        world.cli("stop")
        daemon = psutil.Process(world.start())
        rows = map(json.loads, ask(world.home, "items", "fix").splitlines())
        assert [each["state"] for each in rows] == ["waiting"] * count
        return {"kb": daemon.memory_full_info().uss / 1024, "count": len(world.processes())}
