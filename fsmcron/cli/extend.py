"""Give a flow's live run more time before its timeout.

examples:
  fsmcron extend build-fixer 30m
"""

import argparse

from fsmcron.cli import view
from fsmcron.client.caller import current_caller
from fsmcron.client.requests import submit
from fsmcron.core.inputs import Extend
from fsmcron.flow.notation import format_duration, parse_duration
from fsmcron.home import Home


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flow", metavar="FLOW")
    parser.add_argument("duration", metavar="DURATION")
    view.add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    seconds = parse_duration(args.duration)
    submit(home, Extend(args.flow, current_caller(home), seconds))
    sentence = f"The run of {args.flow} has {format_duration(seconds)} more."
    view.report(args, sentence, flow=args.flow, seconds=seconds)
    return 0
