"""Is a daemon running on this home, and is it well? Light enough for `status` to import."""

import _socket
import fcntl

import msgspec

from fsmcron.base.home import Home
from fsmcron.core.events import Event

PING = b"ping\n"
# How the question from `doctor` starts. A child of the daemon answers it.
CHECKUP, CHECKUP_SECONDS = b"checkup", 600.0


class Pong(msgspec.Struct):
    """`trouble` is why the log cannot be written, if it cannot."""

    pid: int
    version: str
    trouble: str | None = None


def daemon_pid(home: Home) -> int | None:
    """The pid is believed only while its lock is held. It is 0 for a daemon just starting."""
    try:
        with open(home.daemon_lock, "rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(file.read().strip() or 0)
    except FileNotFoundError:
        pass
    return None


def exchange(home: Home, message: bytes, patience_seconds: float) -> bytes | None:
    """The daemon's reply, or None if nothing is listening. Raises OSError if it does not answer."""
    connection = _socket.socket(_socket.AF_UNIX)  # `socket` takes ten times as long to import
    try:
        connection.settimeout(patience_seconds)
        try:
            connection.connect(home.socket("control"))
        except (FileNotFoundError, ConnectionRefusedError, BlockingIOError):
            return None
        connection.sendall(message)
        reply = b"".join(iter(lambda: connection.recv(1 << 20), b""))
    finally:
        connection.close()
    if not reply.endswith(b"\n"):
        raise ConnectionResetError
    return reply


def ping(home: Home, patience_seconds: float = 3.0) -> Pong | None:
    """It is the daemon's loop that answers, so silence means that it is starting or stuck."""
    try:
        reply = exchange(home, PING, patience_seconds)
    except OSError:
        return None
    return msgspec.json.decode(reply, type=Pong) if reply else None


class Reply(msgspec.Struct, omit_defaults=True):
    """The events that a request led to, once they are in the log, or why it was refused.

    With `ask_again`, the daemon is leaving, and nothing was done.
    """

    events: list[Event] = []
    error: str | None = None
    ask_again: bool = False
