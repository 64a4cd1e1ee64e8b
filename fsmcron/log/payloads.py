"""Payloads live in files, which must be on the disk before the log refers to them."""

import os

from fsmcron.base import limits
from fsmcron.base.disk import write_durably
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.core.values import Payload


def store_payload(home: Home, kind: str, data: bytes) -> Payload:
    if len(data) > limits.PAYLOAD_BYTES:
        raise UserError(f"a payload is limited to {limits.PAYLOAD_BYTES >> 20} MiB")
    name = os.urandom(8).hex()
    write_durably(f"{home.payloads}/{name}", data)
    return Payload(kind, file=name)
