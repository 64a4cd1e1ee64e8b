"""The daemon's loop: gather inputs, decide, append and sync, act, and sleep until more come."""

import os
import selectors
import signal
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from fsmcron import __version__, limits
from fsmcron.clock import Clock
from fsmcron.core import inputs
from fsmcron.core.events import Event, HealthAsked, StepStarted
from fsmcron.core.inputs import Exit, Input
from fsmcron.core.values import Caller
from fsmcron.errors import UserError
from fsmcron.home import Home
from fsmcron.log.ledger import Ledger
from fsmcron.runtime import exits
from fsmcron.runtime.companion import Surroundings, companions
from fsmcron.runtime.control import Client, ControlServer, Reply
from fsmcron.runtime.files import Files
from fsmcron.runtime.keepers import Keepers
from fsmcron.runtime.logs import log_events
from fsmcron.runtime.presence import PING, Pong
from fsmcron.runtime.reload import Reloader

# Timers stop while the machine sleeps, so the wall clock is read again at least this often.
CHORES_SECONDS = 3.0
OBSERVE_SECONDS = 0.5
LOG_RETRY_SECONDS = 1.0
KILL_PATIENCE_SECONDS = 20.0
SNAPSHOT_RECORDS = 100

_decode_request = msgspec.json.Decoder(inputs.Request).decode


