"""`on: after`: the core fires it. This notices when the flow that it waits for does not exist."""

import time
from collections.abc import Container
from math import inf

from fsmcron.core.state import State

# An editor or a `git checkout` takes a file away for a moment.
PATIENCE_SECONDS = 60.0


class MissingLeaders:
    def __init__(self) -> None:
        self._missing: dict[str, tuple[str, float]] = {}  # by follower: its leader, and since when

    def look(self, state: State, told: Container[str] = ()) -> None:
        """After flows have come or gone. Those that were `told` have waited long enough."""
        was, self._missing = self._missing, {}
        for leader, followers in state.followers.items():
            if leader not in state.flows or not state.flows[leader].exists:
                for id in followers:
                    since = -inf if id in told else time.monotonic()
                    self._missing[id] = leader, was[id][1] if id in was else since

    def troubles(self) -> dict[str, str]:
        return {
            id: f"it runs after {leader}, and there is no such flow; "
            f"bring {leader} back, or correct the name in its after trigger"
            for id, (leader, since) in self._missing.items()
            if time.monotonic() - since >= PATIENCE_SECONDS
        }
