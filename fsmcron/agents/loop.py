"""The adapter's one thread: wait for output, requests and signals, and deal with each in turn."""

import os
import selectors
import signal
import time
from collections.abc import Callable
from math import inf

TICK_SECONDS = 0.25
TOLD_TO_STOP = (signal.SIGTERM, signal.SIGHUP)


class Loop:
    """`stop_signal` is set once the adapter has been told to stop."""

    def __init__(self) -> None:
        self.stop_signal: int | None = None
        self._turns = 0
        self._selector = selectors.DefaultSelector()
        wakeups, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        # Ctrl-C in the pane is meant for the agent, which gets it too.
        for number in (signal.SIGCHLD, signal.SIGINT, *TOLD_TO_STOP):
            signal.signal(number, self._on_signal)
        self._selector.register(wakeups, selectors.EVENT_READ, lambda: os.read(wakeups, 512))

    def read_lines(
        self, fd: int, on_line: Callable[[bytes], None], on_end: Callable[[], None] | None = None
    ) -> None:
        unfinished = bytearray()

        def read() -> None:
            try:
                data = os.read(fd, 65536)
            except ConnectionError:
                data = b""
            unfinished.extend(data)
            if not data:
                self.forget(fd)
            if not data or b"\n" in data:
                *lines, rest = bytes(unfinished).split(b"\n")
                unfinished[:] = rest
                for line in lines if data or not rest else [*lines, rest]:
                    on_line(line)
            if not data and on_end:
                on_end()

        self.watch(fd, read)

    def watch(self, fd: int, on_ready: Callable[[], None]) -> None:
        self._selector.register(fd, selectors.EVENT_READ, on_ready)

    def forget(self, fd: int) -> None:
        if fd in self._selector.get_map():
            self._selector.unregister(fd)

    def pump(self, seconds: float = TICK_SECONDS) -> bool:
        """False if nothing happened in that time."""
        ready = self._selector.select(seconds)
        turn = self._turns = self._turns + 1
        for key, _ in ready:
            if self._turns != turn:
                break  # a handler has pumped in its turn, and may have read what was ready
            if self._selector.get_map().get(key.fd) is key:
                key.data()
        return bool(ready)

    def wait_until(self, condition: Callable[[], object], seconds: float = inf) -> bool:
        deadline = time.monotonic() + seconds
        while not condition():
            if (left := deadline - time.monotonic()) <= 0:
                return False
            self.pump(min(left, TICK_SECONDS))
        return True

    def _on_signal(self, number: int, frame: object) -> None:
        if number in TOLD_TO_STOP:
            self.stop_signal = number
