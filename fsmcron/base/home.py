"""Where everything lives. All that fsmcron makes here is private to its owner."""

import os
import stat
from contextlib import suppress
from zlib import crc32

from fsmcron.base.errors import UserError

# macOS allows 104 bytes in a socket's path, Linux 108.
LONGEST_SOCKET_FOLDER = 90


class Displaced(UserError):
    """A lock or the log is no longer the file that this process opened."""

    def __init__(self, path: str) -> None:
        super().__init__(f"{path} was moved, deleted or replaced while it was in use")


class Home:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        chosen = path or os.environ.get("FSMCRON_HOME") or "~/.fsmcron"
        self.path = os.path.abspath(os.path.expanduser(chosen))
        self.flows = f"{self.path}/flows"
        self.config = f"{self.path}/config.json"
        self.events = f"{self.path}/events"
        self.cache = f"{self.path}/cache"
        self.runs = f"{self.path}/runs"
        self.state = f"{self.path}/state"
        self.live = f"{self.path}/live"
        self.payloads = f"{self.path}/payloads"
        self.worktrees = f"{self.path}/worktrees"  # outside runs/, which is pruned
        self.caches = f"{self.path}/caches"  # each sandboxed flow's own, for its builds
        self.empty = f"{self.path}/empty"  # where an agent with no directory starts
        self.aliases = f"{self.runs}/.fsmcron-aliases"
        self.receipts = f"{self.cache}/sent"  # each name starts with an alert's id and a dot
        self.writer_lock = f"{self.path}/writer.lock"
        self.daemon_lock = f"{self.path}/daemon.lock"
        self.daemon_log = f"{self.path}/daemon.log"

    def create(self) -> None:
        """Make what is missing, and close a home that its owner made with a plain mkdir."""
        os.makedirs(self.path, 0o700, exist_ok=True)
        if os.stat(self.path).st_mode & 0o077:
            os.chmod(self.path, 0o700)
        for folder in (self.flows, self.events, self.runs, self.state, self.live, self.payloads):
            with suppress(FileExistsError):  # even as a link whose target is away
                os.mkdir(folder, 0o700)

    def flow_files(self) -> list[str]:
        try:
            return sorted(filter(is_flow_file, os.listdir(self.flows)))
        except OSError:
            return []

    def name_on_disk(self, id: str) -> str:
        """A run's or a step's id, unless that name was taken when the run began."""
        run, dot, number = id.partition(".")
        if os.access(self.aliases, os.F_OK):
            with suppress(OSError):
                return f"{os.readlink(f'{self.aliases}/{run}')}{dot}{number}"
        return id

    def run_folder(self, run: str) -> str:
        return f"{self.runs}/{self.name_on_disk(run)}"

    def worktree(self, flow: str, run: str) -> str:
        return f"{self.worktrees}/{flow}-{self.name_on_disk(run)}"

    def journal(self, step: str) -> str:
        """A live step's journal. It is outside the run's folder, which a run may delete."""
        return f"{self.live}/{self.name_on_disk(step)}"

    def socket(self, name: str, *, create: bool = False) -> str:
        """The path of the `control` or `tmux` socket, in a folder that only the owner can enter."""
        real = os.fsencode(os.path.realpath(self.path))
        if len(real) <= LONGEST_SOCKET_FOLDER:
            return f"{os.fsdecode(real)}/{name}.sock"
        # Not $TMPDIR or $XDG_RUNTIME_DIR: a service and a shell may disagree about those.
        folder = f"/tmp/fsmcron-{os.getuid()}"
        if create:
            os.makedirs(folder, 0o700, exist_ok=True)
        if os.path.lexists(folder):
            found = os.lstat(folder)
            mine = stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid()
            if not mine or found.st_mode & 0o077:
                raise UserError(f"{folder} is not a private folder of yours; use a shorter home")
        return f"{folder}/{crc32(real):08x}{crc32(real[::-1]):08x}-{name}.sock"


def is_flow_file(name: str) -> bool:
    """Not an editor's swap or lock file, nor a `._` twin that macOS leaves on other disks.

    This goes by the name alone. Whether a Markdown file is a flow depends on what it holds.
    """
    return name.lower().endswith((".json", ".toml", ".md")) and not name.startswith((".", "#", "~"))


def is_markdown(name: str) -> bool:
    return name.lower().endswith(".md")


def is_at(path: str, status: os.stat_result) -> bool:
    """Whether the path still leads to that file. It must be open, or its inode may be reused."""
    try:
        return os.path.samestat(os.stat(path), status)
    except (FileNotFoundError, NotADirectoryError):
        return False


def private(path: str, flags: int) -> int:
    """An `opener` for `open` that makes a new file readable by its owner alone."""
    return os.open(path, flags, 0o600)
