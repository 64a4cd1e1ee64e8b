"""Check that each version of each item has one fate, and that no two runs work on one item.

It keeps its own count, and takes nothing from the core or from the index of settled items.
"""

from fsmcron.core import events as e
from fsmcron.core.state import State
from fsmcron.log.item_index import FINAL_FATES
from fsmcron.log.record import Record
from fsmcron.views.proof_fault import ProofFault

# While none is open, as in most logs, only these can matter.
WITHOUT_OPEN_ITEMS = {e.ItemQueued, e.ItemSettled, e.ItemBacklogSkipped, e.ItemForgotten, e.Opened}

Key = tuple[str, str]


class ItemCheck:
    """Give it every record in order. `count` is the versions that it has seen settled."""

    def __init__(self) -> None:
        self.count = 0
        self._open: dict[Key, set[str | None]] = {}
        self._done: dict[Key, set[str | None]] = {}
        self._items: dict[str, tuple[Key, str | None]] = {}  # each slot's
        self._at_work: dict[Key, str] = {}
        self._unaccounted: set[tuple[Key, str | None]] = set()  # open, and with no row so far

    def read(self, record: Record) -> None:
        """Raises ProofFault."""
        finished = set[tuple[Key, str | None]]()
        for event in record.events:
            if not self._open and type(event) not in WITHOUT_OPEN_ITEMS:
                continue
            match event:
                case e.ItemQueued(item=listed):
                    self._queued((event.flow, listed.key), listed.version)
                case e.Opened(item=str(key)):
                    if event.item_version not in self._open.get((event.flow, key), ()):
                        raise _fault((event.flow, key), "has a slot, and is not queued")
                    self._items[event.slot] = (event.flow, key), event.item_version
                case e.StepStarted() if event.slot in self._items:
                    self._step_started(event.slot, *self._items[event.slot])
                case e.Ended(item=str(key)):
                    finished |= self._ended(event, (event.flow, key))
                case e.ItemSettled():
                    self._settled(event, (event.flow, event.key), finished)
                case e.ItemFailed():  # one that feeds itself is set aside with no run
                    failed = event.flow, event.key
                    self._unaccounted -= {(failed, each) for each in self._open.get(failed, ())}
                case e.ItemBacklogSkipped():
                    for key, version in event.versions:
                        self._done.setdefault((event.flow, key), set()).add(version)
                case e.ItemForgotten():
                    self._done.pop((event.flow, event.key), None)
        for unsettled, _ in finished:
            raise _fault(unsettled, "has succeeded, and is not settled")

    def begin_again(self, state: State) -> None:
        """After a gap in the log, the repaired state is the start."""
        flows = state.flows.values()
        self._open = {
            (flow.id, key): {each.version for each in (item.listed, item.newer) if each}
            for flow in flows
            for key, item in flow.items.items()
        }
        slots = ((flow.id, slot) for flow in flows for slot in (*flow.slots, *flow.undelivered))
        self._items = {s.id: ((id, s.item.key), s.item.version) for id, s in slots if s.item}
        self._done, self._at_work, self._unaccounted = {}, {}, set()

    def _queued(self, key: Key, version: str | None) -> None:
        if version in self._done.get(key, ()):
            raise _fault(key, "is queued again, though that version is done")
        self._open.setdefault(key, set()).add(version)
        self._unaccounted.add((key, version))

    def _step_started(self, slot: str, key: Key, version: str | None) -> None:
        if version not in self._open.get(key, ()):
            raise _fault(key, "is worked on after that version was settled")
        if self._at_work.setdefault(key, slot) != slot:
            raise _fault(key, f"is worked on by {slot} and {self._at_work[key]} at once")

    def _ended(self, row: e.Ended, key: Key) -> set[tuple[Key, str | None]]:
        if self._at_work.get(key) == row.slot:
            del self._at_work[key]
        self._unaccounted.discard((key, row.item_version))
        if not row.is_undelivered:
            self._items.pop(row.slot, None)
        return {(key, row.item_version)} if row.verdict.outcome == "succeeded" else set()

    def _settled(
        self, event: e.ItemSettled, key: Key, finished: set[tuple[Key, str | None]]
    ) -> None:
        if event.version not in self._open.get(key, ()):
            raise _fault(key, "is settled twice, or was never queued")
        if (event.fate == "done") != ((key, event.version) in finished):
            raise _fault(key, f"is settled as {event.fate}, which is not how its run ended")
        if (key, event.version) in self._unaccounted:
            raise _fault(key, f"is settled as {event.fate}, and has no row in the history")
        finished.discard((key, event.version))
        self._open[key].remove(event.version)
        if not self._open[key]:
            del self._open[key]
        if event.fate in FINAL_FATES:
            self._done.setdefault(key, set()).add(event.version)
        self.count += 1


def _fault(key: Key, what: str) -> ProofFault:
    return ProofFault(f"{key[0]}: the item {key[1][:100]!r} {what}")
