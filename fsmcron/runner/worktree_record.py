"""What fsmcron keeps about a worktree, in files beside it that no agent can write."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import file_digest

import msgspec

from fsmcron.base.errors import UserError
from fsmcron.base.home import private
from fsmcron.base.regular import regular

# A file's mode, size and time, or nothing if it is missing.
Stamp = tuple[int, ...]


class Worktree(msgspec.Struct):
    """`repository` is the git directory that it belongs to, and `base` what its work is on top of.

    If that came from a `remote`, `target` is the branch there. It was checked out at `start`, if
    it goes on from other runs' work.
    """

    flow: str
    run: str
    path: str
    repository: str
    branch: str
    base: str
    remote: str | None = None
    target: str | None = None
    start: str | None = None

    @property
    def index(self) -> str:
        """fsmcron's own, which holds the latest snapshot, whatever the agent does with git's."""
        return f"{self.path}.index"

    def is_in_repository(self, records: str) -> bool:
        """Whether this git directory is that of one of the `repository`'s worktrees."""
        return os.path.samefile(os.path.dirname(records), f"{self.repository}/worktrees")


class Notes(msgspec.Struct):
    """What has happened to a worktree since. Paths are bytes, as they need not be UTF-8.

    Paths that are `excluded` came from `setup` or `copy`, and are never delivered. `byproducts`
    and `check_edits` are left out while they keep their stamps; the second are of tracked files.
    So are `setup_edits`, which go by content, since a stash or a second install rewrites them.
    `agents_edits` are of files that `setup` made: they are work, though they cannot be delivered.

    The commits that are `replaced` were taken up by a later one, and those `pushed` were sent.
    Those `proposed` are in a pull request, where GitHub keeps them even once their branch is gone.
    Those `unsent` never reached the remote, and have a history that must not.
    """

    excluded: set[bytes] = set()
    copied: set[bytes] = set()
    byproducts: dict[bytes, Stamp] = {}
    check_edits: dict[bytes, Stamp] = {}
    setup_edits: dict[bytes, bytes] = {}
    agents_edits: set[bytes] = set()
    unsent: list[str] = []
    replaced: list[str] = []
    pushed: list[str] = []
    proposed: list[str] = []
    was_worked_in: bool = False

    @property
    def has_leftovers(self) -> bool:
        return bool(self.byproducts or self.check_edits or self.setup_edits)


def read_record(path: str) -> Worktree | None:
    """`path` is the worktree's, with the ending of a stage."""
    try:
        with open(path, "rb") as file:
            tree = msgspec.json.decode(file.read(), type=Worktree)
    except (OSError, ValueError):
        return None
    tree.path = path.rpartition(".")[0]  # the home may have been moved or copied
    return tree


def secrets_file(path: str) -> str:
    """It has the secrets in the files that were copied into the worktree at `path`."""
    return f"{path}.secrets"


def record_of(path: str) -> Worktree | None:
    return read_record(f"{path}.used") or read_record(f"{path}.kept")


def worktree_at(path: str) -> Worktree:
    tree = record_of(path)
    if not tree or not os.path.isdir(path):
        raise UserError(f"the worktree {path} is gone")
    return tree


def path_in(link: str) -> str:
    """Where a worktree's .git file leads, or the `gitdir` file that leads back to that."""
    with open(link, "rb", opener=regular) as file:
        named = os.fsdecode(file.read()).removeprefix("gitdir: ").removesuffix("\n")
    return os.path.join(os.path.dirname(link), named)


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
    _replace(tree, "notes", msgspec.msgpack.encode(notes))


def move_base(tree: Worktree, commit: str) -> None:
    tree.base = commit
    stage = "used" if os.path.exists(f"{tree.path}.used") else "kept"
    _replace(tree, stage, msgspec.json.encode(tree))


def _replace(tree: Worktree, ending: str, data: bytes) -> None:
    with open(draft := f"{tree.path}.draft", "wb", opener=private) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    os.replace(draft, f"{tree.path}.{ending}")


def forget(tree: Worktree, stage: str) -> None:
    for ending in ("index", "index.lock", "notes", "secrets", "draft", stage):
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


def is_byproduct(tree: Worktree, path: str, notes: Notes) -> bool:
    """Whether it is just as `copy`, `setup` or a check made it."""
    edit = notes.setup_edits.get(os.fsencode(path))
    is_setups = edit is not None and edit == hash_of(f"{tree.path}/{path}")
    return is_setups or is_as_left(tree, path, notes.byproducts)


def hash_of(path: str) -> bytes:
    """Of all that git would record. It is empty for a file that is gone."""
    try:
        if os.path.islink(path):
            return os.fsencode(os.readlink(path))
        with open(path, "rb", opener=regular) as file:
            is_program = os.access(path, os.X_OK)
            return file_digest(file, "sha256").digest() + bytes([is_program])
    except OSError:
        return b""
