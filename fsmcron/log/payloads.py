"""Payloads live in files, which must be on the disk before the log refers to them."""

import os
from contextlib import suppress

from fsmcron.base import limits
from fsmcron.base.disk import write_durably
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.core.values import Payload

# It marks a file as ours even if the log never hears of it, as when its request is refused.
PREFIX = "fsmcron-"


def store_payload(home: Home, kind: str, data: bytes) -> Payload:
    if len(data) > limits.PAYLOAD_BYTES:
        raise UserError(f"a payload is limited to {limits.PAYLOAD_BYTES >> 20} MiB")
    if not data:  # so a file that is empty has lost its content
        return Payload(kind, text="")
    return Payload(kind, file=store_file(home, data))


def store_file(home: Home, data: bytes) -> str:
    """Returns its name in payloads/."""
    name = PREFIX + os.urandom(8).hex()
    with suppress(FileExistsError):
        os.mkdir(home.payloads, 0o700)
    write_durably(f"{home.payloads}/{name}", data)
    return name
