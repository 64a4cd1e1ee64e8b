"""Run a stream's command for just as long as the daemon holds our standard input open.

The kernel closes it however the daemon dies. The lock makes the next daemon's keeper wait
until this one has ended the command, so that it never runs twice.
"""

import fcntl
import os
import select
import signal
import subprocess
import sys

from fsmcron.base.exit_status import shell_status
from fsmcron.base.home import private
from fsmcron.keeper import strays
from fsmcron.keeper.spec import STEP_MARK

CANNOT_START = 127


def main(lock: str, argv: list[str]) -> int:
    fcntl.flock(private(lock, os.O_RDWR | os.O_CREAT), fcntl.LOCK_EX)
    strays.end_all(lock, None)  # left by a keeper that was itself killed
    signals, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    if select.select([sys.stdin], [], [], 0)[0]:
        return 0  # the daemon went while we waited for the lock
    try:
        command = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, env=os.environ | {STEP_MARK: lock}, process_group=0
        )
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", file=sys.stderr)
        return CANNOT_START
    select.select([sys.stdin.fileno(), signals], [], [])
    strays.end_all(lock, os.getpid())
    return shell_status(command.wait())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
