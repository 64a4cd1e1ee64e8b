"""Remove each build cache that no run has used for `retention.days`."""

import os
import shutil
from contextlib import suppress
from itertools import takewhile

from fsmcron.core.events import Ended
from fsmcron.core.values import JOB_PREFIX
from fsmcron.log.reader import Log
from fsmcron.sandbox.places import cache_name
from fsmcron.schedule.zone import DAY

# A cache is first moved aside, so that no run finds half of one. No flow's id has a dot.
ASIDE = ".removing"


def prune_caches(entries: list[os.DirEntry[str]], log: Log, now: float) -> None:
    """A folder that is no flow's is not fsmcron's to remove."""
    days = log.state.config.retention.days
    for entry in entries if days else ():
        name = entry.name.removesuffix(ASIDE)
        is_ours = name == JOB_PREFIX or name in log.state.flows
        if not is_ours or not entry.is_dir(follow_symlinks=False) or _is_live(name, log):
            continue
        with suppress(OSError):
            if name != entry.name:
                _remove(entry.path)
            elif _is_stale(entry, log, now - days * DAY):
                _retire(entry, log)


def _is_stale(cache: os.DirEntry[str], log: Log, oldest: float) -> bool:
    """Reading a cache does not change its mtime, so the log is asked, and the mtime set from it."""
    if cache.stat().st_mtime >= oldest:
        return False
    records = log.backward(None if cache.name == JOB_PREFIX else cache.name)
    for record in takewhile(lambda record: record.at >= oldest, records):
        ran = (event for event in record.events if isinstance(event, Ended) and event.attempts)
        if any(cache_name(event.flow) == cache.name for event in ran):
            os.utime(cache, (record.at, record.at))
            return False
    return True


def _retire(cache: os.DirEntry[str], log: Log) -> None:
    """A run is in the log before it starts, so none can have begun unseen before the move."""
    os.rename(cache, aside := cache.path + ASIDE)
    if _is_live(cache.name, log):
        os.rename(aside, cache)
    else:
        _remove(aside)


def _is_live(name: str, log: Log) -> bool:
    log.catch_up()
    flows = (
        flow.reopens.flow if flow.reopens else flow.id for flow, _, _ in log.state.live_slots()
    )
    return name in map(cache_name, flows)


def _remove(folder: str) -> None:
    """Go makes its modules' folders read-only."""
    os.chmod(folder, 0o700)
    for parent, names, _ in os.walk(folder):
        for path in (f"{parent}/{name}" for name in names):
            if not os.path.islink(path):
                os.chmod(path, 0o700)
    shutil.rmtree(folder)
