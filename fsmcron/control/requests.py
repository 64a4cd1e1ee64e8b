"""Put a request to a home: to its daemon if one is running, and otherwise straight to its log."""

import time

import msgspec

from fsmcron.base import limits
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.control.protocol import Reply, exchange
from fsmcron.core.events import Event
from fsmcron.core.inputs import Request

PATIENCE_SECONDS = 30.0


def submit(home: Home, request: Request) -> list[Event]:
    """Returns the request's events once they are safely in the log. Raises UserError if refused."""
    home.create()
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        if (events := ask_daemon(home, request)) is not None:
            return events
        from fsmcron.control.offline import try_turn  # it loads the rules, which a daemon spares us

        if (events := try_turn(home, request)) is not None:
            return events
        time.sleep(0.01)  # a daemon is starting, or another command is writing
    raise UserError(f"another process has held {home.writer_lock} for {PATIENCE_SECONDS:.0f} s")


def ask_daemon(home: Home, request: Request) -> list[Event] | None:
    """As `submit`, but None if no daemon is listening."""
    message = msgspec.json.encode(request) + b"\n"
    if len(message) > limits.REQUEST_BYTES:
        raise UserError(f"a request is limited to {limits.REQUEST_BYTES >> 20} MiB")
    try:
        answer = exchange(home, message, PATIENCE_SECONDS)
    except OSError:
        raise UserError(
            "the daemon did not answer, so this may or may not have been done; see fsmcron status"
        ) from None
    if answer is None:
        return None
    reply = msgspec.json.decode(answer, type=Reply)
    if reply.ask_again:
        return None
    if reply.error:
        raise UserError(reply.error)
    return reply.events
