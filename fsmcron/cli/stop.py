"""Stop the daemon. Live runs carry on, and the next daemon records their results.

An installed service stays stopped until fsmcron start, or the next boot or login.

examples:
  fsmcron stop
  fsmcron stop --kill
"""

import argparse

from fsmcron.base.home import Home
from fsmcron.cli.options import add_json_option
from fsmcron.control.caller import current_caller
from fsmcron.control.follow import wait_for_kills
from fsmcron.log.reader import Log
from fsmcron.ops import start_stop
from fsmcron.views import terminal


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kill", action="store_true", help="end live runs too")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    was_running = start_stop.stop(home, current_caller(home), kill=args.kill)
    if args.kill:
        wait_for_kills(Log.open(home))
    if args.json:
        terminal.print_json({"running": False, "pid": None})
    else:
        print("The daemon has stopped." if was_running else "The daemon is not running.")
    return 0
