"""Wait for a run to end or to need a person, and say how it stands. It works with no daemon too."""

import argparse
import signal
import sys

from fsmcron.base.text import plain
from fsmcron.control.follow import follow
from fsmcron.control.protocol import daemon_pid
from fsmcron.control.requests import submit
from fsmcron.core.inputs import Kill
from fsmcron.core.remedies import how_to_answer
from fsmcron.core.values import PERSON_REASONS, Caller
from fsmcron.log.reader import Log
from fsmcron.views import terminal
from fsmcron.views.history import Row, find_run
from fsmcron.views.output import OutputPrinter

EXIT_STATUS = {"succeeded": 0, "held": 0, "running": 0, "skipped": 3, "missed": 3}
NEEDS_PERSON = 4


def note_interrupts() -> list[int]:
    """Noted, not raised: an interrupt must not land between logging a step and starting it."""
    interrupts: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
    return interrupts


def wait_for_run(
    log: Log, flow_id: str, slot_id: str, by: Caller, interrupts: list[int], *, quiet: bool
) -> None:
    """An interrupt kills the run."""
    printer, flow = OutputPrinter(log.home, slot_id), log.find(flow_id)
    said = None
    for _ in follow(log):
        slot = next((slot for slot in flow.slots if slot.id == slot_id), None)
        if not quiet:
            printer.print_more()
        if not slot or slot.state == "parked":
            tidy_up(log, flow_id)
            return
        if slot.held == "invalid" and slot.state != "resuming":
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


def print_outcome(args: argparse.Namespace, log: Log, slot: str) -> int:
    """Returns the exit status, which tells of the outcome only with --wait or if nothing ran."""
    row = find_run(log, slot)
    assert row is not None
    needs_person = row.outcome == "held" and row.reason in PERSON_REASONS
    if args.json:
        terminal.print_json(row.to_json(log.state.zone))
    else:
        is_undelivered = any(each.id == slot for each in log.find(row.flow).undelivered)
        ways = how_to_answer(row.reason, slot) if needs_person or is_undelivered else []
        print(_sentence(row), *ways, sep="\n", file=sys.stderr if args.wait else sys.stdout)
    if row.attempts and not args.wait:
        return 0
    return NEEDS_PERSON if needs_person else EXIT_STATUS.get(row.outcome, 1)


def tidy_up(log: Log, flow_id: str) -> None:
    spec = log.find(flow_id).spec
    if spec and spec.context.worktree and daemon_pid(log.home) is None:
        from fsmcron.runner.worktrees import sweep

        sweep(log.home)


def _sentence(row: Row) -> str:
    if row.outcome == "running" or row.reason in ("at_gate", "health_check"):
        doing = "has started" if row.outcome == "running" else "is at its gates"
        return f"{row.flow} {doing}, as run {row.slot}."
    why = f" ({row.reason}): {plain(row.detail or '')}" if row.reason else "."
    link = f"\n{plain(row.pull_request)}" if row.pull_request else ""
    return f"{row.flow} {row.outcome}{why}{link}"
