"""Compress the log's closed files. A crash at any point leaves one whole copy, or two."""

import gzip
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress

from fsmcron.base.disk import sync_folder, write_durably
from fsmcron.log.record import LogError
from fsmcron.log.segments import (
    COMPRESSED,
    DamagedFile,
    Segment,
    decompress,
    read_from,
    read_segment,
    stamp_of,
)

# gzip reads a file of several members as one. Damage costs the member that it is in, and no more.
MEMBER_BYTES = 128 * 1024
LEVEL = 6  # 9 takes twice as long, to save a fifteenth
MEMBER_START = re.compile(rb"\x1f\x8b\x08")


def compress(folder: str, segment: Segment) -> None:
    """Of one that is closed and has been read. It may have been begun before. Raises LogError."""
    path = f"{folder}/{segment.name}"
    data = read_segment(folder, segment)
    if (len(data), zlib.crc32(data)) != (segment.size, segment.crc):
        raise LogError(f"events/{segment.file} has changed since it was read")
    if not segment.is_compressed:
        _write_compressed(folder, segment.name, data)
        segment.is_compressed = True
    segment.stamp = stamp_of(path + COMPRESSED)
    with suppress(FileNotFoundError):
        if data.startswith(read_from(path)):  # a backup may have brought back an earlier part
            sync_folder(folder)
            os.unlink(path)


def salvage(damaged: bytes) -> bytes:
    """All that can still be decompressed. Each record's own checksum says whether it is whole."""
    parts = []
    for found in MEMBER_START.finditer(damaged):
        member = zlib.decompressobj(wbits=16 + zlib.MAX_WBITS)
        with suppress(zlib.error):
            # A byte at a time, since an error takes with it all that its call has produced.
            for place in range(found.start(), len(damaged)):
                parts.append(member.decompress(damaged[place : place + 1]))
                if member.eof:
                    break
    return b"".join(parts)


def _write_compressed(folder: str, name: str, data: bytes) -> None:
    """Readers trust the copy as soon as it has its name, so it is read back before that."""
    draft = f"{folder}/.compressing"
    with suppress(FileNotFoundError):
        os.unlink(draft)
    try:
        write_durably(draft, b"".join(gzip.compress(it, LEVEL, mtime=0) for it in _members(data)))
        if not _reads_back(draft, data):
            raise LogError(f"events/{name}{COMPRESSED} did not read back as it was written")
        os.rename(draft, f"{folder}/{name}{COMPRESSED}")
    except (OSError, LogError):
        with suppress(OSError):  # on a full disk, it must not take the log's room
            os.unlink(draft)
        raise


def _reads_back(path: str, data: bytes) -> bool:
    try:
        return decompress(read_from(path)) == data
    except DamagedFile:
        return False


def _members(data: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(data):
        end = data.find(b"\n", start + MEMBER_BYTES) + 1 or len(data)
        yield data[start:end]
        start = end
