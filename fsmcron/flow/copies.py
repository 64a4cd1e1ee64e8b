"""Know by its name a copy that a merge, a sync or a file manager left beside a flow's file."""

import os
import re
from collections.abc import Mapping

from fsmcron.flow.load import FlowFile, stem

# What each adds to the name, before its ending.
MAKERS = {
    "git mergetool": r"(?:\.json|\.toml|\.md)?[._](?:BACKUP|BASE|LOCAL|REMOTE)[._]\d+",
    "a sync conflict": (
        r"\.sync-conflict-.*|[_-]conflict-\d.*| \(.*(?i:conflict).*\)"
        r"|-(?:DESKTOP|LAPTOP)-[A-Z0-9]{7,8}"
    ),
    "a sync or a file manager": r" \(\d+\)| \d+| (?:- )?[Cc]opy(?: \d+| \(\d+\))?| \(copy\)",
}
_may_be_copy = re.compile(r"[ ._-].*\.").search  # which is much quicker to say no
_as_copy = re.compile(rf"(.+?)(?:({')|('.join(MAKERS.values())}))(\.\w+)").fullmatch


def unless_copy(file: FlowFile, files: Mapping[str, FlowFile]) -> FlowFile:
    """The file, or in its place a problem. One that was given an id of its own is meant."""
    folder, _, name = file.path.rpartition("/")
    found = _may_be_copy(name) and _as_copy(name)
    if not found or not (original := files.get(f"{folder}/{found[1]}{found.groups()[-1]}")):
        return file
    if file.id not in (None, stem(file.path), stem(original.path), original.id):
        return file
    maker = next(maker for maker, part in zip(MAKERS, found.groups()[1:], strict=False) if part)
    problem = (
        f"it looks like a duplicate of {os.path.basename(original.path)} left by {maker}, so it "
        "does not run; keep any edit that you need and delete it, or else rename it"
    )
    return FlowFile(file.path, problems=[problem], real_path=file.real_path)
