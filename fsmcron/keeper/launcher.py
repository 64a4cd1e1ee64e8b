"""Fork a keeper for each request on standard input, a Unix socket. It ends when that closes.

A request is a 4-byte length that carries the locked journal's descriptor, then a marshalled spec.
"""

import _socket
import gc
import marshal
import os
import resource
import signal
import sys

from fsmcron.keeper import pane, step
from fsmcron.keeper.spec import StepSpec

FD_BYTES = 4


def main() -> None:
    requests = _socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # jobs inherit it, and must never wait on it
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (int(sys.argv[1]), most_files))
    inherited = dict(os.environ)
    gc.disable()  # a collection would copy every page that keepers share
    while request := _receive(requests):
        journal_fd, data = request
        try:
            pid = os.fork()
        except OSError as error:
            step.write_result(journal_fd, step.cannot_start(marshal.loads(data), error))
            pid = -1
        if pid == 0:
            requests.close()
            _become_keeper(marshal.loads(data), journal_fd, inherited)
        os.close(journal_fd)


def _receive(requests: _socket.socket) -> tuple[int, bytes] | None:
    header, carried, _, _ = requests.recvmsg(4, _socket.CMSG_SPACE(FD_BYTES))
    if len(header) < 4 or not carried:
        return None
    size, data = int.from_bytes(header), b""
    while len(data) < size:
        if not (more := requests.recv(size - len(data))):
            return None
        data += more
    return int.from_bytes(carried[0][2][:FD_BYTES], sys.byteorder), data


def _become_keeper(spec: StepSpec, journal_fd: int, inherited: dict[str, str]) -> None:
    try:
        os.setsid()
        os.set_inheritable(journal_fd, False)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        run = pane.hand_over if "pane" in spec else step.keep
        run(spec, journal_fd, step.environment_for(spec, inherited))
    finally:
        os._exit(0)
