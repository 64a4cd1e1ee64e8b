"""Read the log. It needs no lock: a reader sees whole records only, so always a true state."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from zlib import crc32

from fsmcron.base.errors import UnknownFlow
from fsmcron.base.home import Displaced, Home
from fsmcron.core.events import Archived, FlowEvent
from fsmcron.core.fold import DOES_NOT_FOLLOW, fold, fold_after_gap
from fsmcron.core.state import FlowState, State
from fsmcron.core.values import JOB_PREFIX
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
_NUMBERED = b',"seq":%d,"at":'
_ARCHIVED = b'{"type":"archived","flow":"'


class Log:
    """The state of a home as far as its log has been read. A new one has read nothing."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.state = State()
        self.segments: list[Segment] = []
        self.saved_seq = 0
        self._last_searched = "", b""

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
        for record in self.unread():
            self.fold(record)
            yield record

    def fold(self, record: Record) -> None:
        try:
            apply = fold_after_gap if self.state.in_gap else fold
            apply(self.state, record.events, record.seq, record.at, record.offline)
        except DOES_NOT_FOLLOW:
            where = self.place_of(record.seq) if self.segments else f"record {record.seq}"
            raise LogError(f"{where}: the record does not follow from those before it") from None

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
            for record in parse(data, segment, self.state, is_last=index == len(names) - 1):
                if record.at < segment.first_at:
                    segment.first_at = record.at
                segment.format = record.v
                yield record
            self.extend_segment(data)
            del data  # before the next is read, or memory would hold two files

    def check_not_cut(self) -> None:
        """A log only grows, so one that is shorter than what was read is another log."""
        if last := next((each for each in reversed(self.segments) if each.size), None):
            path = f"{self.home.events}/{last.name}"
            with suppress(FileNotFoundError, NotADirectoryError):
                if os.stat(path).st_size >= last.size:
                    return
            raise Displaced(path)

    def begin_segment(self, name: str) -> None:
        if self.segments:
            full = self.segments[-1]
            flows = (flow.id for flow in self.state.flows.values() if flow.seq >= full.first_seq)
            full.flows, full.archived = f" {' '.join([*flows, *full.archived])} ", []
            full.stamp = stamp_of(f"{self.home.events}/{full.name}")
        segment = Segment(name, self.state.seq + 1)
        if name != segment_name(segment.first_seq):
            cause = f"record {segment.first_seq} should come next, and this file starts elsewhere"
            raise damage(segment, segment.first_seq, cause)
        self.segments.append(segment)

    def extend_segment(self, data: bytes | bytearray) -> None:
        """The whole lines in `data` come next in the last file."""
        segment, whole = self.segments[-1], memoryview(data)[: data.rfind(b"\n") + 1]
        segment.size, segment.crc = segment.size + len(whole), crc32(whole, segment.crc)
        if _ARCHIVED in data:
            segment.archived += [id.decode() for id in re.findall(_ARCHIVED + b'([^"]+)', whole)]

    def save_snapshot(self) -> None:
        snapshot.save(self.home, snapshot.Snapshot(self.segments, self.state))
        self.saved_seq = self.state.seq

    def find(self, id: str) -> FlowState:
        """The flow that a person named, even a job that has left the state. Raises UserError."""
        if id in self.state.flows or not id.startswith(JOB_PREFIX):
            return self.state.find(id, past=True)
        past = State(zones=self.state.zones, zone_name=self.state.zone_name)
        for record in reversed(list(self.backward(id))):
            own = [e for e in record.events if isinstance(e, FlowEvent) and e.flow == id]
            kept = (event for event in own if not isinstance(event, Archived))
            fold_after_gap(past, kept, record.seq, record.at, record.offline)
        if id not in past.flows:
            raise UnknownFlow(id, self.state.flows)
        return past.flows[id]

    def place_of(self, seq: int) -> str:
        return place(next(s for s in reversed(self.segments) if s.first_seq <= seq), seq)

    def backward(
        self,
        flow: str | None = None,
        *,
        containing: bytes = b"",
        before: float | None = None,
        after: int = 0,
        upto: int | None = None,
    ) -> Iterator[Record]:
        """Records already read, newest first, without decoding those that cannot be wanted.

        With `flow`, only those that mention it; with `containing`, only lines with those bytes.
        With `before`, whole files written later than that are passed over. Only records numbered
        above `after`, and up to `upto`, are given.
        """
        mention = f'"flow":"{flow}"'.encode(errors="replace") if flow else b""
        needle = containing if mention in containing else mention
        for segment in reversed(self.segments):
            if (
                (not flow or segment.flows is None or f" {flow} " in segment.flows)
                and (before is None or segment.first_at <= before)
                and (upto is None or segment.first_seq <= upto)
            ):
                for record in self._backward_in(segment, needle, containing, upto):
                    if record.seq <= after:
                        return
                    yield record
            if segment.first_seq <= after + 1:
                return

    def _backward_in(
        self, segment: Segment, needle: bytes, containing: bytes, upto: int | None
    ) -> Iterator[Record]:
        data = self._bytes_of(segment)
        end = len(data) - 1
        if upto is not None and (found := data.rfind(_NUMBERED % upto)) >= 0:
            end = data.find(b"\n", found)
        while end > 0 and (found := data.rfind(needle, 0, end)) >= 0:
            start = data.rfind(b"\n", 0, found) + 1
            line, end = data[start : data.find(b"\n", found)], start - 1
            if containing in line:
                try:
                    yield decode_line(line)
                except LogError as error:
                    seq = segment.first_seq + data.count(b"\n", 0, start)
                    raise damage(segment, seq, error) from None

    def _bytes_of(self, segment: Segment) -> bytes:
        """One answer can take several searches, mostly of the same file."""
        name, data = self._last_searched
        if name != segment.name or len(data) != segment.size:
            data = read_from(f"{self.home.events}/{segment.name}", size=segment.size)
            self._last_searched = segment.name, data
        return data
