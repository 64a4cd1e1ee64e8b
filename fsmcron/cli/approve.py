"""Deliver exactly what a run's checks passed, or try a delivery again. The agent does not run.

If the run's tree has changed since it was checked, it is checked again, and you are asked again.

examples:
  fsmcron approve r4f
  fsmcron approve r4f --change 1a2b3c4d --wait
"""

import argparse

from fsmcron.base.home import Home
from fsmcron.cli.answering import add_run_argument, add_wait_option, answer, run_meant
from fsmcron.control.caller import current_caller
from fsmcron.core.inputs import Approve
from fsmcron.log.reader import Log


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    parser.add_argument("--change", metavar="ID", help="only if this is still its change")
    add_wait_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    run = run_meant(args, Log.open(home))
    return answer(
        args, home, Approve(args.flow, current_caller(home), run, args.change), "Approved"
    )
