"""The daemon's loop: gather inputs, decide, append and sync, act, and sleep until more come."""

import errno
import os
import selectors
import signal
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from fsmcron import __version__
from fsmcron.base import limits
from fsmcron.base.clock import Clock
from fsmcron.base.disk import check_disk
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import encodable
from fsmcron.control.home_files import HomeFiles
from fsmcron.control.protocol import CHECKUP, CHECKUP_SECONDS, PING, Pong, Reply
from fsmcron.core import inputs
from fsmcron.core.events import Defined, Event
from fsmcron.core.inputs import Input
from fsmcron.core.state import State
from fsmcron.core.values import Caller
from fsmcron.daemon.logger import log_events
from fsmcron.daemon.reload import Reloader
from fsmcron.daemon.server import Client, ControlServer, answer_by_child
from fsmcron.daemon.step_watch import StepWatch
from fsmcron.daemon.worker import Worker, WorkerContext, workers
from fsmcron.flow.spec import Flow
from fsmcron.log.ledger import Ledger
from fsmcron.log.turn import Mode, Turn, is_stop, take_turn
from fsmcron.runner import exits, file_limit
from fsmcron.runner.keepers import Keepers

# Timers stop while the machine sleeps, so the wall clock is read again at least this often.
CHORES_SECONDS = 4.5
OBSERVE_SECONDS = 0.5
LOG_RETRY_SECONDS = 1.0
KILL_PATIENCE_SECONDS = 20.0
SNAPSHOT_RECORDS = 100
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

_decode_request = msgspec.json.Decoder(inputs.Request).decode


