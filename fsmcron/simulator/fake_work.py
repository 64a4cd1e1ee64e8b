"""The part of git and GitHub in a simulation: what each run has changed, and its pull request."""

from collections import Counter
from typing import Any, Literal

from fsmcron.core.state import Slot
from fsmcron.core.values import Change, PullRequestStatus

ADDRESS = "https://github.example/simulated/repository/pull"


class FakeWork:
    """`pull_requests` has the address of each run's. `merges` counts how often each was merged."""

    def __init__(self) -> None:
        self.pull_requests: dict[str, str] = {}
        self.merges: Counter[str] = Counter()
        self.closed: dict[str, Literal["merged", "closed"]] = {}
        self._edits: Counter[str] = Counter()
        self._concerns: dict[str, tuple[str, ...]] = {}

    def change(self, run: str, concern: str | None = None) -> None:
        self._edits[run] += 1
        self._concerns[run] = (concern,) if concern else ()

    def findings(
        self,
        kind: str,
        slot: Slot,
        state: Literal["open", "merged", "closed"],
        checks: Literal["none", "pending", "red", "green"],
        has_moved: bool,
    ) -> dict[str, Any]:
        """What one of fsmcron's own steps would report, if GitHub were as the script says."""
        run = slot.place
        if kind == "snapshot":
            id, files = f"{run}-{self._edits[run]}", int(self._edits[run] > 0)
            summary = "a simulated change" if files else ""
            return {"change": Change(id, id, files, summary, self._concerns.get(run, ()))}
        if kind == "access":
            return {"pull_requests": tuple(PullRequestStatus(*it) for it in self.closed.items())}
        url = self.pull_requests.setdefault(run, f"{ADDRESS}/{len(self.pull_requests) + 1}")
        if kind == "merge" and url not in self.closed:
            self.merges[url], state = self.merges[url] + 1, "merged"
        if state != "open":
            self.closed.setdefault(url, state)
        self._edits[run] += has_moved
        head = "theirs" if has_moved else slot.delivery.change.id
        seen = checks if kind == "follow" else None
        return {
            "pull_requests": (PullRequestStatus(url, self.closed.get(url, "open"), head, seen),)
        }
