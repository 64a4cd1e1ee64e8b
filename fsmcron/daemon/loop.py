"""The daemon's loop: gather inputs, decide, append and sync, act, and sleep until more come."""

import errno
import gc
import os
import selectors
import signal
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from math import inf
from typing import Any

import msgspec

from fsmcron import __version__
from fsmcron.base import limits
from fsmcron.base.clock import Clock
from fsmcron.base.disk import check_disk
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import encodable
from fsmcron.base.threads import NoThread
from fsmcron.control.home_files import HomeFiles
from fsmcron.control.protocol import CHECKUP, CHECKUP_SECONDS, PING, Pong, Reply
from fsmcron.core import inputs
from fsmcron.core.events import Defined, Event, Planned, Rebased
from fsmcron.core.inputs import Input
from fsmcron.core.values import Caller
from fsmcron.daemon.all_workers import all_workers
from fsmcron.daemon.compressor import Compressor
from fsmcron.daemon.event_lines import log_events
from fsmcron.daemon.locks import Locks
from fsmcron.daemon.reload import Reloader
from fsmcron.daemon.server import Client, ControlServer, answer_by_child
from fsmcron.daemon.step_watch import StepWatch
from fsmcron.daemon.worker import Worker, WorkerContext
from fsmcron.flow.spec import Flow
from fsmcron.log.ledger import Ledger, Undecidable
from fsmcron.log.turn import Mode, Turn, is_stop, take_turn
from fsmcron.runner import exits, file_limit, leftovers
from fsmcron.runner.keepers import Keepers

# Timers stop while the machine sleeps, so the wall clock is read again at least this often. It is
# most of what an idle daemon costs, and a folder that vanishes must be noticed within 10 s.
CHORES_SECONDS = 6.0
OBSERVE_SECONDS = 0.5
LOG_RETRY_SECONDS = 1.0
KILL_PATIENCE_SECONDS = 20.0
SNAPSHOT_RECORDS = 100
# A request waits for the files to be read, but not for longer than its client will.
LONGEST_HOLD_SECONDS = 20.0
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

Asked = dict[Client, inputs.Request | UserError]
Answer = list[Event] | UserError

_decode_request = msgspec.json.Decoder(inputs.Request).decode


