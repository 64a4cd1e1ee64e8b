"""The items that are settled, and the records that tell of each item, by key.

It is a cache: the log has it all, and the state none of it. So a hundred thousand of them cost
nothing, except to the listing that looks its own keys up.
"""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from fsmcron.base.errors import UserError
from fsmcron.base.home import private
from fsmcron.core import events as e
from fsmcron.core.values import Past
from fsmcron.log.reader import Log
from fsmcron.log.record import Record

WAIT_SECONDS = 240
FINAL_FATES = ("done", "rejected", "dropped", "skipped")
# SQLite takes no two nulls as equal, so "no version" is stored as this, which no listing can give.
NO_VERSION = "\0"
TABLES = """
    CREATE TABLE IF NOT EXISTS read (flow PRIMARY KEY, seq, crc);
    CREATE TABLE IF NOT EXISTS done (flow, key, version, PRIMARY KEY (flow, key, version))
        WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS mentions (flow, key, seq, PRIMARY KEY (flow, key, seq))
        WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS last (flow, key, version, fate, attempts, past, UNIQUE (flow, key));
"""


class Settled(NamedTuple):
    """An item's last version to be settled. The `fate` of a skipped backlog is `skipped`."""

    key: str
    version: str | None
    fate: str
    attempts: int
    past: Past | None


class ItemIndex:
    """Of one flow. With no `database`, it is in memory."""

    def __init__(self, flow: str, database: sqlite3.Connection | None = None) -> None:
        self._flow, self._database = flow, database or sqlite3.connect(":memory:")
        self._is_in_memory = not database
        if not database:
            self._database.executescript(TABLES)

    def is_done(self, key: str, version: str | None) -> bool:
        query = "SELECT 1 FROM done WHERE flow = ? AND key = ? AND version = ?"
        return bool(self._run(query, key, _stored(version)).fetchone())

    def last(self, key: str) -> Settled | None:
        return next(self._select("AND key = ?", key), None)

    def finished(self, most: int | None = None) -> list[Settled]:
        """The latest of those that are done with, oldest first."""
        which = "AND fate NOT IN ('withdrawn', 'superseded') ORDER BY rowid DESC LIMIT ?"
        return list(self._select(which, -1 if most is None else most))[::-1]

    def mentions(self, key: str) -> list[int]:
        """The numbers of the records that tell of it, newest first."""
        query = "SELECT seq FROM mentions WHERE flow = ? AND key = ? ORDER BY seq DESC"
        return [seq for (seq,) in self._run(query, key)]

    def add(self, events: Iterable[e.Event]) -> None:
        for event in events:
            if type(event) is e.ItemSettled and event.flow == self._flow:
                self._settle(event.key, event.version, event.fate, event.attempts, event.past)
            elif type(event) is e.ItemBacklogSkipped and event.flow == self._flow:
                for key, version in event.versions:
                    self._settle(key, version, "skipped", 0, None)
            elif type(event) is e.ItemForgotten and event.flow == self._flow:
                self._run("DELETE FROM done WHERE flow = ? AND key = ?", event.key)
                self._run(
                    "UPDATE last SET fate = 'withdrawn' WHERE flow = ? AND key = ?", event.key
                )

    def catch_up(self, log: Log) -> None:
        """A log that was restored or repaired is not the one that was read, and is read anew."""
        if self._is_in_memory:
            self._copy_cache(log)
        seq, crc = self._run("SELECT seq, crc FROM read WHERE flow = ?").fetchone() or (0, "")
        if seq > log.state.seq or _crc_at(log, seq) != crc:
            seq = 0
            for table in ("done", "last", "mentions"):
                self._run(f"DELETE FROM {table} WHERE flow = ?")
        for after, upto in log.stretches(seq):
            records = list(log.backward(self._flow, containing=b'"item', after=after, upto=upto))
            self.add(event for record in reversed(records) for event in record.events)
            self._note_mentions(records)
        if seq != (head := log.state.seq):
            self._run("REPLACE INTO read VALUES (?, ?, ?)", head, _crc_at(log, head))

    def _copy_cache(self, log: Log) -> None:
        """To start from, which spares reading the whole log. The file stays as it is."""
        address = f"file:{quote(os.fsencode(_path_of(log)))}?mode=ro"
        copy = sqlite3.connect(":memory:")
        with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as cache:
            cache.backup(copy)
            if copy.execute("PRAGMA quick_check").fetchone() == ("ok",):
                self._database = copy
                copy.executescript(TABLES)

    def _note_mentions(self, records: list[Record]) -> None:
        rows = {
            (self._flow, key, record.seq)
            for record in records
            for event in record.events
            for key in item_keys_in(event)
            if getattr(event, "flow", None) == self._flow
        }
        self._database.executemany("REPLACE INTO mentions VALUES (?, ?, ?)", sorted(rows))

    def _settle(
        self, key: str, version: str | None, fate: str, attempts: int, past: Past | None
    ) -> None:
        is_final = fate in FINAL_FATES
        if is_final:
            self._run("REPLACE INTO done VALUES (?, ?, ?)", key, _stored(version))
        if is_final or attempts:  # or else it has left nothing that the last one did not
            earlier = None if past else self.last(key)
            kept = past or (earlier and earlier.past)
            row = key, version, fate, attempts, msgspec.json.encode(kept)
            self._run("REPLACE INTO last VALUES (?, ?, ?, ?, ?, ?)", *row)

    def _select(self, which: str, *values: object) -> Iterator[Settled]:
        query = f"SELECT key, version, fate, attempts, past FROM last WHERE flow = ? {which}"
        for key, version, fate, attempts, past in self._run(query, *values):
            yield Settled(key, version, fate, attempts, _decode_past(past))

    def _run(self, query: str, *values: object) -> sqlite3.Cursor:
        return self._database.execute(query, (self._flow, *values))


