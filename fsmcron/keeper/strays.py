"""End a step's processes, wherever they have got to, and nobody else's."""

import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from fsmcron.keeper.spec import DETACHED_MARK, STEP_MARK

if TYPE_CHECKING:
    from psutil import Process

GRACE_SECONDS = 5.0
# A process stuck in the kernel survives even SIGKILL, and must not keep its flow for ever.
GIVE_UP_SECONDS = 15.0


def birth_of(pid: int) -> str | None:
    """What tells this process from any other that has or will have its pid."""
    if sys.platform == "linux":
        # psutil's create_time moves with the wall clock here; ticks since boot do not.
        try:
            with open(f"/proc/{pid}/stat", "rb", 0) as stat:
                fields = stat.read().rpartition(b")")[2].split()
        except OSError:
            return None
        return f"{_BOOT}:{int(fields[19])}" if len(fields) > 19 and fields[0] != b"Z" else None
    import psutil

    try:
        return repr(psutil.Process(pid).create_time())
    except psutil.Error:
        return None


def end_all(mark: str, ancestor: int | None, wait: Callable[[float], object] = time.sleep) -> None:
    """SIGTERM, then SIGKILL, whatever carries the step's `mark` or descends from `ancestor`."""
    import psutil

    began, pause = time.monotonic(), 0.005
    known: set[Process] = set()
    asked: set[Process] = set()
    with suppress(psutil.Error):
        known = {psutil.Process(ancestor)} if ancestor else known
    while time.monotonic() - began < GIVE_UP_SECONDS:
        known = _family(mark, known)
        living = [process for process in known if process.pid != os.getpid()]
        if not living:
            return
        for process in living:
            with suppress(psutil.Error):  # psutil checks that the pid has not been reused
                if time.monotonic() - began > GRACE_SECONDS:
                    process.kill()
                elif process not in asked:
                    process.terminate()
                    process.send_signal(signal.SIGCONT)
                    asked.add(process)
        wait(pause)
        pause = min(pause * 2, 0.2)


def living_marks() -> set[str | None]:
    """The marks of all the steps that have a process left."""
    import psutil

    environments = (process.info["environ"] for process in psutil.process_iter(["environ"]))
    return {environment.get(STEP_MARK) for environment in environments if environment}


def _family(mark: str, known: "set[Process]") -> "set[Process]":
    import psutil

    children: dict[int, list[Process]] = {}
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                continue
            environment = {}
            with suppress(psutil.AccessDenied):
                environment = process.environ()
            if process in known or environment.get(STEP_MARK) == mark:
                found.append(process)
            elif DETACHED_MARK not in environment:
                children.setdefault(process.ppid(), []).append(process)
    for process in found:
        found += children.pop(process.pid, [])
    return set(found)


def _boot_id() -> str:
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()
    return ""


_BOOT = _boot_id()
