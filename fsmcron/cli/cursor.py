"""Show a poller's saved cursor, or move it: back to handle things again, or forward to skip them.

examples:
  fsmcron cursor tickets
  fsmcron cursor tickets --set 1799053200.000100
  fsmcron cursor tickets --set ""
"""

import argparse

from fsmcron.base.home import Home
from fsmcron.base.text import plain
from fsmcron.cli.options import add_json_option, print_result
from fsmcron.core.inputs import SetCursor
from fsmcron.core.values import JOB_PREFIX
from fsmcron.log.reader import Log
from fsmcron.views import terminal


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flow", metavar="FLOW")
    parser.add_argument("--set", metavar="VALUE", help="the new cursor; an empty one clears it")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    state = (log := Log.open(home)).state
    flow = log.find(args.flow) if args.flow.startswith(JOB_PREFIX) else state.flows.get(args.flow)
    cursor = (flow and flow.cursor) or None
    if args.set is not None:
        from fsmcron.control.caller import current_caller
        from fsmcron.control.requests import submit

        submit(home, SetCursor(args.flow, current_caller(home), args.set))
        sentence = f"Moved the cursor of {args.flow} from {cursor or ''!r} to {args.set!r}."
        print_result(args, sentence, flow=args.flow, cursor=args.set or None, was=cursor)
        return 0
    if not flow:
        from fsmcron.control.lookup import current_flow

        current_flow(home, state, args.flow)  # its file may be there, and not yet seen
    if args.json:
        terminal.print_json({"flow": args.flow, "cursor": cursor})
    elif cursor:
        print(plain(cursor, lines=True))
    return 0
