"""List a flow's queued events, with those that kept failing and were set aside.

examples:
  fsmcron items reviewer
  fsmcron items reviewer --retry e4k
  fsmcron items reviewer --drop e4k
"""

import argparse

from fsmcron.base.home import Home
from fsmcron.cli.options import add_json_option, report
from fsmcron.control.caller import current_caller
from fsmcron.control.requests import submit
from fsmcron.core.inputs import DropItem, RetryItem
from fsmcron.core.state import FlowState
from fsmcron.core.values import Payload
from fsmcron.log.reader import Log
from fsmcron.views import terminal
from fsmcron.views.items import items

HEADERS = ("KEY", "STATE", "ATTEMPTS", "RUN", "TRIGGER", "PAYLOAD")
PAYLOAD_BYTES = 60


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flow", metavar="FLOW")
    change = parser.add_mutually_exclusive_group()
    change.add_argument("--retry", metavar="KEY", help="offer it again now, with no attempts")
    change.add_argument("--drop", metavar="KEY", help="give it up")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    if args.retry is not None:
        submit(home, RetryItem(args.flow, current_caller(home), args.retry))
        report(args, f"Queued {args.retry} again.", flow=args.flow, key=args.retry, state="queued")
    elif args.drop is not None:
        submit(home, DropItem(args.flow, current_caller(home), args.drop))
        report(args, f"Dropped {args.drop}.", flow=args.flow, key=args.drop, dropped=True)
    else:
        _list(home, Log.open(home).find(args.flow), as_json=args.json)
    return 0


def _list(home: Home, flow: FlowState, *, as_json: bool) -> None:
    rows = items(flow)
    if as_json:
        terminal.print_json_lines(rows)
    elif rows:
        payloads = {event.id: event.payload for event in (*flow.queue, *flow.set_aside)}
        cells = (
            [
                *(str(row[name.lower()] or "") for name in HEADERS[:-1]),
                _start_of(home, payloads[row["key"]]),
            ]
            for row in rows
        )
        terminal.print_table(HEADERS, cells, painted=[1])
    else:
        print(f"{flow.id} has nothing queued.")


def _start_of(home: Home, payload: Payload) -> str:
    if not payload.file:
        return (payload.text or "")[:PAYLOAD_BYTES]
    try:
        with open(f"{home.payloads}/{payload.file}", "rb") as file:
            return file.read(PAYLOAD_BYTES).decode(errors="replace").strip()
    except OSError as error:
        return f"({error.strerror})"
