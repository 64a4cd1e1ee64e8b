"""What `approve`, `reject`, `reply` and `diff` share: which run is meant, and seeing it through."""

import argparse

from fsmcron.base.home import Home
from fsmcron.cli.options import add_json_option
from fsmcron.cli.waiting import note_interrupts, print_outcome, tidy_up, wait_for_run
from fsmcron.control.follow import follow
from fsmcron.control.protocol import daemon_pid
from fsmcron.control.requests import submit
from fsmcron.core.inputs import Approve, Reject, Reply
from fsmcron.log.reader import Log
from fsmcron.views.waiting import waiting_run

INTERRUPTED = 130


def add_run_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "flow", metavar="RUN", help="a run's id, or its flow's if only one run can be meant"
    )
    add_json_option(parser)


def add_wait_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--wait",
        action="store_true",
        help="wait until it ends or needs you again, and exit as run --wait does",
    )


def run_meant(args: argparse.Namespace, log: Log) -> str:
    return args.named_run or waiting_run(log.find(args.flow))


def submit_answer(log: Log, request: Approve | Reject | Reply) -> None:
    flow = log.find(request.flow)
    for _ in follow(log):  # a look at a pull request's checks is over in a moment
        slot = flow.slot_meant(request.run)
        if not (slot and slot.process and slot.step.kind == "follow"):
            break
    submit(log.home, request)
    log.catch_up()


def answer(args: argparse.Namespace, home: Home, request: Approve | Reply, done: str) -> int:
    """With no daemon, nobody else would take the run on, so this waits for as long as it works."""
    log, run = Log.open(home), request.run
    must_wait = args.wait or daemon_pid(home) is None
    interrupts = note_interrupts() if must_wait else []
    submit_answer(log, request)
    if must_wait:
        return see_through(args, log, request.flow, run, interrupts)
    print_outcome(args, log, run, f"{done}\nTo see how it goes: fsmcron why {run}")
    return 0


def see_through(
    args: argparse.Namespace, log: Log, flow: str, run: str, interrupts: list[int]
) -> int:
    """An interrupt ends only the waiting, since this command did not start the run."""
    if args.wait:
        wait_for_run(log, flow, run, None, interrupts, quiet=True)
    else:
        _wait_while_at_work(log, flow, run, interrupts)
    status = print_outcome(args, log, run)
    return INTERRUPTED if interrupts else status


def _wait_while_at_work(log: Log, flow_id: str, run: str, interrupts: list[int]) -> None:
    flow = log.find(flow_id)
    for _ in follow(log):
        slot = flow.slot_meant(run)
        if interrupts or not (slot and slot.process):
            tidy_up(log, flow_id)
            return
