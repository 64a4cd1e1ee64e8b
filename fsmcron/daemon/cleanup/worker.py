"""Decide when the home is tidied. A child does the work."""

import os
import time
from collections.abc import Iterable, Sequence
from threading import Thread

import msgspec

from fsmcron.base.children import ChildFailed, module_command, run_child
from fsmcron.base.home import Home
from fsmcron.base.threads import in_background
from fsmcron.core.events import Configured, DeliveryDropped, Ended, Event
from fsmcron.core.state import State
from fsmcron.daemon.worker import Worker, WorkerContext

CHORE_SECONDS = 3600.0
IDLE_SECONDS = 3600.0
KEPT_SECONDS = 6 * 3600.0
# After runs have ended, pruning rests at least this long, and this many times as long as it took.
REST_SECONDS, REST_FACTOR = 30.0, 100


def leaves_worktree(home: Home, events: Iterable[Event]) -> bool:
    """Whether these events end a slot that has a worktree."""
    for event in events:
        if isinstance(event, Ended) and event.attempts:
            path = home.worktree(event.flow, event.place or event.slot)
            if any(os.path.exists(f"{path}.{stage}") for stage in ("used", "making")):
                return True
        elif isinstance(event, DeliveryDropped) and os.path.isdir(home.worktrees):
            return True
    return False


class Cleanup(Worker):
    def __init__(self, context: WorkerContext) -> None:
        super().__init__(context)
        self._busy: dict[str, Thread] = {}
        self._failed: set[str] = set()
        self._must_sweep = self._must_prune = False
        self._pruned_at, self._rest = time.monotonic(), 0.0
        self._look_again_at = time.monotonic() + IDLE_SECONDS

    def start(self, state: State) -> None:
        self._must_sweep = os.path.isdir(self.context.home.worktrees)
        self._must_prune = not all(
            map(_is_empty, (self.context.home.runs, self.context.home.payloads))
        )

    def on_events(self, state: State, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, Configured):
                self._must_prune, self._rest = True, 0.0
            elif isinstance(event, Ended) and event.attempts and not self._must_prune:
                self._must_prune = os.path.isdir(self.context.home.run_folder(event.slot))
        self._must_sweep = self._must_sweep or leaves_worktree(self.context.home, events)
        self._sweep()

    def on_chores(self, state: State, now: float) -> None:
        rested = time.monotonic() - self._pruned_at
        if rested >= (self._rest if self._must_prune else IDLE_SECONDS) and self._begin("runs"):
            self._must_prune = False
            self._must_sweep |= "worktrees" in self._failed
        if time.monotonic() >= self._look_again_at and os.path.isdir(self.context.home.worktrees):
            self._look_again_at = time.monotonic() + KEPT_SECONDS
            self._begin("kept")
        self._sweep()

    def _sweep(self) -> None:
        if self._must_sweep and self._begin("worktrees"):
            self._must_sweep = False

    def _begin(self, chore: str) -> bool:
        if chore in self._busy and self._busy[chore].is_alive():
            return False
        self._busy[chore] = in_background(lambda: self._do(chore))
        return True

    def _do(self, chore: str) -> None:
        began, logger = time.monotonic(), self.context.logger
        self._failed.discard(chore)
        try:
            command = module_command("fsmcron.daemon.cleanup", chore, self.context.home.path)
            for news in msgspec.json.decode(run_child(command, CHORE_SECONDS)):
                logger.info(**news)
        except (ChildFailed, msgspec.DecodeError) as error:
            self._failed.add(chore)
            logger.warning("tidy_failed", chore=chore, reason=str(error))
        if chore == "runs":
            self._pruned_at = time.monotonic()
            took = self._pruned_at - began
            self._rest = min(max(REST_SECONDS, took * REST_FACTOR), IDLE_SECONDS)


def _is_empty(folder: str) -> bool:
    try:
        with os.scandir(folder) as entries:
            return not any(entries)
    except OSError:
        return True
