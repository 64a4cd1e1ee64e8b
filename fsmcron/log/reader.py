"""Read the log. It needs no lock: a reader sees whole records only, so always a true state."""

from collections import deque
from collections.abc import Iterator
from zlib import crc32

from fsmcron.core.fold import fold
from fsmcron.core.state import State
from fsmcron.home import Home
from fsmcron.log import snapshot
from fsmcron.log.record import LogError, Record, decode_line
from fsmcron.log.segments import (
    Segment,
    damage,
    list_segments,
    parse,
    place,
    read_from,
    segment_name,
    stamp_of,
)

RECORDS_WORTH_CACHING = 5000


class Log:
    """The state of a home as far as its log has been read. A new one has read nothing."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.state = State()
        self.segments: list[Segment] = []
        self.saved_seq = 0

    @classmethod
    def open(cls, home: Home) -> "Log":
        """Read to the end, starting from the snapshot if there is a good one."""
        log = cls(home)
        if found := snapshot.load(home):
            log.state, log.segments, log.saved_seq = found.state, found.segments, found.state.seq
        log.catch_up()
        if log.state.seq - log.saved_seq > RECORDS_WORTH_CACHING:
            log.save_snapshot()
        return log

    def catch_up(self) -> None:
        deque(self.follow(), maxlen=0)

    def follow(self) -> Iterator[Record]:
        """Fold each record not yet read, and yield it once it is folded."""
        state = self.state
        for record in self.unread():
            try:
                fold(state, record.events, record.seq, record.at)
            except (LookupError, AssertionError, ValueError):
                cause = "the record does not follow from those before it"
                raise damage(self.segments[-1], record.seq, cause) from None
            yield record

    def unread(self) -> Iterator[Record]:
        """Each record not yet read, checked and not folded. The caller must fold every one.

        A caller that stops part-way cannot go on later; it needs a new Log.
        """
        names = list_segments(self.home.events)
        for index in range(max(len(self.segments) - 1, 0), len(names)):
            if index == len(self.segments):
                self.begin_segment(names[index])
            segment = self.segments[index]
            data = read_from(f"{self.home.events}/{segment.name}", segment.size)
            records = parse(data, segment, self.state.seq, is_last=index == len(names) - 1)
            if not segment.size and (first := next(records, None)):
                segment.first_at = first.at
                yield first
            yield from records
            self.extend_segment(data[: data.rfind(b"\n") + 1])

    def begin_segment(self, name: str) -> None:
        if self.segments:
            full = self.segments[-1]
            flows = (flow.id for flow in self.state.flows.values() if flow.seq >= full.first_seq)
            full.flows = f" {' '.join(flows)} "
            full.stamp = stamp_of(f"{self.home.events}/{full.name}")
        segment = Segment(name, self.state.seq + 1)
        if name != segment_name(segment.first_seq):
            cause = f"record {segment.first_seq} should come next, and this file starts elsewhere"
            raise damage(segment, segment.first_seq, cause)
        self.segments.append(segment)

    def extend_segment(self, data: bytes) -> None:
        segment = self.segments[-1]
        segment.size, segment.crc = segment.size + len(data), crc32(data, segment.crc)

    def save_snapshot(self) -> None:
        snapshot.save(self.home, snapshot.Snapshot(self.segments, self.state))
        self.saved_seq = self.state.seq

    def place_of(self, seq: int) -> str:
        return place(next(s for s in reversed(self.segments) if s.first_seq <= seq), seq)

    def backward(
        self, flow: str | None = None, *, containing: bytes = b"", before: float | None = None
    ) -> Iterator[Record]:
        """Records already read, newest first, without decoding those that cannot be wanted.

        With `flow`, only those that mention it; with `containing`, only lines with those bytes.
        With `before`, whole files begun later than that are passed over.
        """
        needle = f'"flow":"{flow}"'.encode() if flow else containing
        for segment in reversed(self.segments):
            if flow and segment.flows is not None and f" {flow} " not in segment.flows:
                continue
            if before is None or segment.first_at <= before:
                yield from self._backward_in(segment, needle, containing)

    def _backward_in(self, segment: Segment, needle: bytes, containing: bytes) -> Iterator[Record]:
        data = read_from(f"{self.home.events}/{segment.name}", size=segment.size)
        end = len(data) - 1
        while end > 0 and (found := data.rfind(needle, 0, end)) >= 0:
            start = data.rfind(b"\n", 0, found) + 1
            line, end = data[start : data.find(b"\n", found)], start - 1
            if containing in line:
                try:
                    yield decode_line(line)
                except LogError as error:
                    seq = segment.first_seq + data.count(b"\n", 0, start)
                    raise damage(segment, seq, error) from None
