"""`on: files`: an event, listing the paths, once changes have settled.

The core decides whether a change that the flow's own run may have made gets a run. This tells it
which those are, and leaves out files that were rewritten with the content that they had.
"""

import hashlib
import os
import stat
import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import islice
from math import inf

import msgspec

from fsmcron.base.errors import UserError
from fsmcron.base.home import private
from fsmcron.base.regular import regular
from fsmcron.core.events import FollowUpHeld, Opened, Queued
from fsmcron.core.inputs import ChangeFiles
from fsmcron.core.state import FlowState
from fsmcron.daemon import watch
from fsmcron.daemon.triggers.globs import Globs, location_of
from fsmcron.daemon.triggers.source import FULL_QUEUE, Source
from fsmcron.daemon.worker import WorkerContext

QUIET_SECONDS, LONGEST_SETTLE_SECONDS = 0.5, 10.0
# The first is for a folder that cannot be watched. The second catches what a watch misses.
POLL_SECONDS, RESCAN_SECONDS = 3.0, 300.0
# A deletion has no time stamp, and is heard of a moment after it happens.
NEWS_DELAY_SECONDS = 0.25
WATCHED_FILES = 100_000
HASHED_BYTES = 16 * 1024 * 1024
# In all, of the files that are there when a flow is defined.
FIRST_HASHED_BYTES = 64 * 1024 * 1024
POLLED_LINKS_A_SECOND = 200


class FileVersion(msgspec.Struct, array_like=True):
    """`digest` tells an edit that keeps the `stamp` from a chmod, since both move the ctime."""

    stamp: tuple[int, int, int]
    changed: float  # the ctime, which unlike the mtime no program can set back
    digest: str | None = None


class SavedFiles(msgspec.Struct):
    """The files as last reported, kept on disk so that a change with the daemon down counts.

    With `run_ended` and `echoes`, a restart does not take a run's own changes for new ones.
    """

    globs: list[str]
    files: dict[bytes, FileVersion]
    run_ended: float = 0.0
    echoes: list[bytes] = []


