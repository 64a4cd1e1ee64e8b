"""Request `heartbeat_url` regularly, so that a monitor notices when the requests stop.

The loop starts each one, and only while it can write its log: a stuck daemon falls silent too.
"""

from threading import Thread

from fsmcron.core.state import State
from fsmcron.runtime.companion import Companion, Surroundings
from fsmcron.runtime.errand import Failed, in_background, module_command, run_child

BEAT_SECONDS = 20.0


def beat(url: str) -> str | None:
    """What went wrong, if anything."""
    try:
        printed = run_child(module_command("fsmcron.alerts.beat"), BEAT_SECONDS, url.encode())
    except Failed as error:
        return str(error)
    return printed.decode().strip() or None


class Heartbeat(Companion):
    def __init__(self, around: Surroundings) -> None:
        super().__init__(around)
        self._last = 0.0
        self._error: str | None = None
        self._beating: Thread | None = None

    def on_chores(self, state: State, now: float) -> None:
        config = self.around.files.config
        url = config.heartbeat_url
        # By the wall clock, so that a machine that has just woken reports at once.
        is_due = not 0 <= now - self._last < config.heartbeat_seconds
        if url and is_due and not (self._beating and self._beating.is_alive()):
            self._last = now
            self._beating = in_background(lambda: self._note(beat(url)))

    def _note(self, error: str | None) -> None:
        if error and not self._error:
            self.around.logger.warning("heartbeat_failed", reason=error)
        elif self._error and not error:
            self.around.logger.info("heartbeat_recovered")
        self._error = error