_decode_past = msgspec.json.Decoder(Past | None).decode


def item_keys_in(event: e.Event) -> Sequence[str]:
    if type(event) is e.ItemQueued:
        return (event.item.key,)
    if type(event) is e.ItemBacklogSkipped:
        return [key for key, _ in event.versions]
    key = getattr(event, "item" if type(event) in (e.Opened, e.Ended) else "key", None)
    return () if key is None else (key,)


@contextmanager
def item_index(log: Log, flow: str) -> Iterator[ItemIndex]:
    """It and `log` are brought up to the same record. One that is damaged is made again."""
    path = _path_of(log)
    try:
        try:
            database = _opened(path, log, flow)
        except sqlite3.DatabaseError as error:
            if isinstance(error, sqlite3.OperationalError) and "locked" in str(error):
                raise
            with suppress(OSError):
                os.unlink(path)
            database = _opened(path, log, flow)
        with closing(database):
            yield ItemIndex(flow, database)
            database.commit()
    except sqlite3.Error as error:
        # To check every page on opening would make each listing cost as much as the whole past.
        if error.sqlite_errorcode == sqlite3.SQLITE_CORRUPT:
            with suppress(OSError):
                os.unlink(path)
            raise UserError(f"{path} was damaged, and the next try will make it again") from None
        raise UserError(f"{path}: {error}; it is only a cache, and may be deleted") from None


def _stored(version: str | None) -> str:
    return NO_VERSION if version is None else version


def _path_of(log: Log) -> str:
    return f"{log.home.cache}/items.sqlite"


def _opened(path: str, log: Log, flow: str) -> sqlite3.Connection:
    os.makedirs(log.home.cache, 0o700, exist_ok=True)
    os.close(private(path, os.O_RDWR | os.O_CREAT))
    database = sqlite3.connect(path, WAIT_SECONDS)
    try:
        database.executescript(TABLES)
        database.execute("BEGIN IMMEDIATE")  # so that nobody takes it past our log meanwhile
        log.catch_up()
        ItemIndex(flow, database).catch_up(log)
    except BaseException:
        database.close()
        raise
    return database


def _crc_at(log: Log, seq: int) -> str:
    return next((record.crc for record in log.backward(upto=seq)), "") if seq else ""