class FileSource(Source):
    kind = "files"

    def __init__(self, context: WorkerContext, flow: FlowState, globs: Sequence[str]) -> None:
        super().__init__(context, flow)
        self.identity = self.texts = list(globs)
        self._locations: dict[str, object] = {}
        self._has_moved = False
        self._blocked: str | None = None
        self._path, self._defined_at = f"{self.folder}/{flow.id}.files", flow.defined_at
        self._news = threading.Event()
        self._touched: deque[str] = deque()
        self._suspects: set[str] = set()
        self._known: dict[str, FileVersion] = {}
        self._links: set[str] = set()  # no watch hears when these are edited by another name
        self._folders: set[str] = set()  # all that have held a known file, at any depth
        self._is_running = self._was_held = False
        self._run_ended = self._heard = 0.0
        self._looping_on: str | None = None
        self._held_until = 0.0  # before then, the core would hold the same changes again
        self._echoes: set[str] = set()  # the files that changed during the latest runs

    def see(self, flow: FlowState) -> None:
        super().see(flow)
        is_running = any(slot.process for slot in flow.slots)
        if self._is_running and not is_running:
            self._run_ended = time.time()
            self._news.set()
        self._is_running = is_running

    def confirm(self, answer: Queued | Opened | FollowUpHeld) -> None:
        if isinstance(answer, FollowUpHeld):
            self._held_until, self._was_held = answer.until or inf, True
        super().confirm(answer)

    def stop(self, *, with_daemon: bool = False) -> None:
        super().stop(with_daemon=with_daemon)
        self._news.set()

    def see_locations(self, found: Mapping[str, object]) -> None:
        """From any thread. `found` has the location of each of its globs, or an error."""
        errors = (found[glob] for glob in self.texts if isinstance(found[glob], Exception))
        self._blocked = next((f"its files trigger hears nothing: {e}" for e in errors), None)
        if not self._blocked and any(found[glob] != was for glob, was in self._locations.items()):
            self._has_moved = True
            self._news.set()

    def work(self) -> None:
        """It returns when a glob has come to lead elsewhere, and is then called again."""
        self._locations = {glob: location_of(glob) for glob in self.texts}
        self._has_moved = False
        self._globs = Globs(self.texts, self.context.home.path)
        with ExitStack() as stack:
            watchers = {
                deep: stack.enter_context(closing(watch.Watcher(self._on_change, recursive=deep)))
                for deep in (False, True)
            }
            self._load()
            self._note_folders(self._known)
            rescan = poll_links = 0.0
            while not self.stopping.is_set():
                self._news.clear()
                if self._has_moved:
                    return
                touched = self._settle()
                self._suspects.update(filter(self._globs.match, touched))
                if any(map(self._globs.is_root, touched)):
                    for watcher in watchers.values():  # one made anew may have its old inode
                        watcher.watch(())
                # Watching comes before looking, so that no change falls between the two.
                is_heard = self._watch(watchers)
                if time.monotonic() >= rescan or any(map(self._is_folder, touched)):
                    self._suspects.update(self._known, self._scan())
                    rescan = time.monotonic() + RESCAN_SECONDS
                    # What it found has not settled, and may be the start of a burst.
                    if not touched and (self.stopping.wait(QUIET_SECONDS) or self._touched):
                        continue
                rescan = rescan if is_heard else min(rescan, time.monotonic() + POLL_SECONDS)
                if time.monotonic() >= poll_links:
                    self._suspects.update(self._links)
                    pause = max(POLL_SECONDS, len(self._links) / POLLED_LINKS_A_SECOND)
                    poll_links = time.monotonic() + pause
                if self._suspects and not self._is_running and self.backlog < FULL_QUEUE:
                    self._report()
                seconds = min(rescan, poll_links if self._links else inf) - time.monotonic()
                if self._was_held and self._suspects and not self._is_running:
                    seconds = min(seconds, max(self._held_until - time.time(), QUIET_SECONDS))
                self._news.wait(seconds)

    def _watch(self, watchers: dict[bool, watch.Watcher]) -> bool:
        """False if something must be polled."""
        with_parents = not watch.IS_ALWAYS_RECURSIVE
        heard = [
            watcher.watch(self._globs.folders(recursive=deep, with_parents=with_parents))
            for deep, watcher in watchers.items()
        ]
        return all(heard) and (with_parents or not self._globs.has_single_files())

    def _on_change(self, path: str) -> None:
        """Files that do not match, such as a build's log, must not keep the others waiting."""
        globs = self._globs
        if globs.match(path) or (
            (globs.may_hold(path) or globs.is_root(path)) and self._is_folder(path)
        ):
            self._heard = time.time()
            self._touched.append(path)
            self._news.set()

    def _is_folder(self, path: str) -> bool:
        """Or was one, with files that are known."""
        return path in self._folders or os.path.isdir(path) or self._globs.is_root(path)

    def _settle(self) -> set[str]:
        """Wait until the files are quiet, and return the paths that were touched."""
        touched: set[str] = set()
        give_up = time.monotonic() + LONGEST_SETTLE_SECONDS
        while self._touched and time.monotonic() < give_up:
            touched.update(self._touched.popleft() for _ in range(len(self._touched)))
            self.stopping.wait(QUIET_SECONDS)
        return touched

    def trouble(self) -> str | None:
        if path := self._looping_on:
            return f"its own runs keep changing {path!r}, so it waits for another change"
        return self._blocked or super().trouble()

    def _report(self) -> None:
        found = {
            path: _version_of(path) if self._globs.match(path) else None for path in self._suspects
        }
        self._links -= found.keys()
        self._links.update(path for path in found if _is_link(path) and self._globs.match(path))
        changes = {path: new for path, new in found.items() if self._differs(path, new)}
        self._suspects = set(changes)
        if not changes:
            return
        heard = self._heard - NEWS_DELAY_SECONDS
        latest = max(new.changed if new else heard for new in changes.values())
        run_ended, is_news = None, False
        if latest > self._run_ended:
            self._held_until, self._echoes, self._looping_on = 0.0, set(), None
        else:
            self._drop_rewritten(changes)
            run_ended = self._run_ended
            is_news = any(path in self._known and path not in self._echoes for path in changes)
            self._echoes.update(changes)
            if not changes or (time.time() < self._held_until and not is_news):
                return
        paths = b"".join(os.fsencode(path) + b"\n" for path in sorted(changes))
        self._was_held = False
        is_logged = self.send(paths, partial(ChangeFiles, run_ended=run_ended, is_news=is_news))
        if not self._was_held and is_logged:
            self._remember(changes.items())
        elif self._was_held:
            self._looping_on = min(changes) if self._held_until == inf else None
            self._save()

    def _drop_rewritten(self, changes: dict[str, FileVersion | None]) -> None:
        rewritten = [
            (path, new)
            for path, new in changes.items()
            if new and new.digest and new.digest == getattr(self._known.get(path), "digest", None)
        ]
        self._remember(rewritten)
        for path, _ in rewritten:
            del changes[path]

    def _differs(self, path: str, new: FileVersion | None) -> bool:
        old = self._known.get(path)
        if (new and (new.stamp, new.changed)) == (old and (old.stamp, old.changed)):
            return False
        if new:
            new.digest = _digest(path, new)
        if new and old and new.digest and (new.stamp, new.digest) == (old.stamp, old.digest):
            old.changed = new.changed
            return False
        return True

    def _scan(self) -> list[str]:
        found = list(islice(self._globs.files(), WATCHED_FILES + 1))
        if len(found) > WATCHED_FILES:
            raise UserError(f"its globs match more than the limit of {WATCHED_FILES} files")
        return found

    def _load(self) -> None:
        with suppress(OSError, msgspec.DecodeError), open(self._path, "rb") as file:
            saved = msgspec.msgpack.decode(file.read(), type=SavedFiles)
            if saved.globs == self.texts:
                self._known = {os.fsdecode(path): seen for path, seen in saved.files.items()}
                self._run_ended = max(self._run_ended, saved.run_ended)
                self._echoes.update(map(os.fsdecode, saved.echoes))
                return
        # What was there before the flow was defined is no change.
        found = ((path, _version_of(path)) for path in self._scan())
        self._known = {p: seen for p, seen in found if seen and seen.changed < self._defined_at}
        room = FIRST_HASHED_BYTES
        for path, seen in sorted(self._known.items(), key=lambda each: each[1].stamp[1]):
            if (room := room - seen.stamp[1]) >= 0:
                seen.digest = _digest(path, seen)
        self._save()

    def _remember(self, changes: Iterable[tuple[str, FileVersion | None]]) -> None:
        path = None
        for path, new in changes:
            self._suspects.discard(path)
            if new:
                self._known[path] = new
                self._note_folders([path])
            else:
                del self._known[path]
        if path:
            self._save()

    def _note_folders(self, paths: Iterable[str]) -> None:
        for path in paths:
            while (path := os.path.dirname(path)) not in self._folders:
                self._folders.add(path)

    def _save(self) -> None:
        self.make_folder()
        files = {os.fsencode(path): seen for path, seen in self._known.items()}
        saved = SavedFiles(self.texts, files, self._run_ended, [*map(os.fsencode, self._echoes)])
        with open(f"{self._path}.new", "wb", opener=private) as file:
            file.write(msgspec.msgpack.encode(saved))
        os.replace(f"{self._path}.new", self._path)


def _version_of(path: str) -> FileVersion | None:
    with suppress(OSError):
        if stat.S_ISREG((status := os.stat(path)).st_mode):
            return FileVersion((status.st_mtime_ns, status.st_size, status.st_ino), status.st_ctime)
    return None


def _digest(path: str, version: FileVersion) -> str | None:
    if version.stamp[1] <= HASHED_BYTES:
        with suppress(OSError), open(path, "rb", opener=regular) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _is_link(path: str) -> bool:
    with suppress(OSError):
        status = os.lstat(path)
        return stat.S_ISLNK(status.st_mode) or (
            stat.S_ISREG(status.st_mode) and status.st_nlink > 1
        )
    return False
