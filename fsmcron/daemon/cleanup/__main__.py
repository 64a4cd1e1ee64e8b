"""`python -m fsmcron.daemon.cleanup worktrees|kept|runs HOME`. It prints what to log, as JSON."""

import os
import sys
import time

import msgspec

from fsmcron.base.home import Home
from fsmcron.daemon.cleanup import retention
from fsmcron.runner import worktrees


def main(chore: str, home: Home) -> list[dict[str, object]]:
    os.nice(10)
    if chore == "kept":  # their work may have been pushed since
        worktrees.sweep(home, again=True)
        return []
    if chore == "worktrees":
        return [
            {"event": "worktree_kept", "flow": t.flow, "run": t.run, "path": t.path, "holds": work}
            for t, work in worktrees.sweep(home)
        ]
    removed, freed = retention.prune(home, time.time())
    return [{"event": "runs_pruned", "runs": removed, "bytes": freed}] if removed else []


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.json.encode(main(sys.argv[1], Home(sys.argv[2]))))
