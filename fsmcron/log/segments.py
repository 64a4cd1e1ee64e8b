"""The log's files. Each is named for the number of its first record, so names sort in order.

A closed one gets `.gz` after its name once it is compressed. That copy is whole from the moment
that it has its name, so it is the one that counts wherever there are both, unless the plain file
has all of it and more. That happens when a person runs `gzip --keep` on the file being written.
"""

import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from math import inf

from msgspec import Struct

from fsmcron.core.state import State
from fsmcron.log.record import (
    FORMAT,
    LaterRelease,
    LogError,
    Record,
    are_intact,
    decode_line,
    is_intact,
)

SEGMENT_BYTES = 2 * 1024 * 1024
COMPRESSED = ".gz"
REPAIR = "fsmcron repair saves what is whole"


class DamagedFile(Exception):
    """A compressed file cannot be read to its end."""


class Segment(Struct, array_like=True, gc=False):
    """What is known about a file: the first `size` bytes have been read, and found whole.

    A full one is sealed with its `stamp` and the ids of its `flows`, each between spaces.
    `first_at` is the earliest time in it, which after a clock step need not be its first record's.
    `format` is that of its last record, and `archived` the jobs that it takes out of the state.
    `slots_opened` counts those that were opened before it.
    """

    name: str
    first_seq: int
    slots_opened: int = 0
    size: int = 0
    crc: int = 0
    first_at: float = inf
    stamp: tuple[int, int, int] | None = None
    flows: str | None = None
    format: int = FORMAT
    archived: list[str] = []
    is_compressed: bool = False

    @property
    def file(self) -> str:
        return self.name + COMPRESSED if self.is_compressed else self.name


def segment_name(first_seq: int) -> str:
    return f"{first_seq:012}.jsonl"


def list_segments(folder: str, first: str = "") -> list[str]:
    """Their names from `first` on, as they are before they are compressed."""
    try:
        files = [name for name in os.listdir(folder) if name >= first]
        if files != [first]:  # one listing can miss both names of a file that is being compressed
            files += (name for name in os.listdir(folder) if name >= first)
    except FileNotFoundError:
        return []
    names = {name.removesuffix(COMPRESSED) for name in files}
    return sorted(name for name in names if name[12:] == ".jsonl" and name[:12].isdigit())


def stamp_of(path: str, folder: int | None = None) -> tuple[int, int, int]:
    """It changes with any write to the file, even one that keeps its size and its mtime."""
    status = os.stat(path, dir_fd=folder)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def read_from(path: str, start: int = 0, size: int = -1) -> bytes:
    with open(path, "rb", buffering=0) as file:
        file.seek(start)
        return file.read(size)


def decompress(data: bytes) -> bytes:
    """Raises DamagedFile."""
    import gzip  # most commands read only the last file

    try:
        return gzip.decompress(data)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DamagedFile(error) from None


def read_segment(folder: str, segment: Segment, start: int = 0, end: int | None = None) -> bytes:
    """It may be compressed at any moment, and `segment` is told if it has been. Raises LogError."""
    path = f"{folder}/{segment.name}"
    if not os.path.exists(path + COMPRESSED):
        with suppress(FileNotFoundError):
            data = read_from(path, start, -1 if end is None else end - start)
            segment.is_compressed = False
            return data
    plain = b""
    with suppress(FileNotFoundError):  # first, since it goes only once the other has all of it
        plain = read_from(path)
    try:
        data = decompress(read_from(path + COMPRESSED))
    except FileNotFoundError as error:
        raise FileNotFoundError(error.errno, error.strerror, path) from None
    except DamagedFile as error:
        raise LogError(
            f"events/{segment.name}{COMPRESSED}: the file is damaged ({error}); {REPAIR}"
        ) from None
    has_grown = len(plain) > len(data) and plain.startswith(data)
    segment.is_compressed = not has_grown
    return (plain if has_grown else data)[start:end]


def place(segment: Segment, seq: int) -> str:
    return f"events/{segment.file}, line {seq - segment.first_seq + 1}"


def damage(segment: Segment, seq: int, cause: object) -> LogError:
    remedy = "" if isinstance(cause, LaterRelease) else f"; {REPAIR}"
    return LogError(f"{place(segment, seq)}: {cause}{remedy}")


def parse(data: bytes, segment: Segment, state: State, *, is_last: bool) -> Iterator[Record]:
    """The records in `data`, which must be numbered on from `state`, and folded into it in turn.

    Only the last file may end in mid-line: that write is under way, or was never acknowledged.
    """
    lines = BytesIO(data).readlines()  # which is quicker than `split`
    rest = b"" if data[-1:] in b"\n" else lines.pop()
    seq, is_checked = state.seq, are_intact(lines)
    for line in lines:
        seq += 1
        try:
            record = decode_line(line, state, is_checked)
        except LogError as error:
            raise damage(segment, seq, error) from None
        if record.seq != seq:
            fault = "is missing" if record.seq > seq else f"is a repeat of record {record.seq}"
            raise damage(segment, seq, f"record {seq} {fault}")
        if record.at < segment.first_at:
            segment.first_at = record.at
        yield record
    if lines:
        segment.format = record.v
    if rest and (not is_last or segment.is_compressed or is_intact(rest[:-1])):
        raise damage(segment, seq + 1, "the line is damaged: it has lost its end")
