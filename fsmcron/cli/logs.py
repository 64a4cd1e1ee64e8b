"""Print the output of a flow's latest run. An agent's is shown as a transcript.

examples:
  fsmcron logs build-fixer
  fsmcron logs build-fixer -f
  fsmcron logs build-fixer --run r7k2 --raw
"""

import argparse
import os
import sys
from collections.abc import Callable

from fsmcron.agents.run_files import DELIVERY_OUTPUT, SETUP_OUTPUT
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import plain
from fsmcron.cli.options import add_json_option
from fsmcron.core.state import FlowState
from fsmcron.log.reader import Log
from fsmcron.views import terminal
from fsmcron.views.output import OutputPrinter
from fsmcron.views.output_tail import OutputTail

FAILED_STEP_OUTPUT = {"setup": SETUP_OUTPUT, "delivery": DELIVERY_OUTPUT}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flow", metavar="FLOW")
    parser.add_argument("-f", "--follow", action="store_true", help="keep printing until it ends")
    parser.add_argument("--run", metavar="RUN", help="a run's id, from fsmcron history")
    parser.add_argument("--raw", action="store_true", help="the bytes as the run wrote them")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    log = Log.open(home)
    flow = log.find(args.flow)
    run_id = _choose_run(log, flow, args.run or args.named_run)
    is_live = any(slot.id == run_id for slot in flow.slots)
    if not is_live and not os.path.isdir(home.run_folder(run_id)):
        raise UserError(f"the output of run {run_id} is no longer kept")
    output = f"{home.run_folder(run_id)}/output"
    if os.path.exists(output) and not os.path.isfile(output):
        raise UserError(f"the output of run {run_id} is lost: {output} is not a regular file")
    printer = _JsonLines(home, run_id) if args.json else OutputPrinter(home, run_id, raw=args.raw)
    printer.print_more()
    if args.follow and is_live:
        _follow(log, flow, run_id, printer.print_more)
    if isinstance(printer, _JsonLines):
        printer.finish()
    elif not args.raw:
        _print_rest(log, run_id)
    return 0


def _print_rest(log: Log, run: str) -> None:
    """What its other steps printed, if one of them failed it, and then each of its rounds."""
    from fsmcron.views.history import find_run
    from fsmcron.views.rounds import rounds_of

    if not (row := find_run(log, run)):
        return
    if name := FAILED_STEP_OUTPUT.get(row.reason or "") if row.outcome == "failed" else None:
        OutputPrinter(log.home, run, name=name).print_more()
    for round in rounds_of(log, row):
        print(terminal.paint(f"-- {plain(str(round))}", terminal.DIM))


class _JsonLines:
    """One object for each line of the output."""

    def __init__(self, home: Home, run: str) -> None:
        self._run, self._tail, self._unfinished = run, OutputTail(home, run), b""

    def print_more(self) -> None:
        while data := self._tail.read():
            *lines, self._unfinished = (self._unfinished + data).split(b"\n")
            self._print(lines)

    def finish(self) -> None:
        self._print([self._unfinished] if self._unfinished else [])

    def _print(self, lines: list[bytes]) -> None:
        texts = (line.decode(errors="replace") for line in lines)
        terminal.print_json_lines({"run": self._run, "line": text} for text in texts)
        sys.stdout.flush()


def _choose_run(log: Log, flow: FlowState, asked: str | None) -> str:
    if not asked and not flow.last_run_id:
        raise UserError(f"{flow.id} has not run yet; fsmcron why {flow.id} says why")
    if asked and asked != flow.last_run_id:
        from fsmcron.views.history import find_run

        row = find_run(log, asked)
        if not row or row.flow != flow.id:
            raise UserError(f"{flow.id} has no run {asked}; fsmcron history {flow.id} lists them")
    return asked or flow.last_run_id or ""


def _follow(log: Log, flow: FlowState, run_id: str, print_more: Callable[[], None]) -> None:
    from fsmcron.control.follow import follow
    from fsmcron.control.protocol import daemon_pid
    from fsmcron.keeper import journal

    for _ in follow(log, drive=False):
        slot = next((slot for slot in flow.slots if slot.id == run_id), None)
        is_alive = slot and slot.process and journal.is_alive(log.home.journal(slot.process.id))
        print_more()
        if not slot or (not is_alive and daemon_pid(log.home) is None):
            return
