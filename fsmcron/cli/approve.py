"""Deliver exactly what a run's checks passed, or try a delivery again. The agent does not run.

If the run's files have changed since they were checked, they are checked again, and you are asked
again. With the daemon down, this command does the delivery itself.

examples:
  fsmcron approve r4f
  fsmcron approve r4f --change 1a2b3c4d --wait
"""

import argparse
import re
from contextlib import suppress

from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.cli.answering import add_run_argument, add_wait_option, answer, run_meant
from fsmcron.control.caller import current_caller
from fsmcron.core.inputs import Approve
from fsmcron.core.rights import check_person
from fsmcron.log.reader import Log
from fsmcron.views.patch import worktree_change
from fsmcron.views.waiting import answerable


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    parser.add_argument(
        "--change",
        type=_change_id,
        metavar="ID",
        help="only if this is still its change, as diff or the alert named it",
    )
    add_wait_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    log, by = Log.open(home), current_caller(home)
    check_person(by, "approve a run")
    run = run_meant(args, log)
    done = f"Approved run {run} of {args.flow}."
    if _is_edited(log, args.flow, run):
        done = (
            f"The files of run {run} have changed since they were checked. "
            "They are checked again, and you will be asked again."
        )
    return answer(args, home, Approve(args.flow, by, run, args.change), done)


def _change_id(text: str) -> str:
    """An empty one, as from a variable that was never set, would match every change."""
    if not re.fullmatch("[0-9a-fA-F]{4,64}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a change's id, such as 1a2b3c4d")
    return text.lower()


def _is_edited(log: Log, flow: str, run: str) -> bool:
    """This only chooses the words. The run's own next step decides, and reports any fault."""
    with suppress(UserError, OSError):
        change = worktree_change(log, run)
        return bool(change and change.is_edited(answerable(log.find(flow), run)))
    return False
