"""Threads, and calls on users' paths, any of which may never return.

On a dead mount, or behind macOS's privacy prompt, even `stat` blocks, and nothing can interrupt
it. So such a call is made in a thread that can be left behind.
"""

import errno
import threading
from collections import deque
from collections.abc import Callable, Iterable
from queue import SimpleQueue
from typing import Generic, TypeVar

from fsmcron.base.errors import UserError

T = TypeVar("T")

PATIENCE_SECONDS = 3.0
# After this long with no progress, another thread takes over the remaining paths.
STALL_SECONDS = 0.05
SPARE_THREADS = 2

_spare: list[SimpleQueue[Callable[[], object]]] = []
# The paths whose calls were given up on, and have still not returned. Nothing more waits for them.
_stuck: set[str] = set()


class NoThread(OSError):
    """The limit on processes, which counts threads too, has been reached."""


class Blocked(UserError):
    def __init__(self, path: str) -> None:
        super().__init__(f"{path} does not answer; look for a dead mount or a privacy prompt")


def start(thread: threading.Thread) -> None:
    try:
        thread.start()
    except RuntimeError:
        raise NoThread(errno.EAGAIN, "the limit on processes allows no new thread") from None


def in_background(work: Callable[[], object]) -> threading.Thread:
    """Raises NoThread."""
    thread = threading.Thread(target=work, daemon=True)
    start(thread)
    return thread


def in_spare_thread(work: Callable[[], object]) -> None:
    """For brief work. The thread is kept, so it is there even at the limit. Raises NoThread."""
    try:
        inbox = _spare.pop()
    except IndexError:
        inbox = SimpleQueue()
        start(threading.Thread(target=_serve, args=(inbox,), daemon=True))
    inbox.put(work)


def ask(call: Callable[[str], T], path: str, seconds: float = PATIENCE_SECONDS) -> T:
    """What `call(path)` returns or raises. Raises Blocked if it takes too long."""
    answer = ask_each(call, [path], seconds)[path]
    if isinstance(answer, Exception):
        raise answer
    return answer


def ask_each(
    call: Callable[[str], T], paths: Iterable[str], seconds: float = PATIENCE_SECONDS
) -> dict[str, T | Exception]:
    """As `ask` for each path, with errors as values. Those that block are waited for together."""
    return _Calls(call, paths).finish(seconds)


class _Calls(Generic[T]):
    """One call for each path. A thread is added whenever those at work are all stuck."""

    def __init__(self, call: Callable[[str], T], paths: Iterable[str]) -> None:
        self._call, self._paths = call, dict.fromkeys(paths)
        self._left = deque(path for path in self._paths if path not in _stuck)
        self._wanted = set(self._left)
        self._answers: dict[str, T | Exception] = {}
        self._lock, self._done = threading.Lock(), threading.Event()
        self._has_given_up = False

    def finish(self, seconds: float) -> dict[str, T | Exception]:
        # Waits are counted, and the clock is not read: a suspended process has not been waiting.
        stalls, left = 0, len(self._left)
        while self._wanted and stalls < seconds / STALL_SECONDS:
            if not self._left:
                stalls += 1
            elif left == len(self._left):
                self._add_thread()
            left = len(self._left)
            self._done.wait(STALL_SECONDS)
        with self._lock:
            self._has_given_up = True
            _stuck.update(self._wanted)
            answers = self._answers
            return {p: answers[p] if p in answers else Blocked(p) for p in self._paths}

    def _add_thread(self) -> None:
        try:
            in_spare_thread(self._work)
        except NoThread:
            self._work()

    def _work(self) -> None:
        while True:
            try:
                path = self._left.popleft()
            except IndexError:
                return
            answer: T | Exception
            try:
                answer = self._call(path)
            except Exception as error:
                answer = error
            with self._lock:
                self._answers[path] = answer
                self._wanted.remove(path)
                if self._has_given_up:
                    _stuck.discard(path)
                elif not self._wanted:
                    self._done.set()


def _serve(inbox: SimpleQueue[Callable[[], object]]) -> None:
    while True:
        inbox.get()()
        if len(_spare) >= SPARE_THREADS:
            return
        _spare.append(inbox)
