"""The one way out of a sandbox: run the few commands that a policy lets out, for `client`.

It trusts nothing in a request but the command's words and directory. Who is asking is known from
the broker's own environment, which the sandbox cannot change.
"""

import os
import re
import select
import signal
import stat
import subprocess
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import IO, NamedTuple

import msgspec

from fsmcron.base.exit_status import shell_status
from fsmcron.sandbox.client import DOORBELL

REQUEST_BYTES = 4 * 2**20
POLL_SECONDS = 0.02


class Request(msgspec.Struct):
    argv: list[str]
    directory: str


class Launch(NamedTuple):
    argv: list[str]
    directory: str
    environment: Mapping[str, str]


class Broker:
    """`decide` turns a request into what is really started, or into None to decline it."""

    def __init__(self, folder: str, decide: Callable[[Request], Launch | None]) -> None:
        self._decide, self._children = decide, set[subprocess.Popen[bytes]]()
        os.mkfifo(f"{folder}/{DOORBELL}", 0o600)
        self._folder = os.open(folder, os.O_RDONLY)
        self._doorbell = os.open(DOORBELL, os.O_RDWR, dir_fd=self._folder)
        threading.Thread(target=self._listen, daemon=True).start()

    def close(self) -> None:
        for child in tuple(self._children):
            _end(child)

    def _listen(self) -> None:
        with open(self._doorbell, "rb") as doorbell:
            while line := doorbell.readline(100):
                if re.fullmatch(rb"\w+\n", line):
                    threading.Thread(target=self._serve, args=[line[:-1]], daemon=True).start()

    def _serve(self, id: bytes) -> None:
        with suppress(OSError, ValueError), self._open(id, "status", "wb") as status:
            with self._open(id, "request", "rb") as file:
                request = msgspec.json.decode(file.read(REQUEST_BYTES), type=Request)
            if launch := request.argv and self._decide(request):
                status.write(b"taken\n")
                status.write(b"%d\n" % self._run(id, launch, status))

    def _run(self, id: bytes, launch: Launch, status: IO[bytes]) -> int:
        with ExitStack() as stack:
            stdin, stdout, stderr = (
                stack.enter_context(self._open(id, name, mode))
                for name, mode in (("in", "rb"), ("out", "wb"), ("err", "wb"))
            )
            try:
                child = subprocess.Popen(
                    launch.argv,
                    cwd=launch.directory,
                    env=launch.environment,
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    start_new_session=True,  # with no terminal, ssh fails where it would have asked
                )
            except OSError as error:
                stderr.write(os.fsencode(f"{launch.argv[0]}: {error.strerror}\n"))
                return 127
        self._children.add(child)
        # A pipe that is open for writing counts as readable once its reader has gone.
        while child.poll() is None:
            if select.select([status], [], [], POLL_SECONDS)[0]:
                _end(child)
        self._children.discard(child)
        return shell_status(child.returncode)

    def _open(self, id: bytes, part: str, mode: str) -> IO[bytes]:
        """The sandbox chose what is there, and must not lead us to a file of the user's."""
        flags = os.O_NOFOLLOW | (os.O_RDONLY if mode == "rb" else os.O_WRONLY)
        fd = os.open(f"{id.decode()}.{part}", flags, dir_fd=self._folder)
        file = os.fdopen(fd, mode, 0)
        if part != "request" and not stat.S_ISFIFO(os.fstat(fd).st_mode):
            file.close()
            raise ValueError(part)
        return file


def _end(child: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        os.killpg(child.pid, signal.SIGKILL)
