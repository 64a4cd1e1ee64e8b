"""End a step's processes, wherever they have got to, and nobody else's.

A process is the step's if it carries the step's mark, if its parent is the step's, or if the
keeper or one of the step's began its session. A group never spans sessions, so that takes in the
child's group. No one sign is enough: a mark can be dropped or hidden, and a parent can die.
"""

import os
import signal
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from fsmcron.base import platform
from fsmcron.keeper.spec import DETACHED_MARK, STEP_MARK, is_keeper_command

if TYPE_CHECKING:
    from psutil import Process

GRACE_SECONDS = 5.0
# A process stuck in the kernel survives even SIGKILL, and must not keep its flow for ever.
GIVE_UP_SECONDS = 15.0


def end_all(
    mark: str,
    ancestor: int | None,
    wait: Callable[[float], object] = time.sleep,
    *,
    session: int | None = None,
    older: Collection[int] = (),
) -> bool:
    """SIGTERM, then SIGKILL. True once nothing is left; no fault in looking is ever raised.

    `ancestor` is this process, or the child of a keeper that has died. `older` has the pids that
    were there before the step, which need no look.
    """
    family = _Family(mark, ancestor, session, older)
    began, pause = time.monotonic(), 0.005
    asked: set[Process] = set()
    while time.monotonic() - began < GIVE_UP_SECONDS:
        with suppress(Exception):  # such as having no descriptor to spare, which may pass
            if not (living := family.find()):
                return True
            for process in living:
                with suppress(Exception):  # psutil checks that the pid has not been reused
                    if time.monotonic() - began > GRACE_SECONDS:
                        process.kill()
                    elif process not in asked:
                        process.terminate()
                        process.send_signal(signal.SIGCONT)
                        asked.add(process)
        wait(pause)
        pause = min(pause * 2, 0.2)
    return False


def living_pids() -> frozenset[int]:
    """Empty if they cannot be listed."""
    with suppress(Exception):
        import psutil

        return frozenset(psutil.pids())
    return frozenset()


def living_marks() -> set[str | None]:
    """The marks of all the steps that have a process left."""
    import psutil

    marks = set()
    for pid in living_pids():
        with suppress(Exception):
            marks.add(platform.environment_of(psutil.Process(pid)).get(STEP_MARK))
    return marks


def has_keeper(mark: str, child: int | None) -> bool:
    """Whether the step's child, or a process with its mark, is in a living keeper's session.

    A lock cannot tell: a copy of the journal, or a new file in its place, is never locked.
    """
    import psutil

    for pid in living_pids():
        with suppress(Exception):
            if pid == child or platform.environment_of(psutil.Process(pid)).get(STEP_MARK) == mark:
                leader = _session_of(pid)
                if leader and is_keeper_command(psutil.Process(leader).cmdline()):
                    return True
    return False


def living_session(facts: Mapping[str, Any]) -> int | None:
    """From its journal, the session of a keeper that has died, if anything is left in it.

    Once a session is empty, its number can go to a stranger's. A member that was born while the
    keeper lived proves that it has never been empty.
    """
    with suppress(KeyError, TypeError, ValueError):
        session, first, last = facts["session"]
        if not platform.birth_of(session):
            members = (pid for pid in living_pids() if _session_of(pid) == session)
            if any(platform.was_born_between(pid, first, last) for pid in members):
                return int(session)
    return None


class _Family:
    """It remembers whom it has found, since ending a parent hides what its children were."""

    def __init__(
        self, mark: str, ancestor: int | None, session: int | None, older: Collection[int]
    ) -> None:
        self._mark, self._older = mark, older
        self._known: set[Process] = set()
        self._sessions = {session}
        self._ancestor = ancestor
        if ancestor and ancestor != os.getpid():
            self._sessions.add(_session_of(ancestor))
        self._sessions -= {None, _session_of(os.getpid())}

    def find(self) -> "list[Process]":
        """Its living members, but for this process."""
        import psutil

        found = []
        by_elder: dict[int | None, list[Process]] = {}  # under its parent, and its session's leader
        for pid in psutil.pids():
            if pid in self._older and pid != self._ancestor:
                continue
            with suppress(Exception):
                process = psutil.Process(pid)
                if process.status() == psutil.STATUS_ZOMBIE:
                    continue
                environment = platform.environment_of(process)
                is_known = pid == self._ancestor or process in self._known
                if is_known or environment.get(STEP_MARK) == self._mark:
                    found.append(process)
                elif DETACHED_MARK not in environment:
                    for elder in (process.ppid(), _session_of(pid)):
                        by_elder.setdefault(elder, []).append(process)
        for session in self._sessions:
            found += by_elder.pop(session, [])
        for process in found:
            found += by_elder.pop(process.pid, [])
        pids = {process.pid for process in found}
        self._sessions = (self._sessions | pids) & set(map(_session_of, pids))
        self._known = set(found)
        if self._ancestor != os.getpid():
            self._ancestor = None  # it is known by its birth from now on, and not by its pid
        return [process for process in self._known if process.pid != os.getpid()]


def _session_of(pid: int) -> int | None:
    """None also for a session that began outside this container, whose number reads as 0."""
    try:
        return (pid and os.getsid(pid)) or None
    except OSError:
        return None
