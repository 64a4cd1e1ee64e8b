"""End a flow's pause, and clear its failure count.

examples:
  fsmcron resume build-fixer
  fsmcron resume --all
"""

import argparse

from fsmcron.base.home import Home
from fsmcron.base.text import plural
from fsmcron.cli.options import add_json_option, report
from fsmcron.control.caller import current_caller
from fsmcron.control.requests import submit
from fsmcron.core.events import Resumed
from fsmcron.core.inputs import Resume


def configure(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("flow", nargs="?", metavar="FLOW")
    which.add_argument("--all", action="store_true", help="the flows that pause --all paused")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    events = submit(home, Resume(current_caller(home), args.flow))
    resumed = [event.flow for event in events if isinstance(event, Resumed)]
    if args.flow and not resumed:
        sentence = f"{args.flow} was not paused."
    else:
        sentence = f"Resumed {args.flow or plural(len(resumed), 'flow')}."
    report(args, sentence, resumed=resumed)
    return 0
