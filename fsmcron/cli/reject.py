"""End a run that is waiting, and deliver no more of it.

Its worktree is kept if that holds work, and a pull request that it has opened stays open.

examples:
  fsmcron reject r4f
"""

import argparse

from fsmcron.base.home import Home
from fsmcron.cli.answering import add_run_argument, answer, run_meant
from fsmcron.control.caller import current_caller
from fsmcron.core.inputs import Reject
from fsmcron.log.reader import Log


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    run = run_meant(args, Log.open(home))
    return answer(args, home, Reject(args.flow, current_caller(home), run), "Rejected")
