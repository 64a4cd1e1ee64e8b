"""Run a flow now. It meets the same checks as a scheduled slot.

With --wait, the exit status is 0 if it succeeded, 1 if it failed, was killed or was lost, 3 if it
was skipped or missed, and 4 if it waits for you. A broken flow is not waited for: it exits 1.
--wait and --queue also work with the daemon down.

examples:
  fsmcron run build-fixer
  fsmcron run build-fixer --wait --force
  git log -1 | fsmcron run reviewer --queue --payload -
"""

import argparse

from fsmcron.base import limits
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.cli.options import add_json_option, report
from fsmcron.cli.waiting import note_interrupts, print_outcome, wait_for_run
from fsmcron.control.caller import current_caller
from fsmcron.control.requests import ask_daemon, submit
from fsmcron.core.events import Event, Opened
from fsmcron.core.inputs import Queue, Run
from fsmcron.core.values import Payload
from fsmcron.log.payloads import store_payload
from fsmcron.log.reader import Log


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flow", metavar="FLOW")
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--wait", action="store_true", help="stream its output; Ctrl-C kills it")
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
    if args.dry_run:
        from fsmcron.cli.dry_run import show

        return show(home, args.flow, as_json=args.json)
    home.create()
    by = current_caller(home)
    payload = _payload(home, args.payload, "queue" if args.queue else "manual")
    if args.queue:
        submit(home, Queue(args.flow, payload or Payload("queue"), by))
        report(args, f"Queued an event for {args.flow}.", flow=args.flow, queued=True)
        return 0
    interrupts = note_interrupts() if args.wait else []
    request = Run(args.flow, by, args.force, payload)
    events = submit(home, request) if args.wait else ask_daemon(home, request)
    if events is None:
        raise UserError("the daemon is not running; start it with fsmcron start, or use --wait")
    slot, log = _opened(events), Log.open(home)
    if args.wait:
        wait_for_run(log, args.flow, slot, by, interrupts, quiet=args.json)
    return print_outcome(args, log, slot)


def _payload(home: Home, path: str | None, kind: str) -> Payload | None:
    if path is None:
        return None
    with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
        return store_payload(home, kind, file.read(limits.PAYLOAD_BYTES + 1))


def _opened(events: list[Event]) -> str:
    return next(event.slot for event in events if isinstance(event, Opened) and event.by)
