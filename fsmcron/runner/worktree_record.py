"""What fsmcron keeps about a worktree, in files beside it that no agent can write."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from fsmcron.base.errors import UserError
from fsmcron.base.home import private

# A file's mode, size and time, or nothing if it is missing.
Stamp = tuple[int, ...]


class Worktree(msgspec.Struct):
    """`repository` is the git directory that it belongs to, and `base` its first commit.

    If that came from a `remote`, `target` is the branch there.
    """

    flow: str
    run: str
    path: str
    repository: str
    branch: str
    base: str
    remote: str | None = None
    target: str | None = None

    @property
    def index(self) -> str:
        """fsmcron's own, which holds the latest snapshot, whatever the agent does with git's."""
        return f"{self.path}.index"


class Notes(msgspec.Struct):
    """What has happened to a worktree since. Paths are bytes, as they need not be UTF-8.

    Paths that are `excluded` came from `setup` or `copy`, and are never delivered. `byproducts`
    and `check_edits` are left out while they keep their stamps; the second are of tracked files.
    The commits that are `replaced` were taken up by a later one, and those `pushed` were sent.
    """

    excluded: set[bytes] = set()
    copied: set[bytes] = set()
    byproducts: dict[bytes, Stamp] = {}
    check_edits: dict[bytes, Stamp] = {}
    replaced: list[str] = []
    pushed: list[str] = []


def read_record(path: str) -> Worktree | None:
    """`path` is the worktree's, with the ending of a stage."""
    try:
        with open(path, "rb") as file:
            tree = msgspec.json.decode(file.read(), type=Worktree)
    except (OSError, ValueError):
        return None
    tree.path = path.rpartition(".")[0]  # the home may have been moved or copied
    return tree


def worktree_at(path: str) -> Worktree:
    tree = read_record(f"{path}.used") or read_record(f"{path}.kept")
    if not tree or not os.path.isdir(path):
        raise UserError(f"the worktree {path} is gone")
    return tree


def read_notes(tree: Worktree) -> Notes:
    try:
        with open(f"{tree.path}.notes", "rb") as file:
            return msgspec.msgpack.decode(file.read(), type=Notes)
    except FileNotFoundError:
        return Notes()
    except ValueError:
        raise UserError(f"{tree.path}.notes is damaged") from None


@contextmanager
def changing_notes(tree: Worktree) -> Iterator[Notes]:
    yield (notes := read_notes(tree))
    with open(draft := f"{tree.path}.notes-draft", "wb", opener=private) as file:
        file.write(msgspec.msgpack.encode(notes))
        file.flush()
        os.fsync(file.fileno())
    os.replace(draft, f"{tree.path}.notes")


def forget(tree: Worktree, stage: str) -> None:
    for ending in ("index", "notes", "notes-draft", stage):
        with suppress(FileNotFoundError):
            os.unlink(f"{tree.path}.{ending}")


def stamp_of(tree: Worktree, path: str) -> Stamp:
    try:
        status = os.lstat(f"{tree.path}/{path}")
    except (FileNotFoundError, NotADirectoryError):
        return ()
    return status.st_mode, status.st_size, status.st_mtime_ns


def is_as_left(tree: Worktree, path: str, stamps: dict[bytes, Stamp]) -> bool:
    stamp = stamps.get(os.fsencode(path))
    return stamp is not None and stamp == stamp_of(tree, path)
