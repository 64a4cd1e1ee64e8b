"""A live step's journal: the file through which its keeper, its adapter and the CLI talk.

Anyone appends a JSON object, one a line; a reader merges them, later keys winning. The keeper
holds a shared `flock` on the file for as long as it lives, so liveness needs no trust in a pid.

    before the log     prepared
    from the keeper    spawning, version, job (its child), session, attached, near_timeout,
                       result, crash
    from the adapter   activity, detail, answered, report
    from our own steps findings
    to the keeper      kill, extend (seconds in all)

A run outlives an upgrade, so keys are only ever added.
"""

import fcntl
import json
import os
from typing import Any
from zlib import crc32

from fsmcron.base import platform

VERSION = 2
# The most that may pass between making a journal and writing its first line.
PREPARING_SECONDS = 1.0


def mark_of(path: str, version: int = VERSION) -> str:
    """What the step's processes are known by. It does not lead them to their own orders."""
    if version == 1:
        return path
    name = os.fsencode(path)
    return f"{os.path.basename(path)}@{crc32(name):08x}{crc32(name[::-1]):08x}"


def prepare(path: str) -> None:
    """Make a journal that can prove, for as long as no keeper says otherwise, that none has run."""
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        _append_line(fd, json.dumps({"prepared": _identity(fd)}))
    finally:
        os.close(fd)


def take(path: str) -> int:
    """Lock it. The lock passes to whoever is handed the descriptor."""
    fd = open_existing(path)
    fcntl.flock(fd, fcntl.LOCK_SH)
    return fd


def never_started(fd: int, facts: dict[str, Any]) -> bool:
    """Journals are not synced, so a restart voids the proof. So does a copy, as in a backup.

    A restored file often gets its old inode back, but never its old time of change.
    """
    match facts.get("prepared"):
        case [str(file), float(made)] if not facts.keys() & {"spawning", "crash"}:
            this_file, changed = _identity(fd)
            return file == this_file and abs(changed - made) <= PREPARING_SECONDS
    return False


def _identity(fd: int) -> tuple[str, float]:
    status = os.fstat(fd)
    return f"{platform.boot_id() or os.urandom(8).hex()}:{status.st_ino}", status.st_ctime


def open_existing(path: str) -> int:
    return os.open(path, os.O_RDWR | os.O_APPEND)


def append(fd: int, **facts: object) -> None:
    _append_line(fd, json.dumps(facts))


def append_spawning(fd: int) -> int:
    """A keeper that cannot say this must start nothing. Returns its size."""
    return _append_line(fd, '{"spawning": true}')


def append_child(fd: int, pid: int, born: str | None) -> int:
    """Returns its size. It does without `json`, whose pages each live keeper would have to copy."""
    return _append_line(fd, f'{{"version": {VERSION}, "job": [{pid}, "{born or ""}"]}}')


def append_session(fd: int, session: int, first: str, last: str) -> int:
    """Whatever was born in the session from `first` to `last` is the step's. Returns its size."""
    return _append_line(fd, f'{{"session": [{session}, "{first}", "{last}"]}}')


def _append_line(fd: int, text: str) -> int:
    line = f"\n{text}\n".encode()  # the first newline closes a line that a full disk cut short
    if os.write(fd, line) < len(line):
        raise OSError("the journal could not be written in full")
    return len(line)


def is_new(fd: int) -> bool:
    """It has only its first line, which a keeper can pass over without the pages of `json`."""
    start = os.pread(fd, 4096, 0)
    return start.startswith(b'\n{"prepared"') and start.count(b"\n") == 2


def read(fd: int) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    for line in os.pread(fd, os.fstat(fd).st_size, 0).split(b"\n"):
        if line.endswith(b"}"):
            try:  # noqa: SIM105
                facts.update(json.loads(line))
            except ValueError:
                pass
    return facts


def append_to(path: str, **facts: object) -> None:
    fd = open_existing(path)
    try:
        append(fd, **facts)
    finally:
        os.close(fd)


def read_at(path: str) -> dict[str, Any]:
    """Nothing, if the step is over and its journal gone."""
    try:
        with open(path, "rb") as file:
            return read(file.fileno())
    except FileNotFoundError:
        return {}


def is_alive(path: str) -> bool:
    """Whether the step's keeper is alive."""
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
