"""The daemon's end of the control socket: one JSON line in, one out. No client can stall it."""

import os
import selectors
import socket
import stat
import time
from contextlib import suppress

import msgspec

from fsmcron.base import limits
from fsmcron.base.children import ChildFailed, run_child
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home, is_at
from fsmcron.base.threads import NoThread, in_background

IDLE_SECONDS = 30.0
CLOSING_SECONDS = 0.5
MOST_CLIENTS = 200


class Client:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.since = time.monotonic()
        self.received = bytearray()
        self.unsent = b""


class ControlServer:
    def __init__(self, home: Home, selector: selectors.BaseSelector) -> None:
        self._home, self._selector = home, selector
        self._clients: dict[Client, None] = {}
        self._listen()

    def on_ready(self, key: selectors.SelectorKey) -> Client | None:
        """Deal with one ready socket. Returns a client whose request is now complete."""
        if key.fileobj is self._listener:
            self._accept()
        elif key.data in self._clients:
            client: Client = key.data
            if not client.unsent:
                return self._receive(client)
            self._flush(client)
        return None

    def reply(self, client: Client, answer: object) -> None:
        client.unsent = msgspec.json.encode(answer) + b"\n"
        self._clients[client] = None
        self._selector.register(client.connection, selectors.EVENT_WRITE, client)
        self._flush(client)

    def tidy(self) -> None:
        """Drop idle clients, and listen again if the socket has been deleted or replaced."""
        for client in [c for c in self._clients if time.monotonic() - c.since > IDLE_SECONDS]:
            self._drop(client)
        if not is_at(self._path, self._bound):
            self._stop_listening()
            self._listen()

    def close(self) -> list[Client]:
        """Returns the clients whose requests were on their way, so that they can be answered."""
        with suppress(OSError):
            if is_at(self._path, self._bound):  # or it is the next daemon's
                os.unlink(self._path)
        late, deadline = [], time.monotonic() + CLOSING_SECONDS
        while time.monotonic() < deadline and (
            ready := self._selector.select(CLOSING_SECONDS if self._clients else 0)
        ):
            late += [client for key, _ in ready if (client := self.on_ready(key))]
        self._stop_listening()
        return late

    def _listen(self) -> None:
        self._path = self._home.socket("control", create=True)
        with suppress(FileNotFoundError):
            if not stat.S_ISSOCK(os.lstat(self._path).st_mode):
                raise UserError(f"{self._path} is in the way; move it")
            os.unlink(self._path)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(self._path)
        os.chmod(self._path, 0o600)
        self._bound = os.stat(self._path)
        listener.listen(1024)
        listener.setblocking(False)
        self._selector.register(listener, selectors.EVENT_READ)
        self._listener: socket.socket = listener

    def _stop_listening(self) -> None:
        if self._listener.fileno() >= 0:
            self._selector.unregister(self._listener)
            self._listener.close()

    def _accept(self) -> None:
        if len(self._clients) >= MOST_CLIENTS:
            self._drop(next(iter(self._clients)))
        with suppress(OSError):
            client = Client(self._listener.accept()[0])
            client.connection.setblocking(False)
            self._clients[client] = None
            self._selector.register(client.connection, selectors.EVENT_READ, client)

    def _receive(self, client: Client) -> Client | None:
        try:
            data = client.connection.recv(1 << 20)
        except OSError:
            data = b""
        client.received += data
        if not data:
            self._drop(client)
        elif data.endswith(b"\n") or len(client.received) > limits.REQUEST_BYTES:
            self._selector.unregister(client.connection)
            del self._clients[client]
            client.since = time.monotonic()
            return client
        return None

    def _flush(self, client: Client) -> None:
        try:
            client.unsent = client.unsent[client.connection.send(client.unsent) :]
        except BlockingIOError:
            return
        except OSError:
            client.unsent = b""
        if not client.unsent:
            self._drop(client)

    def _drop(self, client: Client) -> None:
        self._selector.unregister(client.connection)
        client.connection.close()
        del self._clients[client]


def answer_by_child(
    connection: socket.socket, question: bytes, argv: list[str], seconds: float
) -> None:
    """Leave a client to a child, which reads the question and prints the reply."""

    def answer() -> None:
        with connection, suppress(ChildFailed):
            connection.setblocking(True)
            run_child(argv, seconds, question, stdout=connection.fileno())

    try:
        in_background(answer)
    except NoThread:
        connection.close()
