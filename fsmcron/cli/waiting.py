"""Wait for a run to end or to need a person, and say how it stands. It works with no daemon too."""

import argparse
import signal
import sys
from collections.abc import Iterator

from fsmcron.base.text import plain
from fsmcron.control.follow import follow
from fsmcron.control.protocol import daemon_pid
from fsmcron.control.requests import submit
from fsmcron.core.inputs import Kill
from fsmcron.core.values import PERSON_REASONS, Caller
from fsmcron.log.reader import Log
from fsmcron.views import terminal
from fsmcron.views.history import Row, find_run
from fsmcron.views.output import OutputPrinter
from fsmcron.views.waiting import answerable, headline, parked_slots, waits_for, ways_to_answer

EXIT_STATUS = {"succeeded": 0, "held": 0, "running": 0, "skipped": 3, "missed": 3}
NEEDS_PERSON = 4


def note_interrupts() -> list[int]:
    """Noted, not raised: an interrupt must not land between logging a step and starting it."""
    interrupts: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
    return interrupts


def wait_for_run(
    log: Log,
    flow_id: str,
    slot_id: str,
    owner: Caller | None,
    interrupts: list[int],
    *,
    quiet: bool,
) -> None:
    """An interrupt kills a run that has an `owner`, who started it. Any other is left to go on."""
    printer, flow = OutputPrinter(log.home, slot_id), log.find(flow_id)
    said = None
    for _ in follow(log):
        slot = flow.slot_meant(slot_id)
        if not quiet:
            printer.print_more()
        if not slot or slot.state == "parked" or (interrupts and not owner):
            tidy_up(log, flow_id)
            return
        if owner and slot.held == "invalid" and slot.state != "resuming":
            # Only a person ends this hold, and a slot left behind would start unasked when they do.
            submit(log.home, Kill(flow_id, owner, slot_id))
            print(f"fsmcron: {flow_id} is broken: {plain(slot.detail or '')}", file=sys.stderr)
            continue
        if owner and interrupts:
            interrupts.clear()
            submit(log.home, Kill(flow_id, owner, slot_id))
        news = None
        if slot.held and slot.held != "health_check":
            news = f"held for {slot.held}: {slot.detail}"
        elif slot.in_tmux:
            news = f"running in tmux; join it with fsmcron attach {flow_id}"
        if news and news != said:
            print(f"{flow_id}: {plain(said := news)}", file=sys.stderr)


def print_outcome(args: argparse.Namespace, log: Log, run: str, words: str | None = None) -> int:
    """The run's row, or else these `words`, or else how it stands.

    Returns the exit status, which tells of the outcome only with --wait or if nothing ran.
    """
    row, is_waited_for = find_run(log, run), getattr(args, "wait", False)
    assert row is not None
    if args.json:
        terminal.print_json(row.to_json(log.state.zone))
    else:
        text = plain(words or "\n".join(_standing(log, row)), lines=True)
        print(text, file=sys.stderr if is_waited_for else sys.stdout)
    if row.attempts and not is_waited_for:
        return 0
    needs_person = row.outcome == "held" and row.reason in PERSON_REASONS
    return NEEDS_PERSON if needs_person else EXIT_STATUS.get(row.outcome, 1)


def tidy_up(log: Log, flow_id: str) -> None:
    spec = log.find(flow_id).spec
    if spec and spec.context.worktree and daemon_pid(log.home) is None:
        from fsmcron.runner.worktrees import sweep

        sweep(log.home)


def _standing(log: Log, row: Row) -> Iterator[str]:
    flow = log.find(row.flow)
    slot = answerable(flow, row.slot)
    is_parked = slot and slot.state == "parked"
    yield headline(flow, slot) if slot and is_parked else _sentence(row)
    if row.pull_request:
        yield f"Its pull request: {plain(row.pull_request)}"
    if slot and waits_for(slot):
        yield from ways_to_answer(slot)
    elif slot and daemon_pid(log.home) is None:
        yield "The daemon is not running, so it goes no further until: fsmcron start"
    elif row.reason == "overlap":
        yield from (headline(flow, each) for each in parked_slots(flow))
        yield from (way for each in parked_slots(flow) for way in ways_to_answer(each))


def _sentence(row: Row) -> str:
    if row.outcome == "running" or row.reason in ("at_gate", "health_check"):
        doing = "has started" if row.outcome == "running" else "is at its gates"
        return f"{row.flow} {doing}, as run {row.slot}."
    why = f" ({row.reason}): {plain(row.detail or '')}" if row.reason else "."
    return f"{row.flow} {row.outcome}{why}"
