"""Work through N trivial items, eight at once: `isolated("benchmarks.batches", WHO, N)`.

Each item is a shell that adds its number to a file. The time ends when the last has done so.
"""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.schedulers import FSMCRON, Dagu, Fsmcron, Pueue, wait_until

AT_ONCE = 8
MARKS = Path("marks").absolute()


def job(number):
    return f"echo {number} >> {MARKS}"


def floor(n):
    def begin():
        with ThreadPoolExecutor(AT_ONCE) as pool:
            pool.map(lambda number: subprocess.run(job(number), shell=True), range(n))

    return begin


def fsmcron(n):
    """Its time includes the command that asks, and the listing."""
    (daemon := Fsmcron()).load([])
    items = {"command": f"seq {n}", "limit": False, "parallel": AT_ONCE}
    flow = {"command": job("$FSMCRON_ITEM_KEY"), "items": items}
    (Path.home() / ".fsmcron/flows/work.json").write_text(json.dumps(flow))
    daemon.start()
    return lambda: daemon.spawn(FSMCRON, "run", "work")


def pueue(n):
    """Its time leaves out the `pueue add` for each."""
    (daemon := Pueue()).start()
    assert daemon.ask("parallel", str(AT_ONCE)) and daemon.ask("pause")
    for number in range(n):
        assert daemon.ask("add", job(number))
    return lambda: daemon.ask("start")


def dagu(n):
    """A `parallel` step, which can only call another DAG."""
    (runner := Dagu()).load([])
    parallel = {"items": list(map(str, range(n))), "maxConcurrent": AT_ONCE}
    dags = {
        "all": {"name": "all", "call": "one", "parallel": parallel, "params": "N=${ITEM}"},
        "one": {"name": "one", "command": job("$N")},
    }
    for name, step in dags.items():
        Path(f"dagu/dags/{name}.yaml").write_text(json.dumps({"steps": [step]}))
    return lambda: runner.spawn("dagu", "start", "--quiet", "all")


def seconds(who, n):
    MARKS.touch()
    begin = who(n)
    began = time.perf_counter()
    begin()
    wait_until(lambda: MARKS.read_bytes().count(b"\n") >= n, 900, 0.02)
    took = time.perf_counter() - began
    assert len(set(MARKS.read_text().split())) == n
    return took


if __name__ == "__main__":
    assert os.getppid() == 1, "call isolated(), which makes the namespaces"
    os.environ.pop("PYTHONPATH")
    print(seconds(globals()[sys.argv[1]], int(sys.argv[2])))
