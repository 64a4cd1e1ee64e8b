"""Each version of each item has exactly one fate, counted with no code of fsmcron's.

It reads what the scripted listings printed, the processes that were started and the history's rows.
The product's own proof counts the events that settle an item. Here they only say what was dropped.
"""

from collections import defaultdict

from fsmcron.core import events as e

FINAL = ("succeeded", "rejected", "dropped")


class ItemCount:
    """A version is a flow, a key and the version's text. `owed` ones were taken and have no row."""

    def __init__(self, sim):
        self.sim = sim
        self.shown, self.owed, self.fates = set(), set(), defaultdict(list)
        self._printed, self._backlogs = {}, set()

    def see(self, events):
        for event in events:
            match event:
                case e.Opened(skips_backlog=True):
                    self._backlogs.add(event.slot)
                case e.StepStarted():
                    self._started(event, self.sim.keeper.live[event.step])
                case e.Ended(item=None):
                    self._listed(event, events[events.index(event) :])
                case e.Ended():
                    self._ended(event)
                case e.ItemQueued(item=item):
                    version = event.flow, item.key, item.version
                    assert version in self.shown, f"{version} was invented"
                    assert not self.fates[version], f"{version} was taken after its fate"
                    self.owed.add(version)
                case e.ItemFailed(attempts=0):  # it feeds itself, so it is set aside with no run
                    self.owed -= {it for it in self.owed if it[:2] == (event.flow, event.key)}
                case e.ItemSettled(fate="dropped") if not self._has_row(event, events):
                    self._fate((event.flow, event.key, event.version), "dropped")
                case e.ItemForgotten():
                    for version in self.fates:
                        if version[:2] == (event.flow, event.key):
                            self.fates[version] = []
                    # A backlog that was listed before this had the item as done, and left it out.
                    for slot in self._backlogs & self._printed.keys():
                        printed, item = self._printed[slot], (event.flow, event.key)
                        self._printed[slot] = {it for it in printed if it[:2] != item}

    def check_all_done(self, flow, listed):
        """For when the flow has worked through all that is `listed`, and nothing has failed."""
        assert not (lost := {it for it in self.owed if it[0] == flow}), f"{lost} was lost"
        for key, version in listed.items():
            assert self.fates[flow, key, str(version)], f"{flow, key, version} was lost"

    def _started(self, event, process):
        spec, item = process.spec, process.slot.item
        if event.kind == "list":
            script, has_versions = process.script, spec.items and spec.items.version
            printed = [
                (it["n"], str(it["v"]) if has_versions else None) for it in script.items or ()
            ]
            if not spec.items:
                printed = [(path, event.slot) for path in spec.context.working_directory]
            self._printed[event.slot] = {(event.flow, *each) for each in printed}
            self.shown |= self._printed[event.slot]
        elif item:
            assert not self.fates[event.flow, item.key, item.version], f"{item} was run twice"
            assert isinstance(spec.context.working_directory, str | None), "it has no one directory"
            is_directory = item.key.startswith("/")
            assert not is_directory or spec.context.working_directory == item.key
            assert is_directory or spec.items or event.kind != "run", "its flow has no items"

    def _listed(self, row, later):
        """The state is that at the end of the turn, so a run that ended `later` is not in it."""
        printed = self._printed.pop(row.slot, ())
        if row.slot in self._backlogs and row.verdict.reason == "listed":
            at_work = {
                (row.flow, slot.item.key, slot.item.version)
                for slot in self.sim.state.flows[row.flow].slots
                if slot.item
            }
            ended = (it for it in later if type(it) is e.Ended and it.attempts)
            at_work |= {(it.flow, it.item, it.item_version) for it in ended}
            for version in printed - at_work:
                self.fates[version] = self.fates[version] or ["skipped"]

    def _ended(self, row):
        version, verdict = (row.flow, row.item, row.item_version), row.verdict
        if verdict.reason != "removed":  # or else it is still queued, for when its file is back
            self.owed.discard(version)
        if verdict.outcome in FINAL or verdict.reason in FINAL:
            self._fate(version, verdict.reason or verdict.outcome)

    def _fate(self, version, fate):
        self.fates[version].append(fate)
        assert len(self.fates[version]) == 1, f"{version} has the fates {self.fates[version]}"

    def _has_row(self, settled, events):
        """One that was set aside has had its rows, and gets no other when it is dropped."""
        rows = (each for each in events if type(each) is e.Ended)
        return any((row.item, row.verdict.reason) == (settled.key, "dropped") for row in rows)
