"""A live adapter's socket, in its run's folder. Hooks, `steer` and jobs reach it there.

A connection carries one request, a line of JSON, and then lines of JSON in reply.
"""

import json
import os
import socket
from collections.abc import Callable
from contextlib import chdir, suppress
from typing import TYPE_CHECKING

from fsmcron.agents.records import Record, record_in

if TYPE_CHECKING:
    from fsmcron.agents.loop import Loop

# Used from inside the folder, whose own path may be too long for a socket.
SOCKET_FILE = "agent.sock"
SEND_SECONDS = 5.0
STEER_SECONDS = 30.0


class Peer:
    """Whoever made a request, and waits for its reply."""

    def __init__(self, loop: "Loop", connection: socket.socket) -> None:
        self._loop, self._connection = loop, connection
        self.is_open = True

    def send(self, reply: object) -> None:
        with suppress(OSError):
            self._connection.sendall(json.dumps(reply).encode() + b"\n")

    def close(self, reply: object = None) -> None:
        if self.is_open:
            if reply is not None:
                self.send(reply)
            self.is_open = False
            self._loop.forget(self._connection.fileno())
            self._connection.close()


class Channel:
    def __init__(
        self, loop: "Loop", folder: str, on_request: Callable[[Record, Peer], None]
    ) -> None:
        self._loop, self._on_request, self._path = loop, on_request, f"{folder}/{SOCKET_FILE}"
        self._listener = socket.socket(socket.AF_UNIX)
        with suppress(FileNotFoundError):
            os.unlink(self._path)
        with chdir(folder):
            self._listener.bind(SOCKET_FILE)
        os.chmod(self._path, 0o600)
        self._listener.listen()
        loop.watch(self._listener.fileno(), self._accept)

    def __enter__(self) -> "Channel":
        return self

    def __exit__(self, *error: object) -> None:
        self._loop.forget(self._listener.fileno())
        self._listener.close()
        with suppress(OSError):
            os.unlink(self._path)

    def _accept(self) -> None:
        connection = self._listener.accept()[0]
        connection.settimeout(SEND_SECONDS)
        peer = Peer(self._loop, connection)

        def on_line(line: bytes) -> None:
            self._on_request(record_in(line) or {}, peer)

        self._loop.read_lines(connection.fileno(), on_line, peer.close)


def ask(folder: str, request: Record) -> socket.socket:
    """Put a request to the adapter of the run in `folder`. Raises OSError if there is none."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        with chdir(folder):
            connection.connect(SOCKET_FILE)
        connection.sendall(json.dumps(request).encode() + b"\n")
    except OSError:
        connection.close()
        raise
    return connection


def steer(folder: str, text: str, *, is_reply: bool = False) -> str | None:
    """Have a message typed into the run's conversation. Returns why it was not, if it was not."""
    try:
        with ask(folder, {"steer": text, "is_reply": is_reply}) as connection:
            connection.settimeout(STEER_SECONDS)
            reply = record_in(connection.makefile("rb").readline())
    except TimeoutError:
        return f"it gave no receipt within {STEER_SECONDS:g} s"
    except OSError:
        reply = None
    return "it is starting or ending" if reply is None else reply.get("error")