class Daemon:
    """The caller holds the daemon's lock and the writer's."""

    def __init__(self, home: Home, clock: Clock, logger: Any) -> None:
        self._home, self._clock, self._logger = home, clock, logger
        self._files = Files(home)
        if error := self._files.read_config().error:
            raise UserError(error)
        self._keepers = Keepers(home, self._files)
        self._keepers.warm_up()
        self._ledger = Ledger(home, clock)
        self._selector = selectors.DefaultSelector()
        self._wakeups, self._waker = os.pipe()
        os.set_blocking(self._waker, False)
        self._selector.register(self._wakeups, selectors.EVENT_READ)
        self._control = ControlServer(home, self._selector)
        self._reloader = Reloader(home, self._files, self._wake)
        self._companions = companions(Surroundings(home, self._files, self.post, logger))
        self._inbox: deque[Input] = deque()
        self._watched: set[str] = set()
        self._trouble: str | None = None
        self._is_serving = False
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
                self._turn(self._wait())
                self._do_chores()
        finally:
            self._close()

    def _wait(self) -> list[Client]:
        """Sleep until something happens. Returns the clients that have made requests."""
        now = time.monotonic()
        if self._trouble or self._leave_by:
            seconds = LOG_RETRY_SECONDS
        else:
            due_in = self._ledger.core.agenda.next_deadline() - self._clock.read().wall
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

    def _turn(self, clients: list[Client]) -> None:
        """Nothing is launched, and no request is acknowledged, until the log has it."""
        posted = [self._inbox.popleft() for _ in range(len(self._inbox))]
        asking = [client for client in clients if client.received != PING]
        was_serving = self._is_serving
        try:
            if self._trouble:
                self._ledger.reopen()
            replies = self._decide(posted, asking)
            events = self._ledger.commit()
        except OSError as error:
            self._is_serving = was_serving
            replies = [Reply(error=self._note_trouble(error, posted))] * len(asking)
        else:
            self._act(events, posted, has_started=self._is_serving and not was_serving)
        for client, reply in zip(asking, replies, strict=True):
            self._control.reply(client, reply)
        for client in clients:
            if client.received == PING:
                self._control.reply(client, Pong(os.getpid(), __version__, self._trouble))

    def _decide(self, posted: list[Input], asking: list[Client]) -> list[Reply]:
        ledger = self._ledger
        if not self._is_serving and not self._leave_by:
            self._take_over()
        else:
            ledger.begin(offline=bool(self._leave_by))
        # Exits come first: a run that ends just as its next slot comes does not overlap it.
        for input in posted:
            self._submit(input)
        if ledger.core.agenda.next_deadline() <= ledger.now and not self._leave_by:
            ledger.decide(inputs.Tick())
        if self._reloader.deadline <= time.monotonic():
            self._reload()
        return [self._answer(client) for client in asking]

    def _take_over(self) -> None:
        """Learn all that happened while no daemon ran, before anything can launch."""
        ledger, state = self._ledger, self._ledger.state
        since = state.at or None
        seen = [*self._reloader.read(state), *exits.finished_steps(self._home, state)]
        ledger.begin(offline=True)
        for input in seen:
            ledger.decide(input, offline=True)
        ledger.decide(inputs.Start(os.getpid(), __version__, _path(), since))
        self._is_serving = True

    def _submit(self, input: Input) -> list[Event]:
        try:
            return self._ledger.decide(input, offline=self._is_leaving(input))
        except UserError as error:
            self._logger.warning("input_refused", reason=str(error))
            return []

    def _is_leaving(self, input: Input) -> bool:
        """A daemon that is stopping records what ends, and starts nothing new."""
        if isinstance(input, inputs.Stop) and not input.by.agent and not self._leave_by:
            self._leave_by = time.monotonic() + KILL_PATIENCE_SECONDS * input.kill
        return bool(self._leave_by)

    def _reload(self) -> None:
        try:
            seen = self._reloader.read(self._ledger.state)
        except (UserError, OSError) as error:
            self._logger.error("reload_failed", reason=str(error))
            return
        for input in seen:
            self._submit(input)

    def _answer(self, client: Client) -> Reply:
        try:
            if len(client.received) > limits.REQUEST_BYTES:
                raise UserError(f"a request is limited to {limits.REQUEST_BYTES >> 20} MiB")
            request = _decode_request(client.received)
            # A file saved a moment ago must count, though its change has not settled yet.
            self._reloader.look_around()
            if self._reloader.is_stale:
                self._reload()
            return Reply(self._ledger.decide(request, offline=self._is_leaving(request)))
        except UserError as error:
            return Reply(error=str(error))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            return Reply(error=f"the daemon cannot read this request ({error}); restart it")

    def _note_trouble(self, error: OSError, posted: list[Input]) -> str:
        if not self._trouble:
            self._logger.error("log_unwritable", reason=str(error))
        self._trouble = f"the event log cannot be written, so nothing launches: {error}"
        self._inbox.extendleft(reversed(posted))
        self._reloader.mark_stale()
        return self._trouble

    def _act(self, events: Sequence[Event], posted: list[Input], *, has_started: bool) -> None:
        state = self._ledger.state
        for failure in self._keepers.act(state, events):
            self._watched.add(failure.step)
            self.post(failure)
        for event in events:
            if isinstance(event, (StepStarted, HealthAsked)):
                self._watch(event.step, event.flow if isinstance(event, StepStarted) else None)
        for input in posted:
            if isinstance(input, Exit):
                self._watched.discard(input.step)
                exits.file_away(self._home, input.step)
        log_events(self._logger, events)
        if has_started or (self._trouble and events):
            self._adopt()
        if self._trouble and (events or not self._inbox):
            self._trouble = None
            self._logger.info("log_writable")
        for companion in self._companions:
            if has_started:
                companion.start(state)
            elif events:
                companion.on_events(state, events)
        if has_started:
            self._logger.info(
                "daemon_ready", pid=os.getpid(), version=__version__, home=self._home.path
            )

    def _adopt(self) -> None:
        """Watch the steps that the log says are alive, and clear away the journals of the rest."""
        expected = dict(exits.expected_steps(self._ledger.state))
        self._keepers.repeat_orders(self._ledger.state)
        for step, flow in expected.items():
            self._watch(step, flow)
        for step in set(os.listdir(self._home.live)) - expected.keys():
            exits.file_away(self._home, step)

    def _watch(self, step: str, flow: str | None) -> None:
        def report_exit() -> None:
            self.post(exits.wait_for_exit(self._home, step, flow))

        if step not in self._watched:
            self._watched.add(step)
            threading.Thread(target=report_exit, daemon=True).start()
            self._next_chores = min(self._next_chores, time.monotonic() + OBSERVE_SECONDS)

    def _do_chores(self) -> None:
        if time.monotonic() < self._next_chores or self._trouble:
            return
        state, log = self._ledger.state, self._ledger.log
        pause = OBSERVE_SECONDS if self._watched else CHORES_SECONDS
        self._next_chores = time.monotonic() + pause
        for seen in exits.observations(self._home, state):
            self.post(seen)
        self._reloader.look_around()
        self._control.tidy()
        for companion in self._companions:
            companion.on_chores(state, self._ledger.now)
        if state.seq - log.saved_seq >= max(SNAPSHOT_RECORDS, len(state.flows) // 4):
            log.save_snapshot()

    def _may_leave(self) -> bool:
        if self._leave_by is None:
            return False
        stopping = (step for _, _, step in self._ledger.state.live_steps() if step.stopping)
        return time.monotonic() >= self._leave_by or not any(stopping)

    def _close(self) -> None:
        self._control.close()
        self._reloader.close()
        for companion in self._companions:
            companion.close()
        self._keepers.close()
        # Only after a clean stop is the state in memory known to be the log's.
        if self._leave_by and not self._trouble:
            self._ledger.log.save_snapshot()
        self._ledger.close()
        self._logger.info("daemon_stopped")

    def _wake(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._waker, b"\0")

    def _on_stop_signal(self, number: int, frame: object) -> None:
        self.post(inputs.Stop(Caller(signal.Signals(number).name)))


def _path() -> str:
    return os.environ.get("PATH", "").encode(errors="replace").decode()
