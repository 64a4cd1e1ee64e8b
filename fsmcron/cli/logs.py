"""Print the output of a run, or of a flow's latest. An agent's is shown as a transcript.

examples:
  fsmcron logs build-fixer
  fsmcron logs build-fixer -f
  fsmcron logs r7k2 --raw
  fsmcron logs r7k2 --step checks
"""

import argparse
import os
import sys
from collections.abc import Callable

from fsmcron.agents.run_files import OUTPUT_FILE
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import plain
from fsmcron.cli.options import add_json_option
from fsmcron.core.state import FlowState
from fsmcron.log.reader import Log
from fsmcron.views import terminal
from fsmcron.views.history import Row, find_run, has_printed
from fsmcron.views.output import OutputPrinter
from fsmcron.views.output_tail import OutputTail
from fsmcron.views.rounds import rounds_of
from fsmcron.views.step_outputs import STEPS, step_outputs
from fsmcron.views.waiting import headline, latest_run, ways_to_answer

FAILED_CHECK = ("verify", "no_progress", "pr_checks")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flow", metavar="FLOW", help="or a run's id")
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "-f", "--follow", action="store_true", help="keep printing until it ends or waits for you"
    )
    what.add_argument(
        "--step",
        choices=STEPS,
        help="what that step printed; checks are verify, reviewers and CI, in every round",
    )
    parser.add_argument("--run", metavar="RUN", help="a run's id, from fsmcron history")
    parser.add_argument("--raw", action="store_true", help="the bytes as the run wrote them")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    log = Log.open(home)
    flow = log.find(args.flow)
    run_id = _choose_run(log, flow, args.run or args.named_run)
    is_live = any(slot.id == run_id for slot in flow.slots)
    if not is_live and not os.path.isdir(home.run_folder(run_id)):
        if has_printed(log, run_id):
            raise UserError(f"the output of run {run_id} is no longer kept")
        if sys.stderr.isatty():
            print(f"Run {run_id} printed nothing.", file=sys.stderr)
    if args.step:
        row = find_run(log, run_id)
        if not (row and _print_step(args, home, row, args.step)):
            print(f"Run {run_id} has no output from its {args.step}.", file=sys.stderr)
        return 0
    output = f"{home.run_folder(run_id)}/{OUTPUT_FILE}"
    if os.path.exists(output) and not os.path.isfile(output):
        raise UserError(f"the output of run {run_id} is lost: {output} is not a regular file")
    printer = _JsonLines(home, run_id) if args.json else OutputPrinter(home, run_id, raw=args.raw)
    printer.print_more()
    if args.follow and is_live:
        _follow(log, flow, run_id, printer.print_more)
    if isinstance(printer, _JsonLines):
        printer.finish()
    elif not args.raw and (row := find_run(log, run_id)):
        _print_rest(args, log, row, printer)
    return 0


def _print_rest(args: argparse.Namespace, log: Log, row: Row, printer: OutputPrinter) -> None:
    """What a step that failed it printed, each of its rounds, and where to go from here."""
    if row.reason in STEPS or row.rounds > 1:
        printer.end_line()
    if row.reason in STEPS:
        _print_step(args, log.home, row, row.reason)
    for round in rounds_of(log, row):
        _print_heading(str(round))
    sys.stdout.flush()
    notes = []
    may_have_failed = row.rounds > 1 or row.reason in FAILED_CHECK
    if may_have_failed and step_outputs(log.home, row, "checks"):
        notes.append(f"All that its checks said: fsmcron logs {row.slot} --step checks")
    flow = log.find(row.flow)
    if (slot := flow.slot_meant(row.slot)) and slot.state == "parked":
        notes += [headline(flow, slot), *ways_to_answer(slot)]
    for note in notes:
        print(plain(note, lines=True), file=sys.stderr)


def _print_step(args: argparse.Namespace, home: Home, row: Row, step: str) -> bool:
    outputs, run = step_outputs(home, row, step), row.slot or ""
    for title, name in outputs:
        if args.json:
            lines = _JsonLines(home, run, name, step=title)
            lines.print_more()
            lines.finish()
        elif args.raw:
            OutputPrinter(home, run, raw=True, name=name).print_more()
        else:
            _print_heading(f"{title}:")
            printer = OutputPrinter(home, run, name=name)
            printer.print_more()
            printer.end_line()
    return bool(outputs)


def _print_heading(text: str) -> None:
    print(terminal.paint(f"-- {plain(text)}", terminal.DIM))


class _JsonLines:
    """One object for each line of the output."""

    def __init__(self, home: Home, run: str, name: str = OUTPUT_FILE, **facts: str) -> None:
        self._facts = {"run": run, **facts}
        self._tail, self._unfinished = OutputTail(home, run, name), b""

    def print_more(self) -> None:
        while data := self._tail.read():
            *lines, self._unfinished = (self._unfinished + data).split(b"\n")
            self._print(lines)

    def finish(self) -> None:
        self._print([self._unfinished] if self._unfinished else [])

    def _print(self, lines: list[bytes]) -> None:
        texts = (line.decode(errors="replace") for line in lines)
        terminal.print_json_lines(self._facts | {"line": text} for text in texts)
        sys.stdout.flush()


def _choose_run(log: Log, flow: FlowState, asked: str | None) -> str:
    if not asked and not flow.last_run_id:
        raise UserError(f"{flow.id} has not run yet; fsmcron why {flow.id} says why")
    if asked and asked != flow.last_run_id:
        row = find_run(log, asked)
        if not row or row.flow != flow.id:
            raise UserError(f"{flow.id} has no run {asked}; fsmcron history {flow.id} lists them")
    return asked or latest_run(flow) or ""


def _follow(log: Log, flow: FlowState, run_id: str, print_more: Callable[[], None]) -> None:
    from fsmcron.control.follow import follow
    from fsmcron.control.protocol import daemon_pid
    from fsmcron.keeper import journal

    for _ in follow(log, drive=False):
        slot = next((slot for slot in flow.slots if slot.id == run_id), None)
        is_alive = slot and slot.process and journal.is_alive(log.home.journal(slot.process.id))
        print_more()
        if not slot or slot.state == "parked" or (not is_alive and daemon_pid(log.home) is None):
            return
