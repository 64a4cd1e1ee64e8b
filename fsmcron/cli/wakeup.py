"""From inside a run, fire its flow again after a delay. A run that does not call it ends the loop.

An agent's wake-up comes after 60 s at the soonest.

examples:
  fsmcron wakeup 5m
  fsmcron wakeup 20m --reason "the deploy is still rolling out"
  fsmcron wakeup --stop
"""

import argparse
import time

from fsmcron.base import limits
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.cli.options import add_json_option, print_result
from fsmcron.control.caller import current_caller
from fsmcron.control.protocol import daemon_pid
from fsmcron.core.inputs import SetWakeup
from fsmcron.log.reader import Log
from fsmcron.ops.jobs import set_wakeup
from fsmcron.schedule.when import parse_when


def configure(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("delay", nargs="?", metavar="DELAY", help="such as 5m, or a time as for at")
    what.add_argument("--stop", action="store_true", help="cancel the pending wake-up")
    parser.add_argument("--reason", default="", help="why this delay, for the log")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    by = current_caller(home)
    if not by.run:
        raise UserError("wakeup works only inside a run; from a shell, use fsmcron at")
    zone, now = Log.open(home).state.zone, time.time()
    seconds = None if args.stop else round(parse_when(args.delay, now, zone) - now, 3)
    fires = set_wakeup(home, SetWakeup(by, seconds, args.reason[: limits.REASON_CHARS]))
    when = zone.iso(fires) if fires else None
    sentence = f"{by.flow} will run again at {when}." if when else f"{by.flow} has no wake-up."
    if when and daemon_pid(home) is None:
        sentence += " The daemon is not running, so it will wait for fsmcron start."
    print_result(args, sentence, flow=by.flow, next_fire=when)
    return 0
