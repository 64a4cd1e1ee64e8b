"""Prune run output by age and total size, and files that nothing refers to any more."""

import os
import shutil
from contextlib import suppress

import msgspec

from fsmcron.base.home import Home, private
from fsmcron.core.state import State
from fsmcron.log.reader import Log
from fsmcron.schedule.zone import DAY

# A payload is written just before the log hears of it.
PAYLOAD_GRACE_SECONDS = 3600

# For each run: when its folder last changed, in nanoseconds, and the disk that it then took.
Sizes = dict[str, tuple[int, int]]


def prune(home: Home, now: float) -> tuple[int, int]:
    """How many runs' folders were removed, and the bytes that this freed."""
    runs, payloads, receipts = map(_entries, (home.runs, home.payloads, home.receipts))
    state = Log.open(home).state
    _prune_payloads(payloads, state, now)
    for receipt in receipts:
        id = receipt.name.partition(".")[0]
        if id.isdecimal() and int(id) not in state.outbox:
            with suppress(OSError):
                os.unlink(receipt)
    live = {slot.id for id in state.open_flows for slot in state.flows[id].slots}
    known = _load_sizes(home)
    sizes = _measure(runs, known, live)
    removed = freed = 0
    for run in _surplus(sizes, state, live, now):
        shutil.rmtree(home.run_folder(run), ignore_errors=True)
        if not os.path.exists(home.run_folder(run)):
            removed, freed = removed + 1, freed + sizes.pop(run)[1]
    settled = {run: size for run, size in sizes.items() if run not in live}
    if settled != known:
        _save_sizes(home, settled)
    return removed, freed


def _surplus(sizes: Sizes, state: State, live: set[str], now: float) -> list[str]:
    """The oldest go first, but one chatty flow must not cost the others their latest output."""
    rules = state.config.retention
    awaited = {unread.run for unread in state.inbox}
    awaited |= {p.alert.run or "" for p in state.outbox.values() if p.alert.with_answer}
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


def _measure(runs: list[os.DirEntry[str]], known: Sizes, live: set[str]) -> Sizes:
    """A folder that has not changed since it was last measured costs one `stat`."""
    sizes = {}
    for entry in runs:
        with suppress(OSError):
            if entry.is_dir(follow_symlinks=False) and entry.name.isascii():
                changed, was = os.lstat(entry).st_mtime_ns, known.get(entry.name)
                is_same = was and was[0] == changed and entry.name not in live
                sizes[entry.name] = was if was and is_same else (changed, _disk_used(entry))
    return sizes


def _disk_used(entry: os.DirEntry[str]) -> int:
    inside = _entries(entry.path) if entry.is_dir(follow_symlinks=False) else ()
    return os.lstat(entry).st_blocks * 512 + sum(map(_disk_used, inside))


def _prune_payloads(payloads: list[os.DirEntry[str]], state: State, now: float) -> None:
    wanted = {
        holder.payload.file
        for flow in state.flows.values()
        for holders in (flow.queue, flow.slots)
        for holder in holders
        if holder.payload
    }
    for entry in payloads:
        with suppress(OSError):
            if entry.name not in wanted and entry.stat().st_mtime < now - PAYLOAD_GRACE_SECONDS:
                os.unlink(entry)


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


def _save_sizes(home: Home, sizes: Sizes) -> None:
    """A torn file does not decode, and the folders are then measured again."""
    with suppress(OSError):
        os.makedirs(home.cache, 0o700, exist_ok=True)
        with open(f"{home.cache}/run-sizes", "wb", opener=private) as file:
            file.write(msgspec.msgpack.encode(sizes))
