"""Answer a run's question, or ask it for changes.

The agent gets one more round in the same conversation, and its work is then checked again. This
also answers a question that is open in tmux. With the daemon down, it waits for that round.

examples:
  fsmcron reply r4f "Use the second option, and keep the old flag"
  fsmcron reply r4f - < review.txt
"""

import argparse

from fsmcron.agents.channel import steer
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.cli.answering import add_run_argument, add_wait_option, answer, run_meant, see_through
from fsmcron.cli.options import message_in
from fsmcron.cli.waiting import note_interrupts, print_outcome
from fsmcron.control.caller import current_caller
from fsmcron.control.requests import submit
from fsmcron.core.inputs import Note, Reply
from fsmcron.core.rights import check_person
from fsmcron.log.payloads import store_payload
from fsmcron.log.reader import Log


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    parser.add_argument("text", nargs="+", metavar="TEXT", help="- is standard input")
    add_wait_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    text, by, log = message_in(args), current_caller(home), Log.open(home)
    check_person(by, "reply to a run")
    slot = log.find(args.flow).slot_meant(run := run_meant(args, log))
    done = f"Replied to run {run} of {args.flow}."
    if not (slot and slot.in_tmux and slot.step.agent):
        reply = Reply(args.flow, by, run, store_payload(home, "reply", text.encode()))
        return answer(args, home, reply, done)
    if obstacle := steer(home.run_folder(run), text, is_reply=True):
        raise UserError(f"run {run} did not get the reply: {obstacle}; see fsmcron attach {run}")
    submit(home, Note(args.flow, by, "replied", run))
    if args.wait:
        return see_through(args, log, args.flow, run, note_interrupts())
    print_outcome(args, log, run, done)
    return 0
