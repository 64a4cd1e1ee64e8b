"""End a flow's live run and all that it started, or a slot that is held.

It returns once the run is gone. A killed run does not count toward the circuit breaker.

examples:
  fsmcron kill build-fixer
"""

import argparse

from fsmcron.base.home import Home
from fsmcron.cli.options import add_json_option, report
from fsmcron.control.caller import current_caller
from fsmcron.control.follow import wait_for_kills
from fsmcron.control.requests import submit
from fsmcron.core.events import Ended, KillOrdered
from fsmcron.core.inputs import Kill
from fsmcron.log.reader import Log


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flow", metavar="FLOW")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    events = submit(home, Kill(args.flow, current_caller(home), args.named_run))
    slot = next(event.slot for event in events if isinstance(event, KillOrdered | Ended))
    wait_for_kills(Log.open(home), args.flow)
    report(args, f"Killed run {slot} of {args.flow}.", flow=args.flow, run=slot)
    return 0
