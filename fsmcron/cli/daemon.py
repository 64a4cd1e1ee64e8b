"""Run the daemon in the foreground.

It logs to standard error: JSON lines, or readable text on a terminal. SIGTERM or Ctrl-C stops it,
and live runs carry on. As PID 1 in a container, it also reaps orphans.

examples:
  fsmcron daemon
  fsmcron daemon 2>&1 | jq -c 'select(.level != "info")'
"""

import argparse
import os
import time
from contextlib import suppress

from fsmcron.base.children import module_command
from fsmcron.base.clock import SystemClock
from fsmcron.base.disk import try_lock
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import encodable
from fsmcron.control.protocol import daemon_pid
from fsmcron.daemon.reaper import fork_under_reaper

PID_WIDTH = 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--background", action="store_true", help="log to daemon.log in the home, and rotate it"
    )


def run(args: argparse.Namespace, home: Home) -> int:
    if os.getpid() == 1:
        fork_under_reaper()
    # After the fork, so that the reaper stays small and has no threads.
    from fsmcron.daemon.logger import open_logger
    from fsmcron.daemon.loop import Daemon

    home.create()
    logger = open_logger(home.daemon_log if args.background else None)
    try:
        _take_locks(home)
        Daemon(home, SystemClock(), logger, module_command("fsmcron.ops.doctor", home.path)).run()
    except (UserError, OSError) as error:
        logger.error("daemon_failed", reason=encodable(str(error)))
        if args.background:
            print(error)  # `start` is listening here
        return 1
    except Exception:
        logger.error("daemon_crashed", exc_info=True)
        return 1
    return 0


def _take_locks(home: Home) -> None:
    """Both are held until the process ends."""
    # `status` holds the daemon's lock for a moment to test it, and `pause` the writer's to append.
    lock = _wait_for_lock(home.daemon_lock, 0.5)
    if lock is None:
        raise UserError(f"a daemon is already running on {home.path} (pid {daemon_pid(home)})")
    with suppress(OSError):  # on a full disk it must still come up, and say so
        os.pwrite(lock, f"{os.getpid():<{PID_WIDTH}}\n".encode(), 0)
    if _wait_for_lock(home.writer_lock, 60) is None:
        raise UserError(f"another process is holding {home.writer_lock}")


def _wait_for_lock(path: str, seconds: float) -> int | None:
    deadline = time.monotonic() + seconds
    while (lock := try_lock(path)) is None and time.monotonic() < deadline:
        time.sleep(0.01)
    return lock
