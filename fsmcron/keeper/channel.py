"""Pass a step to another process, over a Unix socket: its spec, and its locked journal.

A message is a 4-byte length that carries the journal's descriptor, then the marshalled spec. The
lock stays held while the descriptor is in transit, even if the sender dies.
"""

import _socket
import os
import sys

FD_BYTES = 4


def send(channel: _socket.socket, journal_fd: int, spec: bytes) -> None:
    message = len(spec).to_bytes(4) + spec
    rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, journal_fd.to_bytes(FD_BYTES, sys.byteorder))
    sent = channel.sendmsg([message], [rights])
    if sent < len(message):
        channel.sendall(message[sent:])


def receive(channel: _socket.socket) -> tuple[int, bytes] | None:
    """None once the sender has gone."""
    header, carried, _, _ = channel.recvmsg(4, _socket.CMSG_SPACE(FD_BYTES))
    if len(header) < 4 or not carried:
        return None
    journal_fd = int.from_bytes(carried[0][2][:FD_BYTES], sys.byteorder)
    os.set_inheritable(journal_fd, False)
    size, spec = int.from_bytes(header), b""
    while len(spec) < size:
        if not (more := channel.recv(size - len(spec))):
            return None
        spec += more
    return journal_fd, spec
