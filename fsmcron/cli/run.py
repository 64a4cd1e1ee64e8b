"""Run a flow now. It meets the same checks as a scheduled slot.

With --wait, the exit status is 0 if it succeeded, 1 if it failed, was killed or was lost, 3 if it
was skipped or missed, and 4 if it waits for you. A broken flow is not waited for: it exits 1.
--wait and --queue also work with the daemon down.

For a flow with items, --wait lists, and returns when each item taken has ended a run, waits for
you, or is held back by a pause, a budget or max_open. The status is then the first of 1, 4 and 3
that any item has. --dry-run runs the listing, and shows what it would take.

--trial is --wait with nothing delivered until you approve it: see fsmcron diff, and then approve or
reject. It takes one item, and passes a pause, a budget or the quota reserve as --force does, but
not a preflight.

examples:
  fsmcron run build-fixer
  fsmcron run build-fixer --trial
  fsmcron run build-fixer --wait --force
  git log -1 | fsmcron run reviewer --queue --payload -
"""

import argparse

from fsmcron.base import limits
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.cli.options import add_json_option, print_result
from fsmcron.cli.waiting import note_interrupts, opened_slot, print_outcome, print_row, wait_for_run
from fsmcron.control.caller import current_caller
from fsmcron.control.requests import ask_daemon, submit
from fsmcron.core.inputs import Queue, Run
from fsmcron.core.values import Payload
from fsmcron.log.payloads import store_payload
from fsmcron.log.reader import Log


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flow", metavar="FLOW")
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--wait", action="store_true", help="stream its output; Ctrl-C kills it")
    how.add_argument("--trial", action="store_true", help="run it once, and ask before delivering")
    how.add_argument("--queue", action="store_true", help="record an event, which is never dropped")
    how.add_argument("--dry-run", action="store_true", help="show what it may do, and run nothing")
    parser.add_argument(
        "--force", action="store_true", help="pass all but overlap, invalid and lock"
    )
    parser.add_argument(
        "--payload", metavar="FILE", help="for $FSMCRON_PAYLOAD; - is standard input"
    )
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    if args.queue and args.force:
        args.usage_error("--force cannot go with --queue: a queued event waits for the checks")
    if args.trial and args.force:
        args.usage_error("--force cannot go with --trial, which passes all but the preflight")
    args.wait |= args.trial
    if args.dry_run:
        from fsmcron.cli.dry_run import show

        return show(home, args.flow, as_json=args.json)
    home.create()
    by = current_caller(home)
    payload = _payload(home, args.payload, "queue" if args.queue else "manual")
    if args.queue:
        submit(home, Queue(args.flow, payload or Payload("queue"), by))
        print_result(args, f"Queued an event for {args.flow}.", flow=args.flow, queued=True)
        return 0
    request = Run(args.flow, by, args.force, payload, is_trial=args.trial)
    if args.wait:
        return _run_and_wait(args, home, request)
    if (events := ask_daemon(home, request)) is None:
        raise UserError("the daemon is not running; start it with fsmcron start, or use --wait")
    return print_outcome(args, Log.open(home), opened_slot(events))


def _run_and_wait(args: argparse.Namespace, home: Home, request: Run) -> int:
    from fsmcron.cli.waiting_items import print_outcomes, wait_for_items
    from fsmcron.control.taken_items import TakenItems

    interrupts, log, (id, by) = note_interrupts(), Log.open(home), (request.flow, request.by)
    slot = opened_slot(submit(home, request))
    taken = TakenItems(log.state, id, slot)
    row = wait_for_run(log, id, slot, by, interrupts, quiet=args.json, read=taken.read)
    if not ((spec := log.find(id).spec) and spec.has_items):
        return print_row(args, log, row)
    wait_for_items(log, id, taken, by, interrupts, quiet=args.json)
    return print_outcomes(args, log, row, taken.rows())


def _payload(home: Home, path: str | None, kind: str) -> Payload | None:
    if path is None:
        return None
    with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
        return store_payload(home, kind, file.read(limits.PAYLOAD_BYTES + 1))
