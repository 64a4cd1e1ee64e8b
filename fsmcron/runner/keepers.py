"""Carry out the core's orders about processes: start keepers, and pass word to them."""

import marshal
import os
import shutil
import socket
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress

from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.core.events import Ended, Event, Extended, HealthAsked, KillOrdered, StepStarted
from fsmcron.core.inputs import Exit
from fsmcron.core.state import State
from fsmcron.keeper import channel, journal
from fsmcron.keeper.pane import keeper_command
from fsmcron.keeper.spec import DETACHED_MARK, MASKED_GATE_OUTPUT, STEP_MARK, StepSpec
from fsmcron.runner.file_limit import USERS_FILE_LIMIT
from fsmcron.runner.launch import health_spec, step_spec

SEND_SECONDS = 5.0


class Keepers:
    """`env` holds the values of each flow's `env`, which the log and so the state leave out."""

    def __init__(self, home: Home, env: Mapping[str, Mapping[str, str]]) -> None:
        self._home, self._env = home, env
        self._launcher: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def act(self, state: State, events: Iterable[Event]) -> list[Exit]:
        """Obey events that are in the log. Returns the exits of steps that could not start."""
        failures = []
        for event in events:
            if isinstance(event, (StepStarted, HealthAsked)):
                try:
                    self.start(self._spec_for(state, event))
                except (OSError, UserError) as error:
                    flow = event.flow if isinstance(event, StepStarted) else None
                    failures.append(Exit(event.step, flow, spawn_error=str(error)))
            elif isinstance(event, KillOrdered):
                self._tell(event.step, kill=True)
            elif isinstance(event, Extended):
                self._tell(event.step, extend=event.seconds)
            elif isinstance(event, Ended) and event.version:
                self._tidy_folder(event)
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
                    env=environment | {DETACHED_MARK: "1"},
                    start_new_session=True,
                )
            ours.settimeout(SEND_SECONDS)
            self._launcher = process, ours
        return self._launcher[1]

    def close(self, patience_seconds: float = SEND_SECONDS) -> None:
        """The launcher first starts what it has been sent. Keepers carry on without it."""
        if self._launcher:
            (process, requests), self._launcher = self._launcher, None
            requests.close()
            try:
                process.wait(patience_seconds)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def _spec_for(self, state: State, event: StepStarted | HealthAsked) -> StepSpec:
        if isinstance(event, HealthAsked):
            return health_spec(self._home, state.config.health_check or "true", event.step)
        flow = state.flows[event.flow]
        slot = flow.slot(event.slot)
        return step_spec(self._home, state, flow, slot, event.step, self._env.get(flow.id, {}))

    def start(self, spec: StepSpec) -> None:
        data = marshal.dumps(spec)  # type: ignore[arg-type]
        fd = journal.create(spec["journal"])
        try:
            channel.send(self.warm_up(), fd, data)
        except OSError:  # the launcher is dead or stuck, and never had the whole request
            self.close(patience_seconds=0)
            channel.send(self.warm_up(), fd, data)
        finally:
            os.close(fd)

    def _tidy_folder(self, row: Ended) -> None:
        folder = self._home.run_folder(row.slot)
        if row.attempts:
            with suppress(OSError):
                os.replace(f"{folder}/{MASKED_GATE_OUTPUT}", f"{folder}/gate-output")
        else:  # only gates ran, and a poller's many empty slots must leave nothing behind
            shutil.rmtree(folder, ignore_errors=True)

    def _tell(self, step: str, **orders: object) -> None:
        with suppress(OSError):  # it has ended, and its exit is on its way
            journal.append_to(self._home.journal(step), **orders)
