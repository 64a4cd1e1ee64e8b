"""Give a flow's live run more time before its timeout.

examples:
  fsmcron extend build-fixer 30m
"""

import argparse

from fsmcron.base.home import Home
from fsmcron.cli.options import add_json_option, print_result
from fsmcron.control.caller import current_caller
from fsmcron.control.requests import submit
from fsmcron.core.inputs import Extend
from fsmcron.schedule.notation import format_duration, parse_duration


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flow", metavar="FLOW")
    parser.add_argument("duration", metavar="DURATION")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    seconds = parse_duration(args.duration)
    submit(home, Extend(args.flow, current_caller(home), seconds, args.named_run))
    which = f"Run {args.named_run}" if args.named_run else "The run"
    sentence = f"{which} of {args.flow} has {format_duration(seconds)} more."
    print_result(args, sentence, flow=args.flow, seconds=seconds)
    return 0
