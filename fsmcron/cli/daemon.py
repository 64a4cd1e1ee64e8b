"""Run the daemon in the foreground.

It logs to standard error: JSON lines, or readable text on a terminal. SIGTERM or Ctrl-C stops it,
and live runs carry on. As PID 1 in a container, it also reaps orphans.

examples:
  fsmcron daemon
  fsmcron daemon 2>&1 | jq -c 'select(.level != "info")'
"""

import argparse
import gc
import os
from contextlib import suppress

from fsmcron.base.children import module_command
from fsmcron.base.clock import SystemClock
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import encodable
from fsmcron.daemon.reaper import fork_under_reaper


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--background", action="store_true", help="log to daemon.log in the home, and rotate it"
    )


def run(args: argparse.Namespace, home: Home) -> int:
    if os.getpid() == 1:
        fork_under_reaper()
    gc.disable()  # until it is ready: starting makes many objects, and next to no garbage
    # After the fork, so that the reaper stays small and has no threads.
    from fsmcron.daemon.locks import Locks
    from fsmcron.daemon.logger import open_logger
    from fsmcron.daemon.loop import Daemon

    home.create()
    logger = open_logger(home.daemon_log if args.background else None)
    try:
        doctor = module_command("fsmcron.ops.doctor", home.path)
        Daemon(home, Locks(home), SystemClock(), logger, doctor).run()
    except (UserError, OSError) as error:
        logger.error("daemon_failed", reason=encodable(str(error)))
        if args.background:
            with suppress(OSError):  # `start` is listening here, unless it has long since left
                os.write(1, os.fsencode(f"{error}\n"))
        return 1
    except Exception:
        logger.error("daemon_crashed", exc_info=True)
        return 1
    return 0
