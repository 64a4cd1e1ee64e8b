"""Mend a damaged event log: keep the original, save every whole record, and log the gap.

A slot that a lost record may have launched is never launched again. Stop the daemon first.

examples:
  fsmcron stop && fsmcron repair && fsmcron start
"""

import argparse
import time

from fsmcron.base.disk import try_lock
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import plain, plural
from fsmcron.cli.options import add_json_option
from fsmcron.control.caller import current_caller
from fsmcron.core.rights import check_control
from fsmcron.core.state import State
from fsmcron.log.repair import repair
from fsmcron.views import terminal

MOST_LISTED = 10


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    check_control(State(), current_caller(home), None)
    home.create()
    if try_lock(home.writer_lock) is None:
        raise UserError("the log is being written; stop the daemon first, with fsmcron stop")
    outcome = repair(home, time.time())
    if args.json:
        terminal.print_json(outcome)
    elif not outcome.original:
        print("The log is whole; there is nothing to repair.")
    else:
        print(f"Saved {plural(outcome.saved, 'record')}, and lost {len(outcome.lost)}.")
        if outcome.lost:
            numbers = ", ".join(map(str, outcome.lost[:MOST_LISTED]))
            more = ", ..." if len(outcome.lost) > MOST_LISTED else ""
            print(f"The gap is logged, at {numbers}{more}.")
            print("If a job, a pause or a cursor was in it, set that again: see fsmcron status.")
        print(plain(f"The original is kept in {outcome.original}."))
    return 0
