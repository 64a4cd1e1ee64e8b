"""The full campaign behind docs/reliability.md: `make campaign`, or name the trials to run."""

import argparse
import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tests.daemon import delivery_trial, trials
from tests.log import damage
from tests.support.mock_github import MockGitHub
from tests.support.world import ROOT, World

KILLS, HOMES_AT_ONCE = 1000, 4
# The mock GitHub slows down as pull requests pile up, so this trial goes from home to home.
KILLS_IN_A_DELIVERING_HOME = 200
SOAK_RUNS, SOAK_FLOWS = 50_000, 250


@contextmanager
def scratch_world():
    world = World(Path(tempfile.mkdtemp(prefix="fsm-", dir="/tmp")).resolve())
    try:
        yield world
    except BaseException as error:
        error.add_note(f"Its files are kept in {world.root}")
        raise
    finally:
        world.close()
    shutil.rmtree(world.root)


def every_step(mode):
    total = Counter()
    for number in itertools.count(1):
        with scratch_world() as world:
            found = trials.fault_at(world, mode, number)
        if found is None:
            break
        assert trials.is_clean(found), (mode, number, found)
        total.update(found)
    return {"faults": number - 1, **total}


def steps():
    modes = ("crash", "fail", "fail-on")
    with ThreadPoolExecutor() as pool:
        return dict(zip(modes, pool.map(every_step, modes), strict=True))


def kills(count=KILLS):
    def one_home(seed):
        with scratch_world() as world:
            return trials.random_kills(world, count // HOMES_AT_ONCE, seed)

    total, restarts = Counter(), []
    with ThreadPoolExecutor(HOMES_AT_ONCE) as pool:
        for found, seconds in pool.map(one_home, range(HOMES_AT_ONCE)):
            total.update(found)
            restarts += seconds
    assert trials.is_clean(total), total
    return {**total, "median restart": statistics.median(restarts), "slowest": max(restarts)}


def deliveries(count=KILLS):
    total = Counter()
    for seed, done in enumerate(range(0, count, KILLS_IN_A_DELIVERING_HOME)):
        with scratch_world() as world:
            github, share = MockGitHub(world), min(KILLS_IN_A_DELIVERING_HOME, count - done)
            try:
                found, places = delivery_trial.random_kills(github, share, seed)
            finally:
                github.stop()
            assert delivery_trial.is_clean(found), (seed, found, places)
        total.update(found)
    return dict(total)


def log():
    with tempfile.TemporaryDirectory() as folder:
        data, home = damage.write_story(f"{folder}/story"), f"{folder}/home"
        for size in range(len(data) + 1):
            damage.cut_at(home, data, size)
        flips = list(itertools.product(range(data.count(b"\n")), range(16)))
        for line, seed in flips:
            damage.flip_in(home, data, line, line * 16 + seed)
    return {"cuts": len(data) + 1, "records": data.count(b"\n"), "flips": len(flips)}


def readers():
    """The property tests with many more examples, and the really full disk."""
    command = [sys.executable, "-m", "pytest", "-q", "-n", "2", "-m", "hypothesis"]
    environment = os.environ | {"EXAMPLES": "3000"}
    full_disk = [*command[:4], "tests/daemon/test_trials.py::test_a_really_full_disk"]
    outputs = [subprocess.check_output(c, cwd=ROOT, env=environment) for c in (command, full_disk)]
    return [output.decode().splitlines()[-1] for output in outputs]


def soak():
    with scratch_world() as world:
        runs, samples, descriptors = trials.soak(world, SOAK_RUNS, SOAK_FLOWS)
    fifth = len(samples) // 5
    early, late = (
        max(mb for mb, _ in part) for part in (samples[fifth : 2 * fifth], samples[-fifth:])
    )
    assert late < early * 1.1 and descriptors < 25, (early, late, descriptors)
    return {"runs": runs, "MB early": early, "MB late": late, "descriptors at rest": descriptors}


if __name__ == "__main__":
    known = {trial.__name__: trial for trial in (steps, kills, deliveries, log, readers, soak)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", metavar="|".join(known))
    parser.add_argument("--kills", type=int, default=KILLS, help="how many, in each kill trial")
    args = parser.parse_args()
    known |= {trial.__name__: partial(trial, args.kills) for trial in (kills, deliveries)}
    for name in args.trials or known:
        began = time.monotonic()
        print(f"{name}: {known[name]()} in {time.monotonic() - began:.0f} s", flush=True)
