"""The keeper's side of a tmux pane: its child's terminal, and a copy of what it shows."""

import os
import signal
import time
from collections.abc import Iterable
from contextlib import suppress

from fsmcron.keeper.spec import Pane

ASK_EVERY_SECONDS = 0.5
TMUX_SECONDS = 5
# Sets a colour and resets it: nothing to see, and nothing that a child would send.
END_MARK = b"\x1b[38;5;123;0;0;0m"


class Screen:
    def __init__(self, pane: Pane, fifo: str) -> None:
        self._pane = pane
        # Open for writing too, so that it never reads as ended before tmux has opened it.
        self.fd = os.open(fifo, os.O_RDWR)
        self.has_ended = False
        self._attached, self._asked = False, 0.0
        self._environment = dict(os.environ)

    def spawn(self, argv: list[str], environment: dict[str, str], reset: Iterable[int]) -> int:
        """In the foreground, so that Ctrl-C and resizes reach the child and not the keeper."""
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        pid = os.posix_spawnp(argv[0], argv, environment, setpgroup=0, setsigdef=reset)
        with suppress(OSError):
            os.tcsetpgrp(0, pid)
            os.killpg(pid, signal.SIGCONT)  # it may have touched the terminal a moment too soon
        return pid

    def is_attached(self) -> bool:
        if time.monotonic() - self._asked > ASK_EVERY_SECONDS:
            clients = self._tmux("list-clients", "-t", f"={self._pane['session']}")
            self._attached, self._asked = bool(clients.strip()), time.monotonic()
        return self._attached

    def mark_end(self) -> None:
        """tmux copies the screen in its own time. Once this mark comes back, all before it has."""
        try:
            os.write(1, END_MARK)
        except OSError:
            self.has_ended = True

    def strip_end(self, data: bytes) -> bytes:
        self.has_ended |= END_MARK in data
        return data.replace(END_MARK, b"")

    def close(self) -> None:
        """A window that a person opened beside the child would keep the session alive."""
        self._tmux("kill-session", "-t", f"={self._pane['session']}")

    def _tmux(self, *arguments: str) -> bytes:
        import subprocess

        command = [self._pane["program"], "-S", self._pane["socket"], *arguments]
        try:
            return subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=TMUX_SECONDS,
                env=self._environment,
            ).stdout
        except (OSError, subprocess.TimeoutExpired):
            return b""
