"""Do what a container expects of PID 1, with the daemon as its child.

The daemon cannot do it itself: reaping any child would take exit statuses that it is waiting for.
"""

import os
import signal
import time
from contextlib import suppress

from fsmcron.base.exit_status import shell_status

PASSED_ON = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
# Docker kills a container 10 s after asking it to stop, and a keeper gives its child 5 s.
SHUTDOWN_SECONDS = 8.0


def fork_under_reaper() -> None:
    """Returns in the child. The parent reaps orphans, and exits as the child does."""
    awaited = PASSED_ON | {signal.SIGCHLD}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    if (daemon := os.fork()) == 0:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
        return
    status = None
    while status is None:
        if (number := signal.sigwait(awaited)) in PASSED_ON:
            os.kill(daemon, number)
        status = _reap().get(daemon)
    _let_runs_end()
    os._exit(shell_status(os.waitstatus_to_exitcode(status)))


def _let_runs_end() -> None:
    """The kernel kills everything when PID 1 exits. Asked first, keepers leave their results."""
    deadline = time.monotonic() + SHUTDOWN_SECONDS
    with suppress(ProcessLookupError, ChildProcessError):
        os.kill(-1, signal.SIGTERM)
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.01)


def _reap() -> dict[int, int]:
    statuses = {}
    with suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[child[0]] = child[1]
    return statuses
