"""Stop the daemon. Live runs carry on, and the next daemon records their results.

An installed service stays stopped until fsmcron start, or the next boot or login.

examples:
  fsmcron stop
  fsmcron stop --kill
"""

import argparse

from fsmcron.cli import view
from fsmcron.client import background
from fsmcron.client.caller import current_caller
from fsmcron.client.follow import wait_for_kills
from fsmcron.home import Home
from fsmcron.log.reader import Log


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kill", action="store_true", help="end live runs too")
    view.add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    was_running = background.stop(home, current_caller(home), kill=args.kill)
    if args.kill:
        wait_for_kills(Log.open(home))
    if args.json:
        view.print_json({"running": False, "pid": None})
    else:
        print("The daemon has stopped." if was_running else "The daemon is not running.")
    return 0
