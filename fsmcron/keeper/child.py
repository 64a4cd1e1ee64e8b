"""Start one child, and watch it until it and all that it started are gone."""

import os
import select
import signal
import time

# The wrapper in `signal` goes through `enum`, which costs each live keeper 100 kB of copied pages.
from _signal import signal as set_handler  # type: ignore[import-not-found]
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from fsmcron.base import platform
from fsmcron.keeper import journal, strays
from fsmcron.keeper.output import Output
from fsmcron.keeper.screen import Screen
from fsmcron.keeper.spec import STEP_MARK, StepSpec

POLL_SECONDS = 0.25
# Long enough for a disk to spin up, or a share to be mounted.
SPAWN_SECONDS = 30
NEAR_TIMEOUT_SHARE, NEAR_TIMEOUT_SECONDS = 0.1, 300
TOLD_TO_STOP = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
# Python ignores the first two, a shell's `&` and tmux the others. A child expects the defaults.
RESET_SIGNALS = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGQUIT, signal.SIGTTOU, signal.SIGTTIN)
# A list of pids goes stale, as they are used again. After this long, a full scan is cheap anyway.
SHORT_STEP_SECONDS = 2.0
# The session is noted each time the step grows this much older, which is 60 lines in a day.
NOTE_SESSION_FACTOR = 1.25


