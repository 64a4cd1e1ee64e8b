"""Skip a flow's slots until it is resumed. A live run finishes; events and one-shots wait.

A glob passes over the flows that are paused already with no end.

examples:
  fsmcron pause build-fixer
  fsmcron pause build-fixer --until 2h
  fsmcron pause digest 'review-*'
  fsmcron pause --all --until 2027-08-16T08:00
"""

import argparse
import time

from fsmcron.base.home import Home
from fsmcron.base.text import plural
from fsmcron.cli.options import add_json_option, print_result
from fsmcron.cli.several_flows import add_flows_argument, chosen_flows, submit_each
from fsmcron.control.caller import current_caller
from fsmcron.control.requests import submit
from fsmcron.core.events import Paused
from fsmcron.core.inputs import Pause
from fsmcron.schedule.when import parse_when, user_zone


def configure(parser: argparse.ArgumentParser) -> None:
    add_flows_argument(parser, "every flow that is not paused already")
    parser.add_argument("--until", metavar="TIME", help='resume then, such as 2h or "Aug 16 8am"')
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    until = None if args.until is None else parse_when(args.until, time.time(), user_zone())
    by, refusal, passed_over = current_caller(home), None, list[str]()
    if args.all:
        events = submit(home, Pause(by, None, until))
        paused = [event.flow for event in events if isinstance(event, Paused)]
        what = plural(len(paused), "flow")
    else:
        ids, passed_over = chosen_flows(
            home, args.flows, lambda flow: not flow.pause or bool(flow.pause.until)
        )
        done, refusal = submit_each(home, ids, lambda id: Pause(by, id, until))
        paused, what = list(done), ", ".join(done)
    end = user_zone().iso(until) if until else None
    sentences = [f"Paused {what}{f' until {end}' if end else ''}."] if what else []
    if passed_over:
        sentences.append(f"Passed over {', '.join(passed_over)}: paused already, with no end.")
    print_result(args, " ".join(sentences), paused=paused, until=end, passed_over=passed_over)
    if refusal:
        raise refusal
    return 0