class Daemon:
    """The caller holds the daemon's lock and the writer's. `doctor` answers that command."""

    def __init__(self, home: Home, clock: Clock, logger: Any, doctor: list[str]) -> None:
        self._doctor = doctor
        self._home, self._clock, self._logger = home, clock, logger
        file_limit.allow_many_files()
        self._files = HomeFiles(home)
        if error := self._files.read_config().error:
            raise UserError(error)
        self._keepers = Keepers(home, self._files.env)
        self._keepers.warm_up()
        self._ledger = Ledger(home, clock)
        self._selector = selectors.DefaultSelector()
        self._wakeups, self._waker = os.pipe()
        os.set_blocking(self._waker, False)
        self._selector.register(self._wakeups, selectors.EVENT_READ)
        self._control = ControlServer(home, self._selector)
        self._reloader = Reloader(home, self._files, self._wake)
        self._workers = workers(WorkerContext(home, self._files, self.post, logger))
        self._inbox: deque[Input] = deque()
        self._steps = StepWatch(home, self.post)
        self._trouble: OSError | None = None
        self._has_started = False
        self._leave_by: float | None = None
        self._next_chores = 0.0

    def post(self, input: Input) -> None:
        """Hand the loop an input, from any thread."""
        self._inbox.append(input)
        self._wake()

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_stop_signal)
        signal.signal(signal.SIGHUP, lambda *_: self._reloader.mark_stale())
        signal.set_wakeup_fd(self._waker, warn_on_full_buffer=False)
        try:
            self._turn([])
            while not self._may_leave():
                clients = self._wait()
                if clients or self._has_work():
                    self._turn(clients)
                self._do_chores()
            if not self._trouble:
                self._ledger.log.save_snapshot()
        finally:
            self._close()

    def _wait(self) -> list[Client]:
        """Sleep until something happens. Returns the clients that have made requests."""
        now = time.monotonic()
        if self._trouble or self._leave_by:
            seconds = LOG_RETRY_SECONDS
        else:
            due_in = self._ledger.next_deadline - self._clock.read().wall
            # The kernel may overshoot a wait by 0.1%, so a long one is taken in two parts.
            due_in = due_in * 0.99 if due_in > 0.1 else due_in
            seconds = min(due_in, self._reloader.deadline - now, self._next_chores - now)
        clients = []
        for key, _ in self._selector.select(max(seconds, 0)):
            if key.fileobj == self._wakeups:
                os.read(self._wakeups, 65536)
            elif client := self._control.on_ready(key):
                clients.append(client)
        return clients

    def _has_work(self) -> bool:
        is_reload_due = self._reloader.deadline <= time.monotonic()
        return bool(self._inbox or self._trouble) or is_reload_due or self._ledger.has_work()

    def _turn(self, clients: list[Client]) -> None:
        """Nothing is launched, and no request is acknowledged, until the log has it."""
        posted = [self._inbox.popleft() for _ in range(len(self._inbox))]
        asked = {c: _read_request(c) for c in clients if not c.received.startswith((PING, CHECKUP))}
        requests = {client: it for client, it in asked.items() if not isinstance(it, UserError)}
        try:
            turn = self._decide(posted, list(requests.values()))
        except OSError as error:
            self._note_trouble(error, posted)
            answers = {client: self._refuse(request) for client, request in requests.items()}
        else:
            self._act(turn, posted)
            answers = dict(zip(requests, turn.answers, strict=True))
        for client in asked:
            answer = answers.get(client, asked[client])
            reply = Reply(answer) if isinstance(answer, list) else Reply(error=str(answer))
            self._control.reply(client, reply)
        for client in clients:
            if client.received == PING:
                self._control.reply(client, Pong(os.getpid(), __version__, self._complaint()))
            elif client.received.startswith(CHECKUP):
                answer_by_child(
                    client.connection, bytes(client.received), self._doctor, CHECKUP_SECONDS
                )

    def _decide(self, posted: list[Input], requests: list[inputs.Request]) -> Turn:
        ledger, reloader = self._ledger, self._reloader
        check_disk(self._home)
        if self._trouble:
            ledger.reopen()
        if not self._has_started and not self._leave_by:
            path = encodable(os.environ.get("PATH", ""))
            start = inputs.Start(os.getpid(), __version__, path, Flow())
            news = [*exits.finished_steps(self._home, ledger.state), *posted]
            return take_turn(
                ledger,
                Mode.SERVING,
                start=start,
                news=news,
                read_files=reloader.read,
                requests=requests,
            )
        if requests:  # a file saved a moment ago must count, though its change has not settled yet
            reloader.look_around()
        is_due = reloader.deadline <= time.monotonic() or (requests and reloader.is_stale)
        mode = Mode.RECORDING if self._leave_by else Mode.SERVING
        read_files = self._reload if is_due else None
        return take_turn(ledger, mode, news=posted, read_files=read_files, requests=requests)

    def _reload(self, state: State) -> list[Input]:
        try:
            return self._reloader.read(state)
        except (UserError, OSError) as error:
            self._logger.error("reload_failed", reason=str(error))
            return []

    def _leave(self, stop: inputs.Stop) -> None:
        self._leave_by = self._leave_by or time.monotonic() + KILL_PATIENCE_SECONDS * stop.kill

    def _note_trouble(self, error: OSError, posted: list[Input]) -> None:
        if not self._trouble:
            self._logger.error("log_unwritable", reason=str(error))
        self._trouble = error
        self._inbox.extendleft(reversed(posted))
        self._reloader.mark_stale()
        for stop in filter(is_stop, posted):
            self._leave(stop)

    def _refuse(self, request: inputs.Request) -> list[Event] | UserError:
        """Stopping needs no log."""
        if is_stop(request) and not request.kill:
            self._leave(request)
            return []
        return UserError(self._complaint())

    def _complaint(self) -> str | None:
        cause = self._trouble and (self._trouble.strerror or self._trouble)
        return f"the event log cannot be written, so nothing launches: {cause}" if cause else None

    def _act(self, turn: Turn, posted: list[Input]) -> None:
        events, has_started = turn.events, turn.has_started
        self._has_started |= has_started
        if turn.stop:
            self._leave(turn.stop)
        for refusal in turn.refused:
            self._logger.warning("input_refused", reason=str(refusal))
        state, recovered = self._ledger.state, self._has_recovered(events)
        self._steps.watch_new(events, self._keepers.act(state, events))
        self._steps.forget(posted)
        # At start-up, a line for each of thousands of flows would say nothing.
        log_events(self._logger, (e for e in events if not (has_started and type(e) is Defined)))
        if has_started or recovered:
            self._keepers.repeat_orders(state)
            self._steps.adopt(state)
        if self._steps:
            self._next_chores = min(self._next_chores, time.monotonic() + OBSERVE_SECONDS)
        if recovered:
            self._trouble = None
            self._logger.info("log_writable")
        if has_started:
            self._tell_workers(lambda worker: worker.start(state))
            self._logger.info(
                "daemon_ready", pid=os.getpid(), version=__version__, home=self._home.path
            )
        elif events:
            self._tell_workers(lambda worker: worker.on_events(state, events))

    def _has_recovered(self, events: Sequence[Event]) -> bool:
        """The disk's room has just been checked. Any other fault is over once a write works."""
        return bool(self._trouble and (events or self._trouble.errno == errno.ENOSPC))

    def _tell_workers(self, tell: Callable[[Worker], None]) -> None:
        for worker in self._workers:
            try:
                tell(worker)
            except Exception:  # schedules must go on firing, whatever ails an alert or a watcher
                self._logger.error("worker_failed", exc_info=True)

    def _do_chores(self) -> None:
        if time.monotonic() < self._next_chores or self._trouble:
            return
        state, log = self._ledger.state, self._ledger.log
        pause = OBSERVE_SECONDS if self._steps else CHORES_SECONDS
        self._next_chores = time.monotonic() + pause
        for seen in exits.observations(self._home, state):
            self.post(seen)
        self._reloader.look_around()
        self._control.tidy()
        now = self._clock.read().wall
        self._tell_workers(lambda worker: worker.on_chores(state, now))
        if state.seq - log.saved_seq >= max(SNAPSHOT_RECORDS, len(state.flows) // 4):
            log.save_snapshot()

    def _may_leave(self) -> bool:
        if self._leave_by is None:
            return False
        stopping = (process.stopping for _, _, process in self._ledger.state.live_slots())
        return time.monotonic() >= self._leave_by or not any(stopping)

    def _close(self) -> None:
        self._control.close()
        self._reloader.close()
        self._tell_workers(lambda worker: worker.close())
        self._keepers.close()
        self._ledger.close()
        self._logger.info("daemon_stopped")

    def _wake(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._waker, b"\0")

    def _on_stop_signal(self, number: int, frame: object) -> None:
        self.post(inputs.Stop(Caller(signal.Signals(number).name)))


def _read_request(client: Client) -> inputs.Request | UserError:
    if len(client.received) > limits.REQUEST_BYTES:
        return UserError(f"a request is limited to {limits.REQUEST_BYTES >> 20} MiB")
    try:
        request: inputs.Request = _decode_request(client.received)
    except UNREADABLE as error:
        return UserError(f"the daemon cannot read this request ({error}); restart it")
    return request
