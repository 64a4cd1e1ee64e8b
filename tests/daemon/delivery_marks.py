"""Judge the delivery trial from its marks alone. Nothing here reads fsmcron's log.

A mark is one line, `WHAT FLOW KEY VERSION RUN ROUND`, and they are in the order of their events.

| What               | Who writes it                                                     |
|--------------------|-------------------------------------------------------------------|
| listed             | The tracker, with no run or round                                 |
| worked             | The job                                                           |
| passed, failed     | The check, for the work that it found                             |
| approved, rejected | The person, for the work that `diff` showed, before they answer   |
| replied            | The same                                                          |
| answered           | The person, once fsmcron has acknowledged their answer            |
| pushed             | A hook on the remote, for each new commit                         |
| green, red         | The mock GitHub's CI                                              |
| sent               | `deliver.command`                                                 |
| opened, merged     | The trial, from the mock's pull requests and the remote's commits |
"""

from collections import Counter
from typing import NamedTuple

FAULTS = (
    "items_doubled",
    "items_dropped",
    "deliveries_doubled",
    "unchecked",
    "unapproved",
    "answers_lost",
    "proofs_failed",  # by `replay --verify`, which the trial adds
)
DELIVERIES = ("pushed", "opened", "merged", "sent")


class Mark(NamedTuple):
    what: str
    flow: str
    key: str
    version: str
    run: str = ""
    round: str = ""

    @property
    def item(self):
        return self[1:4]

    @property
    def work(self):
        return self[1:]


def parse(text):
    """A last line that is still being written is left out."""
    return [Mark(*line.split()) for line in text.split("\n")[:-1]]


def unfinished(marks):
    """The versions that are listed, and have been neither sent nor rejected."""
    listed = {mark.item for mark in marks if mark.what == "listed"}
    return listed - {mark.item for mark in marks if mark.what in ("sent", "rejected")}


def faults(marks, flows):
    """Each as its name and where it is. `flows` has each flow's `deliver`."""
    earlier, works, items, runs = set(), Counter(), Counter(), {}
    for mark in marks:
        what, work, item = mark.what, mark.work, mark.item
        works[what, work] += 1
        items[what, item] += 1
        if what == "worked":
            is_first_run = runs.setdefault(item, mark.run) == mark.run
            if works[what, work] > 1 or not is_first_run or items["rejected", item]:
                yield "items_doubled", mark
        if what in ("approved", "rejected", "replied") and ("answered", work) in earlier:
            yield "answers_lost", mark
        if what in DELIVERIES:
            # Each round may push, but an item has one pull request, one merge and one message.
            if (works[what, work] if what == "pushed" else items[what, item]) > 1:
                yield "deliveries_doubled", mark
            is_merged_red = what == "merged" and ("green", work) not in earlier
            if ("passed", work) not in earlier or is_merged_red:
                yield "unchecked", mark
            if flows[mark.flow].get("approve") and ("approved", work) not in earlier:
                yield "unapproved", mark
        earlier.add((what, work))
    for item in (mark.item for mark in marks if mark.what == "listed"):
        until = flows[item[0]].get("pull_request", {}).get("until")
        needed = {None: [], "open": ["opened"], "merged": ["opened", "merged"]}[until]
        if not (items["rejected", item] or all(items[what, item] for what in [*needed, "sent"])):
            yield "items_dropped", item
