"""Read the log. It needs no lock: a reader sees whole records only, so always a true state."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from zlib import crc32

from fsmcron.base.errors import UnknownFlow
from fsmcron.base.home import Displaced, Home
from fsmcron.base.progress import with_progress
from fsmcron.core.events import Archived, FlowEvent
from fsmcron.core.fold import DOES_NOT_FOLLOW, fold, fold_after_gap
from fsmcron.core.state import FlowState, State
from fsmcron.core.values import JOB_PREFIX
from fsmcron.log import snapshot
from fsmcron.log.notable import MARKS, notable_lines
from fsmcron.log.record import LogError, Record, decode_line
from fsmcron.log.segments import (
    COMPRESSED,
    Segment,
    damage,
    list_segments,
    parse,
    place,
    read_segment,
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
        for records in self._unread_files():
            self._fold_all(records)

    def follow(self) -> Iterator[Record]:
        """Fold each record not yet read, and yield it once it is folded."""
        for record in self.unread():
            self.fold(record)
            yield record

    def fold(self, record: Record) -> None:
        self._fold_all((record,))

    def _fold_all(self, records: Iterable[Record]) -> None:
        state = self.state
        for record in records:
            try:
                apply = fold_after_gap if state.in_gap else fold
                apply(state, record.events, record.seq, record.at, record.offline)
            except DOES_NOT_FOLLOW:
                where = self.place_of(record.seq) if self.segments else f"record {record.seq}"
                cause = "the record does not follow from those before it"
                raise LogError(f"{where}: {cause}") from None

    def unread(self) -> Iterator[Record]:
        """Each record not yet read, checked and not folded. The caller must fold every one.

        A caller that stops part-way cannot go on later; it needs a new Log.
        """
        return chain.from_iterable(self._unread_files())

    def _unread_files(self) -> Iterator[Iterator[Record]]:
        current = self.segments[-1].name if self.segments else ""
        names = list_segments(self.home.events, current)
        for name in with_progress(names, "Reading the event log"):
            if name != current:
                self.begin_segment(name)
            segment = self.segments[-1]
            data = read_segment(self.home.events, segment, segment.size)
            yield parse(data, segment, self.state, is_last=name == names[-1])
            self.extend_segment(data)
            del data  # before the next is read, or memory would hold two files

    def check_not_cut(self) -> None:
        """A log only grows, so one that is shorter than what was read is another log."""
        if last := next((each for each in reversed(self.segments) if each.size), None):
            path = f"{self.home.events}/{last.name}"
            with suppress(FileNotFoundError, NotADirectoryError):
                if os.stat(path).st_size >= last.size:
                    return
            if not os.path.exists(path + COMPRESSED):
                raise Displaced(path)

    def begin_segment(self, name: str) -> None:
        if self.segments:
            full = self.segments[-1]
            flows = (flow.id for flow in self.state.flows.values() if flow.seq >= full.first_seq)
            full.flows, full.archived = f" {' '.join([*flows, *full.archived])} ", []
            try:
                full.stamp = stamp_of(f"{self.home.events}/{full.file}")
            except FileNotFoundError:  # it has been compressed since it was read
                full.stamp = stamp_of(f"{self.home.events}/{full.name}{COMPRESSED}")
                full.is_compressed = True
        segment = Segment(name, self.state.seq + 1, self.state.slots_opened)
        if name != segment_name(segment.first_seq):
            cause = f"record {segment.first_seq} should come next, and this file starts elsewhere"
            raise damage(segment, segment.first_seq, cause)
        self.segments.append(segment)

    def extend_segment(self, data: bytes | bytearray) -> None:
        """The whole lines in `data` come next in the last file."""
        segment, whole = self.segments[-1], memoryview(data)[: data.rfind(b"\n") + 1]
        segment.size, segment.crc = segment.size + len(whole), crc32(whole, segment.crc)
        if self.state.has_had_jobs and _ARCHIVED in data:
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

    def stretches(self, after: int) -> Iterator[tuple[int, int]]:
        """The `after` and `upto` with which to read on from that record, a file at a time."""
        for end in (*(segment.first_seq - 1 for segment in self.segments), self.state.seq):
            if end > after:
                yield after, end
                after = end

    def backward(
        self,
        flow: str | None = None,
        *,
        containing: bytes = b"",
        before: float | None = None,
        after: int = 0,
        upto: int | None = None,
        notable: bool = False,
    ) -> Iterator[Record]:
        """Records already read, newest first, without decoding those that cannot be wanted.

        With `flow`, only those that mention it; with `containing`, only lines with those bytes.
        With `before`, whole files written later than that are passed over. Only records numbered
        above `after`, and up to `upto`, are given. Those that are not `notable` may be left out.
        """
        mention = f'"flow":"{flow}"'.encode(errors="replace") if flow else b""
        needle = containing if mention in containing else mention
        notable = notable or any(mark in containing for mark in MARKS)
        for segment in reversed(self.segments):
            if (
                segment.size
                and (not flow or segment.flows is None or f" {flow} " in segment.flows)
                and (before is None or segment.first_at <= before)
                and (upto is None or segment.first_seq <= upto)
            ):
                is_excerpt = notable and segment.stamp
                data = notable_lines(self.home, segment) if is_excerpt else self._bytes_of(segment)
                for record in _backward_in(segment, data, needle, containing, upto):
                    if record.seq <= after:
                        return
                    if upto is None or record.seq <= upto:
                        yield record
            if segment.first_seq <= after + 1:
                return

    def _bytes_of(self, segment: Segment) -> bytes:
        """One answer can take several searches, mostly of the same file."""
        name, data = self._last_searched
        if name != segment.name or len(data) != segment.size:
            data = read_segment(self.home.events, segment, end=segment.size)
            self._last_searched = segment.name, data
        return data


def _backward_in(
    segment: Segment, data: bytes, needle: bytes, containing: bytes, upto: int | None
) -> Iterator[Record]:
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
