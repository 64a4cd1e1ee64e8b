"""Keep one source running for each trigger in the flows now defined."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec

from fsmcron.base.text import encodable
from fsmcron.base.threads import NoThread, ask_each, in_spare_thread
from fsmcron.core.events import (
    Archived,
    Broken,
    Defined,
    Event,
    FlowEvent,
    FollowUpHeld,
    Opened,
    Queued,
    Removed,
)
from fsmcron.core.inputs import Complain
from fsmcron.core.state import FlowState, State
from fsmcron.daemon.triggers.after import MissingLeaders
from fsmcron.daemon.triggers.files import FileSource
from fsmcron.daemon.triggers.globs import location_of
from fsmcron.daemon.triggers.source import Source
from fsmcron.daemon.triggers.stream import StreamSource
from fsmcron.daemon.worker import Worker, WorkerContext

CLOSING_SECONDS = 10.0


class Triggers(Worker):
    def __init__(self, context: WorkerContext) -> None:
        super().__init__(context)
        self._sources: dict[str, dict[bytes, Source]] = {}
        self._troubled: set[str] = set()
        self._leaders = MissingLeaders()
        self._is_locating = False

    def start(self, state: State) -> None:
        for flow in state.flows.values():
            if flow.spec and flow.spec.on:
                self._follow_definition(flow)
            if flow.trigger_error:
                self._troubled.add(flow.id)
        self._leaders.look(state, told=self._troubled)

    def on_events(self, state: State, events: Sequence[Event]) -> None:
        if any(isinstance(event, Defined | Broken | Removed | Archived) for event in events):
            self._leaders.look(state)
        for event in events:
            if not isinstance(event, FlowEvent) or not (flow := state.flows.get(event.flow)):
                continue
            if isinstance(event, Defined | Broken | Removed):
                self._follow_definition(flow)
            for source in self._sources.get(flow.id, {}).values():
                source.see(flow)
                if isinstance(event, Queued | Opened | FollowUpHeld):
                    source.confirm(event)

    def on_chores(self, state: State, now: float) -> None:
        sources = self._all_sources()
        for source in sources:
            source.ensure_started()
        if (files := [s for s in sources if isinstance(s, FileSource)]) and not self._is_locating:
            with suppress(NoThread):
                in_spare_thread(lambda: self._locate(files))
        leaderless = self._leaders.troubles()
        for id in self._sources.keys() | self._troubled | leaderless.keys():
            troubles = (source.trouble() for source in self._sources.get(id, {}).values())
            error = next(filter(None, troubles), leaderless.get(id))
            if bool(error) != (id in self._troubled):
                self._troubled ^= {id}
                self.context.post(Complain(id, error and encodable(error)))

    def close(self) -> None:
        sources = self._all_sources()
        for source in sources:
            source.stop(with_daemon=True)
        deadline = time.monotonic() + CLOSING_SECONDS
        for source in sources:
            source.join(max(deadline - time.monotonic(), 0))

    def _all_sources(self) -> list[Source]:
        return [source for each in self._sources.values() for source in each.values()]

    def _locate(self, sources: list[FileSource]) -> None:
        """One look for them all, so that no source needs a timer of its own."""
        self._is_locating = True
        found = ask_each(location_of, (glob for source in sources for glob in source.texts))
        for source in sources:
            source.see_locations(found)
        self._is_locating = False

    def _follow_definition(self, flow: FlowState) -> None:
        """A source that an edit leaves alone runs on. A broken flow starts nothing new."""
        if flow.error:
            return
        running = self._sources.pop(flow.id, {})
        wanted = {msgspec.json.encode(source.identity): source for source in self._wanted(flow)}
        stopped = [running[key] for key in running.keys() - wanted.keys()]
        for source in stopped:
            source.stop()
        for key, source in wanted.items():
            if key not in running:
                source.see(flow)
                source.begin(after=stopped)
            self._sources.setdefault(flow.id, {})[key] = running.get(key, source)

    def _wanted(self, flow: FlowState) -> Iterator[Source]:
        triggers = flow.spec.on if flow.spec and flow.exists else ()
        if globs := [glob for on in triggers for glob in on.files or ()]:
            yield FileSource(self.context, flow, globs)
        for on in triggers:
            if on.stream:
                yield StreamSource(self.context, flow, on.stream)
