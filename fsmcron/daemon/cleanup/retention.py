"""Prune run output by age and total size, and files that nothing refers to any more.

The folders may hold other files too, as in a home that is also a project. Those are left alone.
"""

import os
import re
import shutil
from contextlib import suppress

import msgspec

from fsmcron.base.disk import write_cache
from fsmcron.base.home import Home
from fsmcron.core.state import State
from fsmcron.daemon.cleanup.caches import prune_caches
from fsmcron.log.payloads import PREFIX
from fsmcron.log.reader import Log
from fsmcron.log.segments import read_segment
from fsmcron.runner import leftovers
from fsmcron.schedule.zone import DAY

# A payload is written just before the log hears of it.
PAYLOAD_GRACE_SECONDS = 3600
# Earlier releases gave a payload no prefix, so only the log can tell that such a file is one.
PAYLOAD_NAME = f"(?:{PREFIX})?[0-9a-f]{{16}}"

# For each run: when its folder last changed, in nanoseconds, and the disk that it then took.
Sizes = dict[str, tuple[int, int]]


def prune(home: Home, now: float) -> tuple[int, int]:
    """How many runs' folders were removed, and the bytes that this freed."""
    folders, payloads = _entries(home.runs), _entries(home.payloads)
    receipts = leftovers.receipts(home)
    log = Log.open(home)
    state = log.state
    _prune_payloads(payloads, log, now)
    for path, alert in receipts.items():
        if alert not in state.outbox:
            with suppress(OSError):
                os.unlink(path)
    live = {slot.id for id in state.open_flows for slot in state.flows[id].slots}
    runs = {run: each for each in folders if (run := leftovers.run_named(home, state, each.name))}
    known = _load_sizes(home)
    sizes = _measure(runs, known, live)
    removed = freed = 0
    for run in _surplus(sizes, state, live, now):
        if not leftovers.is_run_folder(runs[run].path):  # no cache is trusted with a deletion
            del sizes[run]
        elif _remove(runs[run].path):
            removed, freed = removed + 1, freed + sizes.pop(run)[1]
    settled = {run: size for run, size in sizes.items() if run not in live}
    if settled != known:
        write_cache(f"{home.cache}/run-sizes", msgspec.msgpack.encode(settled))
    prune_caches(_entries(home.caches), log, now)
    return removed, freed


def _surplus(sizes: Sizes, state: State, live: set[str], now: float) -> list[str]:
    """The oldest go first, but one chatty flow must not cost the others their latest output."""
    rules = state.config.retention
    awaited = {unread.run for unread in state.inbox}
    awaited |= {slot.id for flow in state.flows.values() for slot in flow.undelivered}
    awaited |= {p.alert.run or "" for p in state.outbox.values() if p.alert.with_answer}
    awaited |= {leader.run for flow in state.flows.values() for leader in flow.leaders}
    latest = {flow.last_run_id for flow in state.flows.values() if flow.exists}
    free = sizes.keys() - live - awaited
    expired = {run for run in free if rules.days and sizes[run][0] / 1e9 < now - rules.days * DAY}
    surplus = list(expired)
    total = sum(size for run, (_, size) in sizes.items() if run not in expired)
    if rules.total_mb and total > rules.total_mb << 20:
        for run in sorted(free - expired, key=lambda run: (run in latest, sizes[run])):
            surplus.append(run)
            if (total := total - sizes[run][1]) <= rules.total_mb << 20:
                break
    return surplus


def _remove(folder: str) -> bool:
    """The journals go last: were the rest to resist, they would still show whose folder it is."""
    with suppress(OSError):
        for entry in sorted(_entries(folder), key=lambda entry: entry.name.startswith("step-")):
            (shutil.rmtree if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)
        os.rmdir(folder)
    return not os.path.exists(folder)


def _measure(runs: dict[str, os.DirEntry[str]], known: Sizes, live: set[str]) -> Sizes:
    """A folder that has not changed since it was last measured costs one `stat`."""
    sizes = {}
    for run, entry in runs.items():
        with suppress(OSError):
            changed, was = os.lstat(entry).st_mtime_ns, known.get(run)
            if was and was[0] == changed and run not in live:
                sizes[run] = was
            elif run in live or leftovers.is_run_folder(entry.path):
                sizes[run] = changed, _disk_used(entry)
    return sizes


def _disk_used(entry: os.DirEntry[str]) -> int:
    inside = _entries(entry.path) if entry.is_dir(follow_symlinks=False) else ()
    return os.lstat(entry).st_blocks * 512 + sum(map(_disk_used, inside))


def _prune_payloads(payloads: list[os.DirEntry[str]], log: Log, now: float) -> None:
    unwanted = {entry.name: entry for entry in payloads if re.fullmatch(PAYLOAD_NAME, entry.name)}
    for name in _payloads_in(msgspec.json.encode(log.state)) if unwanted else ():
        unwanted.pop(name, None)
    unproven = {name for name in unwanted if not name.startswith(PREFIX)}
    for segment in log.segments:
        if unproven:
            unproven -= _payloads_in(read_segment(log.home.events, segment))
    for name, entry in unwanted.items():
        with suppress(OSError):
            if name not in unproven and entry.stat().st_mtime < now - PAYLOAD_GRACE_SECONDS:
                os.unlink(entry)


def _payloads_in(json: bytes) -> set[str]:
    return {name.decode() for name in re.findall(f'"file":"({PAYLOAD_NAME})"'.encode(), json)}


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _load_sizes(home: Home) -> Sizes:
    try:
        with open(f"{home.cache}/run-sizes", "rb") as file:
            return msgspec.msgpack.decode(file.read(), type=Sizes)
    except (OSError, ValueError):
        return {}
