"""What `approve`, `reject`, `reply` and `diff` share: which run is meant, and seeing it through."""

import argparse

from fsmcron.base.home import Home
from fsmcron.cli.options import add_json_option, report
from fsmcron.cli.waiting import note_interrupts, print_outcome, tidy_up, wait_for_run
from fsmcron.control.follow import follow
from fsmcron.control.protocol import daemon_pid
from fsmcron.control.requests import submit
from fsmcron.core.inputs import Approve, Reject, Reply
from fsmcron.core.state import FlowState
from fsmcron.log.reader import Log


def add_run_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flow", metavar="RUN", help="or its flow, if only one run can be meant")
    add_json_option(parser)


def add_wait_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--wait", action="store_true", help="wait for its end, as run --wait does")


def run_meant(args: argparse.Namespace, log: Log) -> str:
    return args.named_run or log.find(args.flow).run_meant()


def answer(
    args: argparse.Namespace, home: Home, request: Approve | Reject | Reply, done: str
) -> int:
    """With no daemon, nobody else would take the run on, so this waits for as long as it works."""
    log, run = Log.open(home), request.run
    flow = log.find(request.flow)
    for _ in follow(log):  # a look at a pull request's checks is over in a moment
        if not ((slot := flow.slot_meant(run)) and slot.process and slot.step.kind == "follow"):
            break
    must_wait = not isinstance(request, Reject) and (args.wait or daemon_pid(home) is None)
    interrupts = note_interrupts() if must_wait else []
    submit(home, request)
    log.catch_up()
    if not must_wait:
        tidy_up(log, flow.id)
        report(args, f"{done} run {run} of {flow.id}.", flow=flow.id, run=run)
        return 0
    if args.wait:
        wait_for_run(log, flow.id, run, request.by, interrupts, quiet=True)
    else:
        _wait_while_at_work(log, flow, run, interrupts)
    return print_outcome(args, log, run)


def _wait_while_at_work(log: Log, flow: FlowState, run: str, interrupts: list[int]) -> None:
    for _ in follow(log):
        if interrupts or not ((slot := flow.slot_meant(run)) and slot.process):
            tidy_up(log, flow.id)
            return
