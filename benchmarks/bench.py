"""Measure fsmcron beside its rivals, in one run, and print the tables of docs/performance.md.

It needs Linux, npm, micromamba, tmux and user namespaces, and takes over half an hour.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import commands, daemons, disk, items, rivals, scale
from benchmarks.agents import agents
from benchmarks.namespaces import ROOT
from benchmarks.schedulers import FSMCRON
from benchmarks.table import note, row

REPEATS = 5


def together(*measures):
    """Those that mostly wait can share the machine."""
    with ThreadPoolExecutor(len(measures)) as pool:
        return list(pool.map(lambda each: daemons.measure(*each), measures))


def lateness():
    ours, dagu, floor = together(
        ("lateness", "fsmcron", 120), ("lateness", "dagu", 3), ("lateness", "floor", 120)
    )
    row("One run's lateness", ours["ms"], dagu["ms"], "ms", "Dagu", 0.25)
    note(f"floor {floor}")


def burst():
    pairs = [
        [daemons.measure("burst", who, 200) for who in ("fsmcron", "floor")] for _ in range(REPEATS)
    ]
    ours, floor = (statistics.median(pair[n]["ms"] for pair in pairs) for n in (0, 1))
    assert not any(pair[0]["lost"] for pair in pairs)
    row("200 due at once: the last start", ours, floor, "ms", "floor", 2)
    for rival in ("pueue", "Dagu", "Temporal"):
        found = daemons.measure("burst", rival.lower(), 200)
        row("", ours, found["ms"], "ms", rival, 1)
        note(f"{rival} lost {found['lost']}")


def idle():
    ours, ours_big, dagu, dagu_big = together(
        *(("idle", who, n) for who in ("fsmcron", "dagu") for n in (1000, 10_000))
    )
    for key, title, unit in (("cpu_ms", "CPU", "ms"), ("switches", "context switches", "")):
        row(f"Idle {title} a minute, 1,000 flows", ours[key], dagu[key], unit, "Dagu", 0.5)
        row("The same, 10,000 flows", ours_big[key], ours[key], unit, "at 1,000", 1.1)
    # Alone, since PSS divides shared pages among the processes that share them.
    ours, ours_big, dagu_big = (
        daemons.measure("resting", *each)
        for each in (("fsmcron", 1000), ("fsmcron", 10_000), ("dagu", 10_000))
    )
    row("Idle memory (PSS), 1,000 flows", ours["mb"], 40, "MB", "limit", 1)
    row("The same, 10,000 flows", ours_big["mb"], dagu_big["mb"], "MB", "Dagu", 1)


def memory():
    ours, dagu = (daemons.measure("memory", who, 20) for who in ("fsmcron", "dagu"))
    row("Memory for each live run (PSS)", ours["mb"], dagu["mb"], "MB", "Dagu", 0.25)


def starting(work, large):
    ours, dagu = (daemons.measure("ready", who, 10_000) for who in ("fsmcron", "dagu"))
    row("Start to ready, 10,000 flows", ours["ms"], dagu["ms"], "ms", "Dagu", 1)
    row("The same, the first start of all", ours["first"], dagu["first"], "ms", "Dagu", 1)
    home, took = Path(shutil.copytree(large, work / "started")), []
    commands.ask(home, "pause", "--all")
    for _ in range(REPEATS):
        took.append(1000 * commands.seconds(commands.fsmcron(home, "start")))
        commands.ask(home, "stop")
    row(
        "`start`, 100 flows and 1,000,000 events",
        statistics.median(took),
        dagu["ms"],
        "ms",
        "Dagu",
        1,
    )


def reading(small, large):
    found = commands.reading(small, large)
    python = statistics.mean(found.pop("python"))
    for words, (on_small, on_large) in found.items():
        row(
            f"`{words.replace('f1', 'FLOW').replace('f0', 'AGENT_FLOW')}`, 1,000,000 events",
            on_large,
            python,
            "ms",
            "bare Python",
            6,
        )
        row("", on_large, on_small, "ms", "at 1,000", 1.3)


def replaying(work, middling, large):
    found = commands.replaying(large, work)
    rival = found["eventsourcing"]
    row(
        "Rebuild with no cache",
        found["rebuild"],
        rival,
        "events/s",
        "eventsourcing",
        10,
        at_least=True,
    )
    shutil.rmtree(middling / "cache")
    smaller = commands.peak_megabytes(commands.fsmcron(middling, "status"))
    row("Its peak memory", found["rebuild_mb"], smaller, "MB", "at 100,000", 1.1)
    row("`replay --verify`", found["verify"], rival, "events/s", "eventsourcing", 1, at_least=True)
    note(json.dumps(found))
    found = commands.simulating(work)
    row(
        "`simulate`, a year of ten minutes", found["fsmcron"], found["croniter"], "s", "croniter", 8
    )


def everyday(work, middling, large):
    usual, tenfold = commands.everyday(work, middling, 1), commands.everyday(work, large, 10)
    print("\n| Command | Usual size | Ten times that |\n|---|---|---|")
    for name in usual:
        print(f"| {name} | {1000 * usual[name]:,.0f} ms | {1000 * tenfold[name]:,.0f} ms |")


def on_homes(wanted):
    with tempfile.TemporaryDirectory(prefix="fsm-", dir="/tmp") as folder:
        work = Path(folder)
        os.environ["HOME"] = folder
        sizes = (1000, 100_000, 1_000_000)
        small, middling, large = (commands.simulated_home(work / str(n), n) for n in sizes)
        for name, measure in {
            "starting": lambda: starting(work, large),
            "reading": lambda: reading(small, large),
            "replaying": lambda: replaying(work, middling, large),
            "disk": lambda: disk.measure(work),
            "everyday": lambda: everyday(work, middling, large),
        }.items():
            if name in wanted:
                measure()


if __name__ == "__main__":
    running = {each.__name__: each for each in (lateness, burst, idle, memory, agents)}
    running |= {"items": items.measure}
    stored = ["starting", "reading", "replaying", "disk", "everyday"]
    everything = [*running, *stored, "scale"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", help=f"default: {' '.join(everything)}")
    wanted = parser.parse_args().measures or everything
    rivals.install()
    # An installed package has its bytecode; a checkout gets it on first use, if it may write.
    commands.seconds([sys.executable, "-m", "compileall", "-q", ROOT / "fsmcron"])
    note(f"{FSMCRON.name} beside {rivals.VERSIONS}, on {os.cpu_count()} cores")
    print("| Measure | fsmcron | Against | Ratio | Target | Met |\n|---|---|---|---|---|---|")
    for name in filter(wanted.__contains__, running):
        running[name]()
    if set(stored) & set(wanted):
        on_homes(wanted)
    if "scale" in wanted:
        scale.measure()
