"""Skip a flow's slots until it is resumed. A live run finishes; events and one-shots wait.

examples:
  fsmcron pause build-fixer
  fsmcron pause build-fixer --until 2h
  fsmcron pause --all --until 2027-08-16T08:00
"""

import argparse
import time

from fsmcron.base.home import Home
from fsmcron.base.text import plural
from fsmcron.cli.options import add_json_option, report
from fsmcron.control.caller import current_caller
from fsmcron.control.requests import submit
from fsmcron.core.events import Paused
from fsmcron.core.inputs import Pause
from fsmcron.schedule.when import parse_when, user_zone


def configure(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("flow", nargs="?", metavar="FLOW")
    which.add_argument("--all", action="store_true", help="every flow that is not paused already")
    parser.add_argument("--until", metavar="TIME", help='resume then, such as 2h or "Aug 16 8am"')
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    until = None if args.until is None else parse_when(args.until, time.time(), user_zone())
    events = submit(home, Pause(current_caller(home), args.flow, until))
    paused = [event.flow for event in events if isinstance(event, Paused)]
    end = user_zone().iso(until) if until else None
    what = args.flow or plural(len(paused), "flow")
    report(args, f"Paused {what}{f' until {end}' if end else ''}.", paused=paused, until=end)
    return 0
