"""End a run that is waiting, or give up one that was not delivered.

Its worktree is kept if that holds work, and a pull request that it has opened stays open.

examples:
  fsmcron reject r4f
"""

import argparse
import os

from fsmcron.base.home import Home
from fsmcron.cli.answering import add_run_argument, run_meant, submit_answer
from fsmcron.cli.waiting import print_outcome, tidy_up
from fsmcron.control.caller import current_caller
from fsmcron.core.inputs import Reject
from fsmcron.log.reader import Log
from fsmcron.views.history import find_run


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    log = Log.open(home)
    run = run_meant(args, log)
    submit_answer(log, Reject(args.flow, current_caller(home), run))
    tidy_up(log, args.flow)
    lines = [f"Rejected run {run} of {args.flow}."]
    if (row := find_run(log, run)) and os.path.isdir(row.worktree(home)):
        lines.append(f"Any work that it has not pushed is kept: fsmcron worktrees {args.flow}")
    if row and row.pull_request in log.find(args.flow).pull_requests:
        lines.append(f"Its pull request stays open: {row.pull_request}")
    print_outcome(args, log, run, "\n".join(lines))
    return 0