class Daemon:
    """`doctor` is the program that answers that command."""

    def __init__(
        self, home: Home, locks: Locks, clock: Clock, logger: Any, doctor: list[str]
    ) -> None:
        self._locks, self._doctor = locks, doctor
        self._home, self._clock, self._logger = home, clock, logger
        file_limit.allow_many_files()
        self._files = HomeFiles(home)
        if error := self._files.read_config().error:
            raise UserError(error)
        self._steps = StepWatch(home, self.post)
        self._keepers = Keepers(home, self._files.env, self._steps.journals)
        with suppress(OSError):  # at the limit on processes; each launch tries again
            self._keepers.warm_up()
        self._ledger = Ledger(home, clock)
        leftovers.forget_unlogged(home, self._ledger.state)
        self._selector = selectors.DefaultSelector()
        self._wakeups, self._waker = os.pipe()
        os.set_blocking(self._waker, False)
        self._selector.register(self._wakeups, selectors.EVENT_READ)
        self._control = ControlServer(home, self._selector)
        self._reloader = Reloader(home, self._files, self._wake, logger)
        self._workers = all_workers(WorkerContext(home, self._files, self.post, logger))
        self._compressor = Compressor(logger)
        self._inbox: deque[Input] = deque()
        self._clients: list[Client] = []  # those that have asked, and have no answer yet
        self._log_error: OSError | None = None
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
            self._reloader.read_now(self._ledger.state)
            self._turn([])
            gc.freeze()
            gc.enable()
            while not self._may_leave():
                self._wait()
                self._check_home()
                clients = self._ready_clients()
                if clients or self._has_work():
                    self._turn(clients)
                self._do_chores()
            self._compressor.close()  # first, so that the snapshot has the last of its stamps
            if not self._log_error:
                self._ledger.log.save_snapshot()
        finally:
            self._close()

    def _wait(self) -> None:
        """Sleep until something happens."""
        now = time.monotonic()
        if self._log_error or self._leave_by:
            seconds = LOG_RETRY_SECONDS
        else:
            due_in = self._ledger.next_deadline - self._clock.read().wall
            # The kernel may overshoot a wait by 0.1%, so a long one is taken in two parts.
            due_in = due_in * 0.99 if due_in > 0.1 else due_in
            seconds = min(due_in, self._reloader.deadline - now, self._next_chores - now)
        for key, _ in self._selector.select(max(seconds, 0)):
            if key.fileobj == self._wakeups:
                os.read(self._wakeups, 65536)
            elif client := self._control.on_ready(key):
                self._clients.append(client)

    def _check_home(self) -> None:
        """Raises Displaced. Another daemon may be running by now, so this one must do no more."""
        with suppress(OSError):  # a failing disk is for the next write to report
            self._locks.check()
            self._ledger.check()

    def _ready_clients(self) -> list[Client]:
        """A request waits until any file that was saved before it has been read."""
        times = (client.since for client in self._clients if _is_request(client))
        self._reloader.attend(self._ledger.state, max(times, default=-inf))
        upto = max(self._reloader.current_at, time.monotonic() - LONGEST_HOLD_SECONDS)
        ready = [each for each in self._clients if each.since <= upto or not _is_request(each)]
        self._clients = [each for each in self._clients if each not in ready]
        return ready

    def _has_work(self) -> bool:
        has_news = self._inbox or self._log_error or self._reloader.reading
        return bool(has_news) or self._ledger.has_work()

    def _turn(self, clients: list[Client]) -> None:
        """Nothing is launched, and no request is acknowledged, until the log has it."""
        posted = [self._inbox.popleft() for _ in range(len(self._inbox))]
        asked = {client: _read_request(client) for client in filter(_is_request, clients)}
        try:
            turn, answers = self._decide_for(asked, posted)
        except OSError as error:
            self._note_log_error(error, posted)
            answers = {client: self._refuse(it) for client, it in _requests_in(asked).items()}
        else:
            self._reloader.reading = None
            if turn.events:
                self._check_home()  # a sync takes long enough for a move to fall within it
            self._act(turn, posted)
        for client in asked:
            answer = answers.get(client, asked[client])
            reply = Reply(answer) if isinstance(answer, list) else Reply(error=str(answer))
            self._control.reply(client, reply)
        for client in clients:
            if client.received == PING:
                self._control.reply(
                    client, Pong(os.getpid(), __version__, self._log_error_message())
                )
            elif client.received.startswith(CHECKUP):
                answer_by_child(
                    client.connection, bytes(client.received), self._doctor, CHECKUP_SECONDS
                )

    def _decide_for(self, asked: Asked, posted: list[Input]) -> tuple[Turn, dict[Client, Answer]]:
        """A definition or a request that the rules fail on is refused, and the turn taken again."""
        while True:
            requests = _requests_in(asked)
            try:
                turn = self._decide(posted, list(requests.values()))
                return turn, dict(zip(requests, turn.answers, strict=True))
            except Undecidable as failure:
                input, reading = failure.input, self._reloader.reading
                if senders := [client for client in requests if requests[client] is input]:
                    asked[senders[0]] = UserError(str(failure))
                elif reading and isinstance(input, inputs.Define) and input.spec:
                    reading.survey.refuse(input.flow, str(failure))
                else:
                    raise
                self._logger.error("input_failed", exc_info=True)
                self._ledger.reopen()

    def _decide(self, posted: list[Input], requests: list[inputs.Request]) -> Turn:
        ledger, reading, start = self._ledger, self._reloader.reading, None
        check_disk(self._home)
        if self._log_error:
            ledger.reopen()
        if not self._has_started and not self._leave_by:
            path = encodable(os.environ.get("PATH", ""))
            start = inputs.Start(os.getpid(), __version__, path, Flow())
            posted[:0] = exits.finished_steps(self._home, ledger.state)
        return take_turn(
            ledger,
            Mode.RECORDING if self._leave_by else Mode.SERVING,
            start=start,
            news=posted,
            read_files=partial(self._reloader.inputs, reading) if reading else None,
            requests=requests,
            prepare=self._keepers.prepare,
        )

    def _leave(self, stop: inputs.Stop) -> None:
        if self._leave_by is None:
            self._leave_by = time.monotonic() + (KILL_PATIENCE_SECONDS if stop.kill else 0)

    def _note_log_error(self, error: OSError, posted: list[Input]) -> None:
        if not self._log_error:
            self._logger.error("log_unwritable", reason=str(error))
        self._log_error = error
        self._inbox.extendleft(reversed(posted))
        for stop in filter(is_stop, posted):
            self._leave(stop)

    def _refuse(self, request: inputs.Request) -> Answer:
        """Stopping needs no log."""
        if is_stop(request) and not request.kill:
            self._leave(request)
            return []
        return UserError(self._log_error_message())

    def _log_error_message(self) -> str | None:
        cause = self._log_error and (self._log_error.strerror or self._log_error)
        return f"the event log cannot be written, so nothing launches: {cause}" if cause else None

    def _act(self, turn: Turn, posted: list[Input]) -> None:
        events, has_started = turn.events, turn.has_started
        self._has_started |= has_started
        if turn.stop:
            self._leave(turn.stop)
        for refusal in turn.refused:
            self._logger.warning("input_refused", reason=str(refusal))
        state, recovered = self._ledger.state, self._has_recovered(events)
        self._steps.forget(posted)
        if has_started:  # a line for each of thousands of flows would say nothing
            events = [event for event in events if type(event) not in (Defined, Planned, Rebased)]
        self._steps.watch_new(events, self._keepers.act(state, events))
        log_events(self._logger, events)
        if has_started or recovered:
            self._keepers.repeat_orders(state)
            self._steps.adopt(state)
        if self._steps:
            self._next_chores = min(self._next_chores, time.monotonic() + OBSERVE_SECONDS)
        if recovered:
            self._log_error = None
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
        return bool(self._log_error and (events or self._log_error.errno == errno.ENOSPC))

    def _tell_workers(self, tell: Callable[[Worker], None]) -> None:
        for worker in self._workers:
            try:
                tell(worker)
            except NoThread:
                pass  # what it could not begin, it tries again at the next chores
            except Exception:  # schedules must go on firing, whatever ails an alert or a watcher
                self._logger.error("worker_failed", exc_info=True)

    def _do_chores(self) -> None:
        if time.monotonic() < self._next_chores or self._log_error:
            return
        state, log = self._ledger.state, self._ledger.log
        pause = OBSERVE_SECONDS if self._steps else CHORES_SECONDS
        self._next_chores = time.monotonic() + pause
        self._steps.poll()
        self._reloader.look_around()
        try:
            self._control.tidy()
            if not os.path.lexists(self._home.live):
                os.mkdir(self._home.live, 0o700)
            for seen in exits.observations(self._home, state):
                self.post(seen)
            self._compressor.poll(log)
        except (OSError, UserError) as error:
            self._logger.warning("chore_failed", reason=encodable(str(error)))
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
        self._selector.unregister(self._wakeups)
        for client in filter(_is_request, [*self._clients, *self._control.close()]):
            self._control.reply(client, Reply(error="the daemon is stopping", ask_again=True))
        self._compressor.close()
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


def _is_request(client: Client) -> bool:
    return not client.received.startswith((PING, CHECKUP))


def _requests_in(asked: Asked) -> dict[Client, inputs.Request]:
    return {client: it for client, it in asked.items() if not isinstance(it, UserError)}


def _read_request(client: Client) -> inputs.Request | UserError:
    if len(client.received) > limits.REQUEST_BYTES:
        return UserError(f"a request is limited to {limits.REQUEST_BYTES >> 20} MiB")
    try:
        request: inputs.Request = _decode_request(client.received)
    except UNREADABLE as error:
        return UserError(f"the daemon cannot read this request ({error}); restart it")
    return request
