"""Request `heartbeat_url` regularly, so that a monitor notices when the requests stop.

The loop starts each one, and only while it can write its log: a stuck daemon falls silent too.
"""

import sys
from threading import Thread

from fsmcron.base.children import ChildFailed, module_command, run_child
from fsmcron.base.threads import in_background
from fsmcron.core.state import State
from fsmcron.daemon.worker import Worker, WorkerContext

REQUEST_SECONDS, CHILD_SECONDS = 10.0, 20.0


def send_heartbeat(url: str) -> str | None:
    """What went wrong, if anything."""
    try:
        printed = run_child(module_command(__name__), CHILD_SECONDS, url.encode())
    except ChildFailed as error:
        return str(error)
    return printed.decode().strip() or None


class Heartbeat(Worker):
    def __init__(self, context: WorkerContext) -> None:
        super().__init__(context)
        self._last = 0.0
        self._error: str | None = None
        self._sending: Thread | None = None

    def on_chores(self, state: State, now: float) -> None:
        config = self.context.files.config
        url = config.heartbeat_url
        # By the wall clock, so that a machine that has just woken reports at once.
        is_due = not 0 <= now - self._last < config.heartbeat_seconds
        if url and is_due and not (self._sending and self._sending.is_alive()):
            self._last = now
            self._sending = in_background(lambda: self._note(send_heartbeat(url)))

    def _note(self, error: str | None) -> None:
        if error and not self._error:
            self.context.logger.warning("heartbeat_failed", reason=error)
        elif self._error and not error:
            self.context.logger.info("heartbeat_recovered")
        self._error = error


def _request(url: str) -> None:
    """In a child, since `requests` is large. If it fails, print why, without the URL."""
    import requests

    try:
        with requests.get(url, timeout=REQUEST_SECONDS, stream=True) as response:
            if not response.ok:
                print(f"it answered {response.status_code}")
    except requests.RequestException as error:
        print(f"it cannot be reached ({type(error).__name__})")


if __name__ == "__main__":
    _request(sys.stdin.read().strip())
