"""What a run has changed in a directory that is not a worktree of its own.

Nothing is read before the run. Afterwards, the files whose times say that they were touched are
hashed, and a list of those hashes grows from round to round.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import islice
from pathlib import Path

import msgspec

from fsmcron.agents.run_files import ANSWER_FILE, DIFF_FILE
from fsmcron.agents.vendor import vendor
from fsmcron.base.errors import UserError
from fsmcron.base.git import git, paths_in
from fsmcron.base.home import Home
from fsmcron.core.values import Change
from fsmcron.runner.delivery.limits import summary_of
from fsmcron.runner.nested_repositories import harmless_git
from fsmcron.runner.own_task import OwnTask
from fsmcron.runner.worktree_record import hash_of

HASHES_FILE = "touched"
MOST_FILES = 200_000

Hashes = dict[bytes, bytes]


def directory_change(task: OwnTask) -> Change:
    flow, record = task.flow, Path(task.folder, HASHES_FILE)
    may_edit = (
        not flow.is_agent or flow.safety.tier != "readonly" or vendor(flow.agent).may_edit(flow)
    )
    directory = flow.context.directory if may_edit else None
    earlier = record.read_bytes() if record.exists() else None
    work, state = (
        msgspec.msgpack.decode(earlier, type=tuple[Hashes, Hashes]) if earlier else ({}, {})
    )
    is_whole = not directory or _update(work, directory, task.changes_since)
    _update(state, task.state_folder, task.changes_since)
    record.write_bytes(msgspec.msgpack.encode((work, state)))
    paths = sorted(map(os.fsdecode, work))
    if flow.reviewers:
        diff = _diff(directory, paths, task.started) if directory else ""
        Path(task.folder, DIFF_FILE).write_bytes(os.fsencode(diff))
    # A command with no directory may have written anywhere.
    tree = _digest(work, state) if is_whole and (directory or flow.is_agent) else ""
    id = _digest(work, hash_of(f"{task.folder}/{ANSWER_FILE}"))
    summary = summary_of(dict.fromkeys(paths)) if paths else ""
    return Change(id, tree, len(paths) if is_whole else None, summary)


def _update(hashes: Hashes, directory: str, since: float) -> bool:
    """False if the directory has too many files to look at."""
    paths = list(islice(_files_in(directory), MOST_FILES + 1))
    for path in {*paths[:MOST_FILES], *map(os.fsdecode, hashes)}:
        name, whole = os.fsencode(path), f"{directory}/{path}"
        if _touched_at(whole) >= since or (name in hashes and not os.path.lexists(whole)):
            hashes[name] = hash_of(whole)
    return len(paths) <= MOST_FILES


def _files_in(directory: str) -> Iterator[str]:
    home = os.path.realpath(Home().path)
    if not os.path.realpath(directory).startswith(f"{home}/"):
        with suppress(UserError):  # it is in no repository
            listing = paths_in(git(directory, "ls-files", "-z", "-c", "-o", "--exclude-standard"))
            own = f"{os.path.relpath(home, os.path.realpath(directory))}/"
            yield from (path for path in listing if not path.startswith(own))
            return
    for folder, folders, files in os.walk(real := os.path.realpath(directory)):
        folders[:] = [name for name in folders if name != ".git" and f"{folder}/{name}" != home]
        yield from (f"{folder}/{name}"[len(real) :].lstrip("/") for name in files)


def _touched_at(path: str) -> float:
    """A file that is gone was last touched no later than the folder that it was in."""
    try:
        return os.lstat(path).st_ctime
    except OSError:
        return _touched_at(os.path.dirname(path))


def _digest(*parts: object) -> str:
    return sha256(
        msgspec.msgpack.encode([sorted(p.items()) if isinstance(p, dict) else p for p in parts])
    ).hexdigest()[:40]


def _diff(directory: str, paths: list[str], since: float) -> str:
    """The reviewer is in the directory, so it can read the files of which git knows no past."""
    listing = "".join(f"changed: {path}\n" for path in paths)
    with suppress(UserError):
        here = harmless_git(git(directory, "rev-parse", "--show-toplevel"), is_checkout=True)
        start = git(directory, "rev-parse", f"HEAD@{{{int(since)}}}")
        patch = ("diff", "--no-ext-diff", "--no-textconv", "--ignore-submodules")
        return f"{listing}\n{git(*here, *patch, start, '--')}"
    return listing
