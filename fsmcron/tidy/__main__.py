"""`python -m fsmcron.tidy worktrees|runs HOME`. It prints a JSON list of what is worth logging."""

import os
import sys
import time

import msgspec

from fsmcron.home import Home
from fsmcron.tidy import retention, worktrees


def main(chore: str, home: Home) -> list[dict[str, object]]:
    os.nice(10)
    if chore == "worktrees":
        return [
            {"event": "worktree_kept", "flow": t.flow, "run": t.run, "path": t.path, "holds": work}
            for t, work in worktrees.sweep(home)
        ]
    removed, freed = retention.prune(home, time.time())
    return [{"event": "runs_pruned", "runs": removed, "bytes": freed}] if removed else []


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.json.encode(main(sys.argv[1], Home(sys.argv[2]))))
