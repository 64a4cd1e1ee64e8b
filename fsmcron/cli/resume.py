"""End a flow's pause, and clear its failure count.

examples:
  fsmcron resume build-fixer
  fsmcron resume digest 'review-*'
  fsmcron resume --all
"""

import argparse

from fsmcron.base.home import Home
from fsmcron.base.text import plural
from fsmcron.cli.options import add_json_option, print_result
from fsmcron.cli.several_flows import add_flows_argument, chosen_flows, submit_each
from fsmcron.control.caller import current_caller
from fsmcron.control.requests import submit
from fsmcron.core.events import Resumed
from fsmcron.core.inputs import Resume


def configure(parser: argparse.ArgumentParser) -> None:
    add_flows_argument(parser, "the flows that pause --all paused")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    by, refusal = current_caller(home), None
    if args.all:
        resumed = [it.flow for it in submit(home, Resume(by, None)) if isinstance(it, Resumed)]
        sentences = [f"Resumed {plural(len(resumed), 'flow')}."]
    else:
        ids, _ = chosen_flows(home, args.flows, lambda flow: bool(flow.pause))
        done, refusal = submit_each(home, ids, lambda id: Resume(by, id))
        resumed = [it.flow for events in done.values() for it in events if isinstance(it, Resumed)]
        sentences = [f"Resumed {', '.join(resumed)}."] if resumed else []
        sentences += [f"{id} was not paused." for id in done if id not in resumed]
    print_result(args, " ".join(sentences) or "No flow that matches is paused.", resumed=resumed)
    if refusal:
        raise refusal
    return 0
