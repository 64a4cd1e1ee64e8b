"""`on: stream`: the lines of a long-running command, gathered into events."""

import os
import selectors
import socket
import subprocess
import time
from contextlib import suppress
from io import BufferedRandom
from zlib import crc32

from fsmcron.base.children import argv_of, module_command
from fsmcron.base.errors import UserError
from fsmcron.base.fields import Command
from fsmcron.base.home import private
from fsmcron.core.state import FlowState
from fsmcron.daemon.triggers.source import FULL_QUEUE, Source
from fsmcron.daemon.worker import WorkerContext
from fsmcron.flow.secrets import secrets_in
from fsmcron.flow.variables import own_variables
from fsmcron.keeper import strays
from fsmcron.keeper.output import excerpt
from fsmcron.keeper.spec import STEP_MARK
from fsmcron.runner.launch import NOT_INHERITED

LINE_BYTES = 64 * 1024
BATCH_BYTES = 256 * 1024
STDERR_BYTES = 4096
CUT = b" [cut]"
# Lines are gathered for this long, and longer as the queue grows, so that it seldom fills.
GATHER_SECONDS, LONGEST_GATHER_SECONDS = 0.1, 5.0


class Lines:
    """Turns chunks into whole lines, in bounded memory. Blank lines are no events."""

    def __init__(self) -> None:
        self._partial = b""

    def take(self, chunk: bytes) -> bytes:
        """An empty chunk is the end of the stream, which also ends a line."""
        *whole, rest = (self._partial + (chunk or b"\n")).split(b"\n")
        self._partial = rest[: LINE_BYTES + 1]
        return b"".join(
            (line.rstrip(b"\r") if len(line) <= LINE_BYTES else line[:LINE_BYTES] + CUT) + b"\n"
            for line in whole
            if line.strip()
        )


class StreamSource(Source):
    """Lines wait in a spool file until the log has them, so that a crash loses none that was read.

    While the flow's queue is full nothing is read, and the command waits as for any slow reader.
    """

    kind = "stream"
    remedy = (
        "; try the command in the flow's directory, and mend it so that it keeps running, "
        "or if it is meant to end, make it the gate of a schedule"
    )

    def __init__(self, context: WorkerContext, flow: FlowState, command: Command) -> None:
        super().__init__(context, flow)
        assert flow.spec is not None
        flow_context = flow.spec.context
        self._argv, self._spec = argv_of(command), flow.spec
        self._cwd = flow_context.directory or os.path.expanduser("~")
        self._env = dict(context.files.env.get(flow.id, {})) if flow_context.env else {}
        self._directory, self._cursor = flow.directory, flow.cursor
        self.identity = (self._argv, self._cwd, self._env, flow_context.env_file, self._directory)
        self._path = f"{self.folder}/{flow.id}.{crc32(repr(command).encode()):08x}"
        self._keeper_socket: socket.socket | None = None

    def see(self, flow: FlowState) -> None:
        super().see(flow)
        self._cursor = flow.cursor

    def stop(self, *, with_daemon: bool = False) -> None:
        super().stop(with_daemon=with_daemon)
        if self._keeper_socket:
            with suppress(OSError):  # the keeper has gone already
                self._keeper_socket.shutdown(socket.SHUT_WR)

    def work(self) -> None:
        own = own_variables(self._spec, self._env)
        with open(f"{self._path}.spool", "a+b", opener=private) as spool:
            self._flush(spool)
            self._keeper_socket, theirs = socket.socketpair()
            with theirs:
                keeper = self._start_keeper(own, theirs)
            with keeper, self._keeper_socket as keeper_socket:
                if self.stopping.is_set():
                    return
                stderr = self._relay(keeper, keeper_socket, spool)
            self._flush(spool)
        if not self.stopping.is_set():
            said = excerpt(stderr.decode(errors="replace"), secrets_in(own)).rpartition("\n")[2]
            status = f"its command exited with status {keeper.returncode}"
            raise UserError(f"{status}: {said}" if said else status)

    def _start_keeper(self, own: dict[str, str], stdin: socket.socket) -> subprocess.Popen[bytes]:
        home = self.context.home
        os.makedirs(state_folder := f"{home.state}/{self.flow_id}", 0o700, exist_ok=True)
        unwanted = {*NOT_INHERITED, STEP_MARK, "FSMCRON_RUN"}
        inherited = {name: value for name, value in os.environ.items() if name not in unwanted}
        variables = {
            "PWD": self._cwd,
            "FSMCRON_HOME": home.path,
            "FSMCRON_FLOW": self.flow_id,
            "FSMCRON_FLOW_DIR": self._directory,
            "FSMCRON_STATE_DIR": state_folder,
            "FSMCRON_CURSOR": self._cursor or "",
        }
        return subprocess.Popen(
            module_command(f"{__package__}.stream_keeper", f"{self._path}.lock", *self._argv),
            stdin=stdin.fileno(),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=self._cwd,
            env=inherited | own | variables,
            start_new_session=True,
        )

    def _relay(
        self, keeper: subprocess.Popen[bytes], keeper_socket: socket.socket, spool: BufferedRandom
    ) -> bytes:
        """Until the command's output closes. Returns the end of what it wrote to stderr."""
        assert keeper.stdout and keeper.stderr
        lines, stderr, since = Lines(), b"", 0.0
        with selectors.DefaultSelector() as selector:
            for pipe in (keeper.stdout, keeper.stderr, keeper_socket):
                selector.register(pipe, selectors.EVENT_READ)
            while selector.get_map():
                if not (waiting := spool.tell()):
                    since = 0.0
                elif self._is_time_to_send(since := since or time.monotonic()):
                    self._flush(spool)
                    continue
                elif waiting >= BATCH_BYTES and not self.stopping.wait(GATHER_SECONDS):
                    continue
                for key, _ in selector.select(GATHER_SECONDS if waiting else None):
                    if not (chunk := os.read(key.fd, LINE_BYTES)):
                        selector.unregister(key.fd)
                    if key.fileobj is keeper_socket:
                        if keeper.wait() < 0:  # it was killed, and could not end the command
                            strays.end_all(f"{self._path}.lock", None, session=keeper.pid)
                    elif key.fileobj is keeper.stderr:
                        stderr = (stderr + chunk)[-STDERR_BYTES:]
                    elif waiting < 2 * BATCH_BYTES:  # more comes only from a flood being stopped
                        spool.write(lines.take(chunk))
                        spool.flush()
        return stderr

    def _is_time_to_send(self, since: float) -> bool:
        gather = min(GATHER_SECONDS * (1 + self.backlog), LONGEST_GATHER_SECONDS)
        has_room = self.backlog < FULL_QUEUE and not self.stopping.is_set()
        return has_room and time.monotonic() - since >= gather

    def _flush(self, spool: BufferedRandom) -> None:
        spool.seek(0)
        if not (lines := spool.read()):
            return
        while self.backlog >= FULL_QUEUE and not self.stopping.wait(LONGEST_GATHER_SECONDS):
            pass
        if self.send(lines):
            spool.seek(0)
            spool.truncate()
