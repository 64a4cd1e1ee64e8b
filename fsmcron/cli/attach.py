"""Join a flow's live run in tmux. Ctrl-b d detaches, and the run carries on.

Inside another tmux, press Ctrl-b twice. While you are attached, the run's timeout stands still.

examples:
  fsmcron attach build-fixer
  ssh -t desk fsmcron attach build-fixer
"""

import argparse
import os
import time

from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.control.caller import current_caller
from fsmcron.core.rights import check_control
from fsmcron.keeper import journal
from fsmcron.log.reader import Log
from fsmcron.runner import sessions
from fsmcron.views.item_names import name_to_type
from fsmcron.views.waiting import refuse_if_waiting


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flow", metavar="FLOW")


def run(args: argparse.Namespace, home: Home) -> int:
    log = Log.open(home)
    check_control(log.state, current_caller(home), None)
    refuse_if_waiting(flow := log.find(args.flow), args.named_run, "is not running")
    slot, process = sessions.interactive_run(home, flow, args.named_run)
    if not os.isatty(0):
        name = name_to_type(flow, slot)
        raise UserError(f"attach needs a terminal; over SSH, use ssh -t HOST fsmcron attach {name}")
    path = home.journal(process.id)
    while journal.is_alive(path) and "job" not in journal.read_at(path):
        time.sleep(0.02)  # it has only just been launched, and has no session yet
    sessions.attach(home, sessions.session_of(home, flow, slot))
