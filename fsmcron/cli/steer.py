"""Send a message to a flow's agent in tmux, without attaching.

It arrives as a message and as nothing else: not as a ! shell line, a /command or the answer to a
dialog. It is refused while a dialog is open or someone's unsent text is in the input box.

examples:
  fsmcron steer build-fixer "leave the vendored packages alone"
  git diff | fsmcron steer build-fixer -
"""

import argparse

from fsmcron.agents.channel import steer
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.cli.options import add_json_option, message_in, print_result
from fsmcron.control.caller import current_caller
from fsmcron.control.requests import submit
from fsmcron.core.inputs import Note
from fsmcron.core.rights import check_steer
from fsmcron.log.reader import Log
from fsmcron.runner.sessions import interactive_run
from fsmcron.views.item_names import name_to_type
from fsmcron.views.waiting import refuse_if_waiting


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flow", metavar="FLOW")
    parser.add_argument("text", nargs="+", metavar="TEXT", help="- is standard input")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    text = message_in(args)
    by, log = current_caller(home), Log.open(home)
    flow = log.find(args.flow)
    check_steer(by, flow, flow.slot_meant(args.named_run))
    refuse_if_waiting(flow, args.named_run, "is not running")
    slot, _ = interactive_run(home, flow, args.named_run)
    attach = f"join it with fsmcron attach {name_to_type(flow, slot)}"
    if obstacle := steer(home.run_folder(slot.id), text):
        raise UserError(f"{args.flow} did not get the message: {obstacle}; {attach}")
    submit(home, Note(args.flow, by, "steered", slot.id))
    print_result(args, f"Sent to {args.flow}.", flow=args.flow, run=slot.id, sent=True)
    return 0
