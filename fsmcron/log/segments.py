"""The log's files. Each is named for the number of its first record, so names sort in order."""

import os
from collections.abc import Iterator
from math import inf

from msgspec import Struct

from fsmcron.core.state import State
from fsmcron.log.record import FORMAT, LaterRelease, LogError, Record, decode_line, is_intact

SEGMENT_BYTES = 2 * 1024 * 1024


class Segment(Struct, gc=False):
    """What is known about a file: the first `size` bytes have been read, and found whole.

    A full one is sealed with its `stamp` and the ids of its `flows`, each between spaces.
    `first_at` is the earliest time in it, which after a clock step need not be its first record's.
    `format` is that of its last record, and `archived` the jobs that it takes out of the state.
    """

    name: str
    first_seq: int
    size: int = 0
    crc: int = 0
    first_at: float = inf
    stamp: tuple[int, int, int] | None = None
    flows: str | None = None
    format: int = FORMAT
    archived: list[str] = []


def segment_name(first_seq: int) -> str:
    return f"{first_seq:012}.jsonl"


def list_segments(folder: str) -> list[str]:
    try:
        return sorted(
            name for name in os.listdir(folder) if name[12:] == ".jsonl" and name[:12].isdigit()
        )
    except FileNotFoundError:
        return []


def stamp_of(path: str) -> tuple[int, int, int]:
    """It changes with any write to the file, even one that keeps its size and its mtime."""
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def read_from(path: str, start: int = 0, size: int = -1) -> bytes:
    with open(path, "rb", buffering=0) as file:
        file.seek(start)
        return file.read(size)


def place(segment: Segment, seq: int) -> str:
    return f"events/{segment.name}, line {seq - segment.first_seq + 1}"


def damage(segment: Segment, seq: int, cause: object) -> LogError:
    remedy = "" if isinstance(cause, LaterRelease) else "; fsmcron repair saves what is whole"
    return LogError(f"{place(segment, seq)}: {cause}{remedy}")


def parse(data: bytes, segment: Segment, state: State, *, is_last: bool) -> Iterator[Record]:
    """The records in `data`, which must be numbered on from `state`, and folded into it in turn.

    Only the last file may end in mid-line: that write is under way, or was never acknowledged.
    """
    *lines, rest = data.split(b"\n")
    seq = state.seq
    for line in lines:
        seq += 1
        try:
            record = decode_line(line, state)
        except LogError as error:
            raise damage(segment, seq, error) from None
        if record.seq != seq:
            fault = "is missing" if record.seq > seq else f"is a repeat of record {record.seq}"
            raise damage(segment, seq, f"record {seq} {fault}")
        yield record
    if rest and (not is_last or is_intact(rest[:-1])):
        raise damage(segment, seq + 1, "the line is damaged: it has lost its end")
