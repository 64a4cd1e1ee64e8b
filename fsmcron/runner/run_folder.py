"""What stays of a slot's folder once it is over. A poller's many empty slots leave nothing."""

import os
import shutil
from contextlib import suppress
from functools import cache
from queue import Full, Queue

from fsmcron.agents.run_files import ITEM_FILE
from fsmcron.base.threads import NoThread, in_background
from fsmcron.core.events import Ended
from fsmcron.keeper.spec import MASKED_GATE_OUTPUT
from fsmcron.runner import leftovers
from fsmcron.runner.own_task import OWN_TASK_FILE

# What a run is given, or what the log has too. They are worth keeping only to explain a failure.
INPUTS = ("payload", ITEM_FILE, "cursor", OWN_TASK_FILE)
MOST_HELD_OPEN = 32


def tidy_folder(folder: str, row: Ended) -> None:
    with suppress(OSError):
        if row.attempts and any(_is_worth_keeping(file, row) for file in list(os.scandir(folder))):
            os.replace(f"{folder}/{MASKED_GATE_OUTPUT}", f"{folder}/gate-output")
        elif not row.is_undelivered and leftovers.is_run_folder(folder):
            _remove(folder)


def _remove(folder: str) -> None:
    """It is gone on return. Freeing its space can wait on the disk, so that is left to a thread.

    The space is freed when the folder is last closed.
    """
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    shutil.rmtree(folder, ignore_errors=True)
    try:
        _closer().put_nowait(fd)
    except (NoThread, Full):
        os.close(fd)


@cache
def _closer() -> Queue[int]:
    def close_each() -> None:
        while True:
            with suppress(OSError):
                os.close(removed.get())

    removed = Queue[int](MOST_HELD_OPEN)
    in_background(close_each)
    return removed


def _is_worth_keeping(file: os.DirEntry[str], row: Ended) -> bool:
    has_succeeded = row.verdict.outcome == "succeeded"
    if leftovers.is_filed_journal(file.name) or (has_succeeded and file.name in INPUTS):
        return False
    return not file.is_file(follow_symlinks=False) or file.stat().st_size > 0
