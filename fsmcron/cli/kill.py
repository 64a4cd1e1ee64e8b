"""End a flow's live run and all that it started, or a slot that is held.

It returns once the run is gone. A killed run does not count toward the circuit breaker.
Where the flow has several, name the run. Its item is set aside, and the others go on.

examples:
  fsmcron kill build-fixer
  fsmcron kill r4f
"""

import argparse

from fsmcron.base.home import Home
from fsmcron.cli.options import add_json_option, print_result
from fsmcron.control.caller import current_caller
from fsmcron.control.follow import wait_for_kills
from fsmcron.control.requests import submit
from fsmcron.core.events import Ended, KillOrdered
from fsmcron.core.inputs import Kill
from fsmcron.log.reader import Log
from fsmcron.views.history import find_run
from fsmcron.views.item_names import key_option


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flow", metavar="FLOW")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    events = submit(home, Kill(args.flow, current_caller(home), args.named_run))
    slot = next(event.slot for event in events if isinstance(event, KillOrdered | Ended))
    wait_for_kills(log := Log.open(home), args.flow)
    said, row = f"Killed run {slot} of {args.flow}.", find_run(log, slot)
    if row and (item := log.find(args.flow).items.get(row.item or "")) and item.is_set_aside:
        retry = f"fsmcron items {args.flow} {key_option('--retry', item.listed.key, slot)}"
        said += f" Its item is set aside; to try it again: {retry}"
    print_result(args, said, flow=args.flow, run=slot)
    return 0
