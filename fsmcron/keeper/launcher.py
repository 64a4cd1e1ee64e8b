"""Find a keeper for each step that arrives on standard input, and end when that closes.

A keeper is a fork of this process. Forking costs more than a short child does, so one that has just
finished cleanly waits for another step: in a burst, a few keepers start them all. When it is quiet
again, all but one of them leave.
"""

import _socket
import gc
import marshal
import os
import resource
import select
import signal
import sys
from contextlib import suppress

from fsmcron.base import platform
from fsmcron.keeper import channel, journal, pane, step

SPARE_MILLISECONDS = 500
STEPS_A_KEEPER = 1000  # it never collects garbage, so it must not live for ever
FREE = b"."


class Launcher:
    def __init__(self, users_file_limit: int) -> None:
        self._users_file_limit = users_file_limit
        self._inherited = dict(os.environ)
        self._requests = _socket.socket(fileno=os.dup(0))
        # Children inherit standard input, and must never wait on it.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self._keepers: dict[int, _socket.socket] = {}
        self._spare: list[int] = []
        self._poll = select.poll()
        self._poll.register(self._requests, select.POLLIN)

    def serve(self) -> None:
        while True:
            surplus = self._spare[:-1]
            ready = [fd for fd, _ in self._poll.poll(SPARE_MILLISECONDS if surplus else None)]
            for fd in ready:
                if fd in self._keepers:
                    self._hear_from(fd)
            if not ready:
                for fd in surplus:
                    self._dismiss(fd)
            elif self._requests.fileno() in ready:
                if not (request := channel.receive(self._requests)):
                    return
                self._assign(*request)
                os.close(request[0])

    def _hear_from(self, fd: int) -> None:
        with suppress(OSError):
            if self._keepers[fd].recv(1) == FREE:
                self._spare.append(fd)
                return
        self._dismiss(fd)

    def _dismiss(self, fd: int) -> None:
        self._poll.unregister(fd)
        self._keepers.pop(fd).close()
        if fd in self._spare:
            self._spare.remove(fd)

    def _assign(self, journal_fd: int, spec: bytes) -> None:
        while self._spare:
            with suppress(OSError):  # it has died, which the next poll will show
                channel.send(self._keepers[self._spare.pop()], journal_fd, spec)
                return
        try:
            ours, theirs = _socket.socketpair()
            if os.fork() == 0:
                try:
                    self._leave_launcher(theirs.fileno(), journal_fd)
                    _keep_steps(theirs, (journal_fd, spec), self._inherited)
                finally:
                    os._exit(0)
        except OSError as error:
            step.write_result(journal_fd, step.cannot_start(marshal.loads(spec), error))
        else:
            theirs.close()
            self._keepers[ours.fileno()] = ours
            self._poll.register(ours, select.POLLIN)

    def _leave_launcher(self, *kept_fds: int) -> None:
        os.setsid()
        low, high = sorted(kept_fds)
        os.closerange(3, low)
        os.closerange(low + 1, high)
        os.closerange(high + 1, max(self._keepers, default=0) + 1)
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (self._users_file_limit, most_files))


def _keep_steps(
    launcher: _socket.socket, request: tuple[int, bytes] | None, inherited: dict[str, str]
) -> None:
    for steps_left in reversed(range(STEPS_A_KEEPER)):
        if not request:
            return
        journal_fd, spec = request[0], marshal.loads(request[1])
        environment = step.environment_for(spec, inherited)
        if "pane" in spec:
            pane.hand_over(spec, journal_fd, environment, inherited)
            return
        if not step.keep(spec, journal_fd, environment) or not steps_left:
            if "result" in journal.read(journal_fd):
                os.close(journal_fd)  # a thread that is stuck in the kernel would keep the lock
            return
        os.close(journal_fd)
        os.chdir("/")  # or the child's disk could not be unmounted
        launcher.send(FREE)
        request = channel.receive(launcher)


def main() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    platform.prepare_to_fork()
    gc.disable()  # a collection would copy every page that keepers share
    Launcher(int(sys.argv[1])).serve()
