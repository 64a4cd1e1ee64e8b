"""Measures of a running scheduler: `python -m benchmarks.daemons MEASURE SCHEDULER N`.

Each runs in namespaces of its own, so every process in sight is the scheduler's.
"""

import json
import math
import os
import statistics
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.namespaces import isolated
from benchmarks.schedulers import SCHEDULERS, wait_until

IDLE_SECONDS = 60


def measure(name, scheduler, n):
    return isolated("benchmarks.daemons", name, scheduler, n)


def lateness(scheduler, samples):
    scheduler.load([(f"date +%s.%N >> {Path.cwd()}/starts", None)])
    scheduler.start()
    wait_until(lambda: len(_starts()) >= samples, scheduler.period * (samples + 2), 0.37)
    return {"ms": 1000 * statistics.median(float(t) % scheduler.period for t in _starts())}


def burst(scheduler, n):
    at = _due_soon(scheduler, [f"date +{i},%s.%N >> {Path.cwd()}/starts" for i in range(n)])
    time.sleep(3)
    with suppress(TimeoutError):
        wait_until(lambda: len(_starts()) >= n, 60, 0.5)
    starts = dict(line.split(",") for line in _starts())
    return {"ms": 1000 * (max(map(float, starts.values())) - at), "lost": n - len(starts)}


def ready(scheduler, n, starts=5):
    """`first` is the first start of all, with nothing stored but the job files."""
    far = (int(time.time()) // 60 + 30 * 1440) * 60
    scheduler.load([(f"true {i}", far + 60 * i) for i in range(n)])
    took = []
    for _ in range(starts):
        if took:
            time.sleep(1)
            scheduler.stop()
        took.append(1000 * scheduler.start())
    return {"ms": statistics.median(took), "first": took[0]}


def resting(scheduler, n):
    ready(scheduler, n, starts=1)
    time.sleep(15)
    return _usage()


def idle(scheduler, n):
    before = resting(scheduler, n)
    time.sleep(IDLE_SECONDS)
    after = _usage()
    assert all(process.poll() is None for process in scheduler.processes)
    return {name: after[name] - before[name] for name in ("cpu_ms", "switches")}


def memory(scheduler, n):
    _due_soon(scheduler, ["sleep 30"] * n)
    before = _usage()["mb"]
    wait_until(lambda: sum(map(_is_job, psutil.process_iter())) >= n, 25, 0.5)
    time.sleep(4)
    return {"mb": (_usage()["mb"] - before) / n}


def disk(scheduler, n):
    """What each run of `true` leaves: for fsmcron, in the files of its log that are closed."""
    scheduler.load([("true", None)] * n)
    scheduler.start()
    wait_until(lambda: scheduler.stored_runs(n), 180, 1)
    runs, files = scheduler.stored_runs(n)
    return {"bytes": sum(path.lstat().st_blocks * 512 for path in files) / runs}


def _due_soon(scheduler, commands):
    """Returns the due instant, two seconds before it."""
    at = math.ceil((time.time() + scheduler.lead) / scheduler.period) * scheduler.period
    scheduler.load([(command, at) for command in commands])
    scheduler.start()
    time.sleep(at - 2 - time.time())  # which raises if it was not ready in time
    return at


def _starts():
    return Path("starts").read_text().split() if Path("starts").exists() else []


def _is_job(process):
    with suppress(psutil.Error):
        return process.cmdline() == ["sleep", "30"]
    return False


def _usage():
    total = {"cpu_ms": 0.0, "switches": 0, "mb": 0.0}
    for process in psutil.process_iter():
        if process.pid in (1, os.getpid()) or _is_job(process):
            continue
        with suppress(psutil.Error, OSError):
            total["mb"] += process.memory_full_info().pss / 2**20
            total["cpu_ms"] += 1000 * time.clock_gettime(~process.pid << 3 | 2)  # its CPU clock
            for thread in process.threads():
                total["switches"] += sum(psutil.Process(thread.id).num_ctx_switches())
    return total


if __name__ == "__main__":
    assert os.getppid() == 1, "call measure(), which makes the namespaces"
    name, scheduler, n = sys.argv[1:]
    os.environ.pop("PYTHONPATH")
    print(json.dumps(globals()[name](SCHEDULERS[scheduler](), int(n))))
