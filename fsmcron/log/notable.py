"""The few records of each closed file that tell of money, failure or change, kept in the cache.

`cost` and `history --failed` look far back for these, and a busy log is nearly all routine.
"""

import zlib
from contextlib import suppress

from fsmcron.base.disk import write_cache
from fsmcron.base.home import Home
from fsmcron.log.segments import Segment, read_from, read_segment

MARKS = (
    b'"report":{',  # which is in the record of every charge
    b"pull_request",
    b'"type":"delivery_retried"',
    b'"outcome":"failed"',
    b'"outcome":"lost"',
    b'"type":"started"',
    b'"type":"defined"',
)
# Where more of a file than this is notable, a copy would save little.
LARGEST_SHARE = 0.25
TOO_MANY = b"all"


def notable_lines(home: Home, segment: Segment) -> bytes:
    """Of a closed file. There may be other lines among them."""
    path = f"{home.cache}/notable-{segment.first_seq}"
    source = b"%d %d %d\n" % (segment.size, segment.crc, zlib.crc32(b" ".join(MARKS)))
    with suppress(OSError, zlib.error):
        if (kept := zlib.decompress(read_from(path))).startswith(source):
            lines = kept[len(source) :]
            return read_segment(home.events, segment) if lines == TOO_MANY else lines
    data = read_segment(home.events, segment)
    lines = _marked_lines(data)
    is_few = len(lines) <= LARGEST_SHARE * len(data)
    write_cache(path, zlib.compress(source + (lines if is_few else TOO_MANY)))
    return lines


def _marked_lines(data: bytes) -> bytes:
    starts = {}
    for mark in MARKS:
        end = 0
        while (found := data.find(mark, end)) >= 0:
            end = data.index(b"\n", found) + 1
            starts[end] = data.rfind(b"\n", 0, found) + 1
    return b"".join(data[starts[end] : end] for end in sorted(starts))
