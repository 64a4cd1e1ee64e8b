"""Learn which pull requests people have merged or closed, for `max_open` and `cost`."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from threading import Thread

from fsmcron.base.errors import UserError
from fsmcron.base.threads import in_background
from fsmcron.core.inputs import SeePullRequests
from fsmcron.core.state import State
from fsmcron.daemon.worker import Worker, WorkerContext
from fsmcron.flow.spec import Flow
from fsmcron.flow.variables import own_variables

REST_SECONDS = 900.0

# A flow's id, its definition, the values of its `env`, and its open pull requests.
Question = tuple[str, Flow, Mapping[str, str], tuple[str, ...]]


class PullRequests(Worker):
    def __init__(self, context: WorkerContext) -> None:
        super().__init__(context)
        self._next = 0.0
        self._thread: Thread | None = None

    def on_chores(self, state: State, now: float) -> None:
        if time.monotonic() < self._next or (self._thread and self._thread.is_alive()):
            return
        self._next, env = time.monotonic() + REST_SECONDS, self.context.files.env
        flows: list[Question] = [
            (flow.id, flow.spec or Flow(), env.get(flow.id, {}), flow.pull_requests)
            for flow in state.flows.values()
            if flow.pull_requests
        ]
        if flows:
            self._thread = in_background(lambda: self._ask_all(flows))

    def _ask_all(self, flows: list[Question]) -> None:
        for each in flows:
            self._ask(*each)

    def _ask(self, id: str, spec: Flow, env: Mapping[str, str], urls: tuple[str, ...]) -> None:
        from fsmcron.runner.delivery.github import ask_after  # few daemons ever need it

        with suppress(UserError, OSError):  # it is asked again, and a run would tell of the trouble
            environment = {**os.environ, **own_variables(spec, env)}
            for status in (ask_after(url, environment) for url in urls):
                if status.state != "open":
                    self.context.post(SeePullRequests(id, (status,)))
