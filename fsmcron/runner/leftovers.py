"""Tell what the log's runs have made in the home from whatever else has the same names.

A home may be a project with a `runs/` of its own. And once `events/` is restored from a backup,
ids are given out again, while the earlier runs' files, and even their processes, are still there.
"""

import os
import re
from contextlib import suppress
from itertools import count

from fsmcron.base.disk import sync_folder
from fsmcron.base.home import Home
from fsmcron.base.regular import regular
from fsmcron.core.state import State
from fsmcron.keeper import journal

WORKTREE_STAGES = ("making", "used", "kept")

_as_run = re.compile(r"(r[1-9a-z][0-9a-z]*)(-[0-9]+)?").fullmatch
_is_journal = re.compile(r"r[1-9a-z][0-9a-z]*(-[0-9]+)?\.[0-9]+").fullmatch
is_filed_journal = re.compile(r"step-[0-9]+\.jsonl").fullmatch
_as_receipt = re.compile(r"([0-9]+)\.[0-9a-f]{8}").fullmatch


def choose_name(home: Home, flow: str, run: str) -> None:
    """Before a run's first step: if its name on disk is taken, give it another. Nothing moves."""
    if not _is_taken(home, flow, run):
        return
    name = next(name for n in count(2) if not _is_taken(home, flow, name := f"{run}-{n}"))
    os.makedirs(home.aliases, 0o700, exist_ok=True)
    with suppress(FileNotFoundError):
        os.unlink(f"{home.aliases}/{run}")
    os.symlink(name, f"{home.aliases}/{run}")
    sync_folder(home.aliases)


def run_named(home: Home, state: State, name: str) -> str | None:
    """The slot in the log whose files would have this name."""
    run = found[1] if (found := _as_run(name)) else None
    is_known = run and int(run[1:], 36) <= state.slots_opened and home.name_on_disk(run) == name
    return run if is_known else None


def is_run_folder(path: str) -> bool:
    """Whether a step has ended in it."""
    return not os.path.islink(path) and any(map(is_filed_journal, names_in(path)))


def receipts(home: Home) -> dict[str, int]:
    """Each receipt's path, with its alert's id."""
    found = filter(None, map(_as_receipt, names_in(home.receipts)))
    return {f"{home.receipts}/{each[0]}": int(each[1]) for each in found}


def forget_unlogged(home: Home, state: State) -> None:
    """Before writing the log, clear away what was made for records that it never got.

    Receipts would silence the next alerts to have their ids, and journals would take runs' names.
    """
    expected = {home.name_on_disk(process.id) for _, _, process in state.live_slots()}
    for name in filter(_is_journal, set(names_in(home.live)) - expected):
        with suppress(OSError), open(path := f"{home.live}/{name}", "rb", opener=regular) as file:
            # A crash can come before even its first line.
            is_unused = not file.read(1) or journal.read(file.fileno()).keys() == {"prepared"}
            if is_unused and not journal.is_alive(path):
                os.unlink(path)
    for path, id in receipts(home).items():
        if id > state.alerts_raised:
            with suppress(OSError):
                os.unlink(path)


def names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _is_taken(home: Home, flow: str, run: str) -> bool:
    paths = [home.run_folder(run), home.journal(f"{run}.1")]
    if os.access(home.worktrees, os.F_OK):
        tree = home.worktree(flow, run)
        paths += [tree, *(f"{tree}.{stage}" for stage in WORKTREE_STAGES)]
    return any(map(os.path.lexists, paths))
