"""What every event source is: a thread that hands its flow events, at least once each."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from fsmcron.base import limits, threads
from fsmcron.base.text import encodable
from fsmcron.core.decision import backoff_seconds
from fsmcron.core.events import FollowUpHeld, Opened, Queued
from fsmcron.core.inputs import Input, Queue
from fsmcron.core.state import FlowState
from fsmcron.core.values import Payload
from fsmcron.daemon.worker import WorkerContext
from fsmcron.log.payloads import store_payload

# Sources wait at this length of queue, so that it never overflows on their account.
FULL_QUEUE = limits.QUEUED_EVENTS * 9 // 10
LONGEST_BACKOFF_SECONDS = 300.0
STEADY_SECONDS = 60.0
FAILURES_TO_TELL = 3


class Source(threading.Thread):
    """`see`, `confirm`, `trouble` and `stop` are called from the loop, and return at once."""

    kind: str
    remedy = ""  # added to the cause when it keeps failing
    identity: object  # while this stays the same, an edit to the flow does not restart it

    def __init__(self, context: WorkerContext, flow: FlowState) -> None:
        super().__init__(daemon=True)
        self.context, self.flow_id = context, flow.id
        self.folder = f"{context.home.path}/triggers"
        self.backlog = 0
        self.stopping = threading.Event()
        self._has_daemon = True
        self._answered = threading.Event()
        self._unconfirmed: Payload | None = None
        self._failure: str | None = None
        self._working_since: float | None = None
        self._predecessors: Sequence[Source] = ()

    def begin(self, after: Sequence["Source"]) -> None:
        """Start once the sources that this one replaces have ended."""
        self._predecessors = after
        self.ensure_started()

    def ensure_started(self) -> None:
        """Start it, unless that has been done. It fails while there is no room for a thread."""
        if self.ident is None:
            self._failure = None
            try:
                threads.start(self)
            except threads.NoThread as error:
                self._failure = f"its {self.kind} trigger cannot start: {error.strerror}"

    def join(self, timeout: float | None = None) -> None:
        if self.ident is not None:
            super().join(timeout)

    def make_folder(self) -> None:
        """Never the home itself, which may have been moved away."""
        with suppress(FileExistsError):
            os.mkdir(self.folder, 0o700)

    def see(self, flow: FlowState) -> None:
        self.backlog = len(flow.queue)

    def confirm(self, answer: Queued | Opened | FollowUpHeld) -> None:
        if answer.payload and answer.payload == self._unconfirmed:
            self._unconfirmed = None
            self._answered.set()

    def stop(self, *, with_daemon: bool = False) -> None:
        self._has_daemon = not with_daemon
        self.stopping.set()
        self._answered.set()

    def work(self) -> None:
        """Produce events until `stopping`. If it raises, it is called again after a backoff."""
        raise NotImplementedError

    def run(self) -> None:
        for source in self._predecessors:
            source.join()
        self._predecessors, tries = (), 0
        while not self.stopping.is_set():
            began = self._working_since = time.monotonic()
            try:
                self.make_folder()
                self.work()
            except Exception as error:
                tries = 0 if time.monotonic() - began > STEADY_SECONDS else tries
                wait = backoff_seconds(tries, first=1, longest=LONGEST_BACKOFF_SECONDS)
                facts = {"flow": self.flow_id, "reason": encodable(str(error)), "again_in": wait}
                self.context.logger.warning("trigger_trouble", **facts)
                tries += 1
                failure = f"its {self.kind} trigger keeps failing: {error}{self.remedy}"
                self._failure = failure if tries >= FAILURES_TO_TELL else None
                self._working_since = None
                self.stopping.wait(wait)

    def trouble(self) -> str | None:
        """Why events may be going unheard. It is over once the source has been steady again."""
        began = self._working_since
        return None if began and time.monotonic() - began > STEADY_SECONDS else self._failure

    def send(self, data: bytes, input_for: Callable[[str, Payload], Input] = Queue) -> bool:
        """Queue an event. False if the daemon stopped before the log had it."""
        self._answered.clear()
        if not self._has_daemon:
            return False
        self._unconfirmed = payload = store_payload(self.context.home, self.kind, data)
        self.context.post(input_for(self.flow_id, payload))
        if not self.stopping.is_set():
            self._answered.wait()
        return self._unconfirmed is None or self._has_daemon
