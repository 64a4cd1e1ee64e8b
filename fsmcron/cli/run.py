"""Run a flow now. It meets the same checks as a scheduled slot.

With --wait, the exit status is 0 if it succeeded, 1 if it failed, was killed or was lost, and 3
if it was skipped or missed. A broken flow is not waited for: it exits 1. --wait and --queue also
work with the daemon down.

examples:
  fsmcron run build-fixer
  fsmcron run build-fixer --wait --force
  git log -1 | fsmcron run reviewer --queue --payload -
"""

import argparse
import signal
import sys

from fsmcron.base import limits
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import plain
from fsmcron.cli.options import add_json_option, report
from fsmcron.control.caller import current_caller
from fsmcron.control.follow import follow
from fsmcron.control.protocol import daemon_pid
from fsmcron.control.requests import ask_daemon, submit
from fsmcron.core.events import Event, Opened
from fsmcron.core.inputs import Kill, Queue, Run
from fsmcron.core.values import Caller, Payload
from fsmcron.log.payloads import store_payload
from fsmcron.log.reader import Log
from fsmcron.views import terminal
from fsmcron.views.history import Row, find_run
from fsmcron.views.output import OutputPrinter

EXIT_STATUS = {"succeeded": 0, "held": 0, "running": 0, "skipped": 3, "missed": 3}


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
    # Noted, not raised: an interrupt must not land between logging a run and starting it.
    interrupts: list[int] = []
    if args.wait:
        signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
    request = Run(args.flow, by, args.force, payload)
    events = submit(home, request) if args.wait else ask_daemon(home, request)
    if events is None:
        raise UserError("the daemon is not running; start it with fsmcron start, or use --wait")
    slot, log = _opened(events), Log.open(home)
    if args.wait:
        _wait(log, args.flow, slot, by, interrupts, quiet=args.json)
        _tidy_up(log, args.flow)
    row = find_run(log, slot)
    assert row is not None
    if args.json:
        terminal.print_json(row.to_json(log.state.zone))
    else:
        print(_sentence(row), file=sys.stderr if args.wait else sys.stdout)
    return EXIT_STATUS.get(row.outcome, 1) if args.wait or not row.attempts else 0


def _payload(home: Home, path: str | None, kind: str) -> Payload | None:
    if path is None:
        return None
    with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
        return store_payload(home, kind, file.read(limits.PAYLOAD_BYTES + 1))


def _opened(events: list[Event]) -> str:
    return next(event.slot for event in events if isinstance(event, Opened) and event.by)


def _wait(
    log: Log, flow_id: str, slot_id: str, by: Caller, interrupts: list[int], *, quiet: bool
) -> None:
    printer, flow = OutputPrinter(log.home, slot_id), log.find(flow_id)
    said = None
    for _ in follow(log):
        slot = next((slot for slot in flow.slots if slot.id == slot_id), None)
        if not quiet:
            printer.print_more()
        if not slot:
            return
        if slot.held == "invalid" and not slot.process:
            # Only a person ends this hold, and a slot left behind would start unasked when they do.
            submit(log.home, Kill(flow_id, by, slot_id))
            print(f"fsmcron: {flow_id} is broken: {plain(slot.detail or '')}", file=sys.stderr)
            continue
        if interrupts:
            interrupts.clear()
            submit(log.home, Kill(flow_id, by, slot_id))
        news = None
        if slot.held and slot.held != "health_check":
            news = f"held for {slot.held}: {slot.detail}"
        elif slot.in_tmux:
            news = f"running in tmux; join it with fsmcron attach {flow_id}"
        if news and news != said:
            print(f"{flow_id}: {plain(said := news)}", file=sys.stderr)


def _tidy_up(log: Log, flow_id: str) -> None:
    spec = log.find(flow_id).spec
    if spec and spec.context.worktree and daemon_pid(log.home) is None:
        from fsmcron.runner.worktrees import sweep

        sweep(log.home)


def _sentence(row: Row) -> str:
    if row.outcome == "running" or row.reason in ("at_gate", "health_check"):
        doing = "has started" if row.outcome == "running" else "is at its gates"
        return f"{row.flow} {doing}, as run {row.slot}."
    why = f" ({row.reason}): {plain(row.detail or '')}" if row.reason else "."
    return f"{row.flow} {row.outcome}{why}"
