"""Carry out the core's orders about processes: start keepers, and pass word to them."""

import marshal
import os
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import copy
from functools import partial

from msgspec.structs import replace

from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import encodable
from fsmcron.base.threads import in_background
from fsmcron.core.events import Ended, Event, Extended, HealthAsked, KillOrdered, StepStarted
from fsmcron.core.inputs import Exit
from fsmcron.core.state import State
from fsmcron.flow.variables import ENV_FILE_SECONDS
from fsmcron.keeper import channel, journal
from fsmcron.keeper.pane import keeper_command
from fsmcron.keeper.spec import DETACHED_MARK, STEP_MARK, StepSpec
from fsmcron.keeper.step import write_result
from fsmcron.runner import leftovers
from fsmcron.runner.file_limit import USERS_FILE_LIMIT
from fsmcron.runner.launch import health_spec, step_spec
from fsmcron.runner.login import login_variables
from fsmcron.runner.run_folder import tidy_folder

SEND_SECONDS = 5.0


class Keepers:
    """`env` holds the values of each flow's `env`, which the log and so the state leave out.

    A daemon gives the `journals` that it has open, and never waits here for a user's path.
    """

    def __init__(
        self,
        home: Home,
        env: Mapping[str, Mapping[str, str]],
        journals: Mapping[str, int] | None = None,
    ) -> None:
        self._home, self._env, self._journals = home, env, journals
        self._launcher: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._sending = threading.Lock()
        self._starting: list[threading.Thread] = []
        self._prepared: set[str] = set()

    def prepare(self, events: Iterable[Event]) -> None:
        """Give each step its journal before the log has it, so that a crash leaves no doubt."""
        while self._prepared:  # by a turn that could not be written
            with suppress(OSError):
                os.unlink(self._prepared.pop())
        for event in events:
            if isinstance(event, StepStarted):
                with suppress(OSError):  # starting it will meet the same fault, and report that
                    self._prepare(event)

    def act(self, state: State, events: Iterable[Event]) -> list[Exit]:
        """Obey events that are in the log. Returns the exits of steps that could not start.

        The journals of the steps that these events end must have been filed away.
        """
        failures = []
        for event in events:
            if isinstance(event, (StepStarted, HealthAsked)):
                try:
                    self._start_step(state, event)
                except Exception as error:
                    flow = event.flow if isinstance(event, StepStarted) else None
                    failures.append(Exit(event.step, flow, spawn_error=_cause(error)))
            elif isinstance(event, KillOrdered):
                self._tell(event.step, kill=True)
            elif isinstance(event, Extended):
                self._tell(event.step, extend=event.seconds)
            elif isinstance(event, Ended) and event.version:
                tidy_folder(self._home.run_folder(event.slot), event)
        return failures

    def repeat_orders(self, state: State) -> None:
        """A crash may have come between logging an order and passing it on."""
        for _, _, process in state.live_slots():
            if process.stopping:
                self._tell(process.id, kill=True)
            if process.extra_seconds:
                self._tell(process.id, extend=process.extra_seconds)

    def warm_up(self) -> socket.socket:
        """Start the launcher, if it is not running, and return the way to it."""
        if not self._launcher:
            ours, theirs = socket.socketpair()
            with theirs:
                environment = {k: v for k, v in os.environ.items() if k != STEP_MARK}
                process = subprocess.Popen(
                    keeper_command("launcher", str(USERS_FILE_LIMIT)),
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    env=login_variables() | environment | {DETACHED_MARK: "1"},
                    start_new_session=True,
                )
            ours.settimeout(SEND_SECONDS)
            self._launcher = process, ours
        return self._launcher[1]

    def close(self) -> None:
        """The launcher first starts what it has been sent. Keepers carry on without it."""
        deadline = time.monotonic() + ENV_FILE_SECONDS + 1
        for thread in self._starting:
            thread.join(max(deadline - time.monotonic(), 0))
        with self._sending:
            self._dismiss_launcher(SEND_SECONDS)

    def _dismiss_launcher(self, patience_seconds: float) -> None:
        if self._launcher:
            (process, requests), self._launcher = self._launcher, None
            requests.close()
            try:
                process.wait(patience_seconds)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def start(self, spec: StepSpec) -> None:
        fd = self._take_journal(spec["journal"])
        try:
            self._send(fd, spec)
        finally:
            os.close(fd)

    def _start_step(self, state: State, event: StepStarted | HealthAsked) -> None:
        home = self._home
        if isinstance(event, HealthAsked):
            self.start(health_spec(home, state.config.health_check or "true", event.step))
            return
        flow = state.flows[event.flow]
        slot, env = flow.slot(event.slot), self._env.get(flow.id, {})
        if home.journal(event.step) not in self._prepared:
            self._prepare(event)
        id = home.name_on_disk(event.step)
        may_block = slot.plan.spec.context.env_file or slot.step.in_tmux  # tmux is sought on PATH
        if may_block and self._journals is not None:
            flow = copy(flow)  # the loop goes on changing these
            flow.queue, flow.slots = list(flow.queue), list(flow.slots)
            slot = replace(slot, delivery=copy(slot.delivery))
            self._start_later(id, partial(step_spec, home, copy(state), flow, slot, id, env))
        else:
            self.start(step_spec(home, state, flow, slot, id, env))

    def _start_later(self, step: str, make_spec: Callable[[], StepSpec]) -> None:
        """Its journal is locked from now on, so it counts as alive and can take orders."""
        fd = self._take_journal(self._home.journal(step))

        def start() -> None:
            try:
                self._send(fd, make_spec())
            except Exception as error:
                write_result(fd, {"spawn_error": _cause(error)})
            finally:
                os.close(fd)

        try:
            thread = in_background(start)
        except OSError:
            os.close(fd)
            raise
        self._starting = [each for each in self._starting if each.is_alive()] + [thread]

    def _prepare(self, event: StepStarted) -> None:
        if event.step == f"{event.slot}.1":
            leftovers.choose_name(self._home, event.flow, event.slot)
        self._prepare_journal(self._home.journal(event.step))

    def _prepare_journal(self, path: str) -> None:
        if os.path.lexists(path):  # a step that the log has forgotten may still be writing it
            os.rename(path, f"{path}.earlier-{time.time_ns()}")
        try:
            journal.prepare(path)
        except FileNotFoundError:
            os.mkdir(self._home.live, 0o700)
            journal.prepare(path)
        self._prepared.add(path)

    def _take_journal(self, path: str) -> int:
        if path not in self._prepared:
            self._prepare_journal(path)
        self._prepared.remove(path)
        return journal.take(path)

    def _send(self, fd: int, spec: StepSpec) -> None:
        data = marshal.dumps(spec)  # type: ignore[arg-type]
        with self._sending:
            try:
                channel.send(self.warm_up(), fd, data)
            except OSError:  # the launcher is dead or stuck, and never had the whole request
                self._dismiss_launcher(patience_seconds=0)
                channel.send(self.warm_up(), fd, data)

    def _tell(self, step: str, **orders: object) -> None:
        with suppress(OSError):  # it has ended, and its exit is on its way
            if self._journals and step in self._journals:
                journal.append(self._journals[step], **orders)
            else:
                journal.append_to(self._home.journal(step), **orders)


def _cause(error: Exception) -> str:
    """An unforeseen error's words are left out, since they may quote a secret."""
    is_foreseen = isinstance(error, OSError | UserError)
    return encodable(str(error)) if is_foreseen else f"fsmcron failed with {type(error).__name__}"