class Child:
    def __init__(
        self, spec: StepSpec, journal_fd: int, out: Output, err: Output, screen: Screen | None
    ) -> None:
        self._spec, self._journal, self._screen = spec, journal_fd, screen
        self._out, self._err = out, err
        self._pipes: dict[int, Output] = {}
        self._status: int | None = None
        self._has_children = True
        self._told_to_stop: int | None = None
        self._facts: dict[str, Any] = {}
        self._facts_size = 0
        self._pid = 0
        self._began, self._first_birth = time.monotonic(), platform.birth_now()
        self._noted_age = 0.0
        self.is_clean = False  # whether this process could keep another child as if it were new

    def run(self, environment: dict[str, str]) -> dict[str, Any]:
        """How it ended. Raises OSError if it cannot be started."""
        self._read_facts()
        if self._facts.get("kill"):
            return {"stopped": "kill"}
        self._facts_size += journal.append_spawning(self._journal)
        self._listen_for_signals()
        is_subreaper = platform.adopt_orphans()
        older = () if is_subreaper else strays.living_pids()
        # Only a fatal signal ends a call that waits on a dead mount. The run is then lost.
        signal.alarm(min(int(self._spec.get("timeout") or SPAWN_SECONDS) + 1, SPAWN_SECONDS))
        try:
            self._spawn(environment)
        finally:
            signal.alarm(0)
        stopped = self._wait_for_end()
        self.is_clean = not (self._has_children or self._told_to_stop or self._screen)
        # With a subreaper, having no children proves that there are no strays.
        if self._has_children or not is_subreaper:
            self._sweep(environment[STEP_MARK], older)
        self._drain()
        self._close()
        code = os.waitstatus_to_exitcode(self._status or 0)
        if stopped is None and self._told_to_stop:
            return {"signal": self._told_to_stop}  # even if the child then exited 0
        if code < 0:
            return {"stopped": stopped, "signal": -code}
        return {"stopped": stopped, "code": code}

    def _listen_for_signals(self) -> None:
        """The handlers stay afterwards, so that no signal comes between a child and its result."""
        self._wakeups, self._waker = os.pipe()
        os.set_blocking(self._waker, False)
        signal.set_wakeup_fd(self._waker, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, *TOLD_TO_STOP):
            set_handler(number, _wake)

    def _sweep(self, mark: str, older: Collection[int]) -> None:
        """After a short step that has left its group empty, only newer processes get a look."""
        if self._has_group() or time.monotonic() - self._began > SHORT_STEP_SECONDS:
            older = ()
            self._note_session()
        if not strays.end_all(mark, os.getpid(), self._handle_next_input, older=older):
            self.is_clean = False
            if self._status is None:  # until it is reaped, its number is nobody else's
                with suppress(OSError):
                    os.killpg(self._pid, signal.SIGKILL)

    def _has_group(self) -> bool:
        try:
            os.killpg(self._pid, 0)
        except OSError as error:
            return not isinstance(error, ProcessLookupError)
        return True

    def _note_session(self) -> None:
        """For whoever must end the strays if this keeper dies."""
        self._noted_age = time.monotonic() - self._began
        with suppress(OSError):
            births = self._first_birth, platform.birth_now()
            self._facts_size += journal.append_session(self._journal, os.getpid(), *births)

    def _close(self) -> None:
        signal.set_wakeup_fd(-1)
        for fd in (self._wakeups, self._waker, *self._pipes):
            os.close(fd)

    def _spawn(self, environment: dict[str, str]) -> None:
        argv = self._spec["argv"]
        os.chdir(self._spec["cwd"])
        os.environ["PATH"] = environment.get("PATH", os.defpath)  # it is ours that is searched
        if self._screen:
            self._pid = self._screen.spawn(argv, environment, RESET_SIGNALS)
            self._pipes[self._screen.fd] = self._out
        else:
            writers = [self._pipe_to(self._out)]
            writers.append(writers[0] if self._err is self._out else self._pipe_to(self._err))
            actions = [(os.POSIX_SPAWN_DUP2, fd, target) for target, fd in enumerate(writers, 1)]
            # A group of its own, inside the keeper's session, which has no terminal. Some builds of
            # Python, such as conda-forge's, cannot spawn into a new session.
            self._pid = os.posix_spawnp(
                argv[0],
                argv,
                environment,
                file_actions=actions,
                setpgroup=0,
                setsigdef=RESET_SIGNALS,
            )
            for fd in set(writers):
                os.close(fd)
        with suppress(OSError):
            born = platform.birth_of(self._pid)
            self._facts_size += journal.append_child(self._journal, self._pid, born)

    def _pipe_to(self, output: Output) -> int:
        reader, writer = os.pipe()
        self._pipes[reader] = output
        return writer

    def _wait_for_end(self) -> str | None:
        """Why the keeper must stop the child, or None once it has ended by itself."""
        used, last, checked = 0.0, time.monotonic(), 0.0
        timeout = self._spec.get("timeout")
        while True:
            self._handle_next_input(POLL_SECONDS)
            if self._status is not None or self._told_to_stop:
                return None
            now = time.monotonic()  # which stands still while the machine sleeps
            if now - checked < POLL_SECONDS / 2:
                continue
            checked = now
            if now - self._began > max(self._noted_age * NOTE_SESSION_FACTOR, POLL_SECONDS / 2):
                self._note_session()
            self._read_facts()
            if self._screen:
                attached = self._screen.is_attached()
                if attached != self._facts.get("attached", False):
                    self._add_to_journal(attached=attached)
            if not self._facts.get("attached") and self._facts.get("activity") != "waiting":
                used += now - last
            last = now
            if self._facts.get("kill"):
                return "kill"
            if timeout and self._is_out_of_time(timeout, used):
                return "timeout"

    def _is_out_of_time(self, timeout: float, used: float) -> bool:
        left = timeout + self._facts.get("extend", 0) - used
        near = left < min(timeout * NEAR_TIMEOUT_SHARE, NEAR_TIMEOUT_SECONDS)
        if self._screen and near != self._facts.get("near_timeout", False):
            self._add_to_journal(near_timeout=near)
        return bool(left <= 0)

    def _handle_next_input(self, seconds: float) -> bool:
        """Wait for output or a signal, and deal with it. False if there was neither."""
        ready = select.select([self._wakeups, *self._pipes], [], [], seconds)[0]
        for fd in ready:
            data = os.read(fd, 64 if fd == self._wakeups else 65536)
            if fd == self._wakeups:
                self._told_to_stop = next(
                    (n for n in data if n in TOLD_TO_STOP), self._told_to_stop
                )
                self._reap()
            elif data:
                self._pipes[fd].write(self._screen.strip_end(data) if self._screen else data)
            else:
                del self._pipes[fd]
                os.close(fd)
        return bool(ready)

    def _reap(self) -> None:
        try:
            while (child := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
                if child[0] != self._pid:
                    continue
                if not os.WIFSTOPPED(child[1]):
                    self._status = child[1]
                elif self._screen:  # Ctrl-Z, with no shell behind it to type `fg` in
                    os.killpg(self._pid, signal.SIGCONT)
        except ChildProcessError:
            self._has_children = False

    def _drain(self) -> None:
        """Bounded, because a process that is not ours may have been handed the pipe."""
        self._reap()
        deadline = time.monotonic() + 2
        if self._screen:
            self._screen.mark_end()
            while not self._screen.has_ended and time.monotonic() < deadline:
                self._handle_next_input(0.05)
        while self._handle_next_input(0) and time.monotonic() < deadline:
            pass

    def _read_facts(self) -> None:
        if (size := os.fstat(self._journal).st_size) != self._facts_size:
            self._facts = {} if journal.is_new(self._journal) else journal.read(self._journal)
            self._facts_size = size

    def _add_to_journal(self, **facts: object) -> None:
        self._facts.update(facts)
        with suppress(OSError):
            journal.append(self._journal, **facts)


def _wake(number: int, frame: object) -> None:
    """The wakeup pipe carries the signal's number; there is nothing more to do."""
