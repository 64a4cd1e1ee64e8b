"""Wait for a run to end or to need a person, and say how it stands. It works with no daemon too."""

import argparse
import signal
import sys
from collections.abc import Callable, Iterator

from fsmcron.base.text import plain
from fsmcron.control.follow import follow
from fsmcron.control.protocol import daemon_pid
from fsmcron.control.requests import submit
from fsmcron.core.events import Event, Opened
from fsmcron.core.inputs import Kill
from fsmcron.core.state import FlowState, Slot
from fsmcron.core.values import PERSON_REASONS, Caller
from fsmcron.log.reader import Log
from fsmcron.views import terminal
from fsmcron.views.history import Row, find_run
from fsmcron.views.item_names import name_to_type, short_key
from fsmcron.views.output import OutputPrinter
from fsmcron.views.waiting import answerable, blocking_slots, headline, waits_for, ways_to_answer

EXIT_STATUS = {"succeeded": 0, "held": 0, "running": 0, "skipped": 3, "missed": 3}
NEEDS_PERSON = 4


def note_interrupts() -> list[int]:
    """Noted, not raised: an interrupt must not land between logging a step and starting it."""
    interrupts: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
    return interrupts


def opened_slot(events: list[Event]) -> str:
    """The one that a request for a run has opened."""
    return next(event.slot for event in events if isinstance(event, Opened) and event.by)


def wait_for_run(
    log: Log,
    flow_id: str,
    slot_id: str,
    owner: Caller | None,
    interrupts: list[int],
    *,
    quiet: bool,
    read: Callable[[list[Event]], None] = lambda _: None,
) -> Row:
    """An interrupt kills a run that has an `owner`, who started it. Any other is left to go on."""
    printer = OutputPrinter(log.home, slot_id)
    said = broken = None
    for events in follow(log):
        read(events)
        slot = (flow := log.find(flow_id)).slot_meant(slot_id)
        if not quiet:
            printer.print_more()
        if not slot or slot.state == "parked" or (interrupts and not owner):
            break
        if owner and slot.held == "invalid" and slot.state != "resuming":
            # Only a person ends this hold, and a slot left behind would start unasked when they do.
            broken = slot.detail
            submit(log.home, Kill(flow_id, owner, slot_id))
            continue
        if owner and interrupts:
            interrupts.clear()
            submit(log.home, Kill(flow_id, owner, slot_id))
        if (news := news_of(flow, slot)) and news != said:
            print(f"{flow_id}: {plain(said := news)}", file=sys.stderr)
    tidy_up(log, flow_id)
    row = find_run(log, slot_id)
    assert row is not None
    if broken:
        row.detail = f"{flow_id} is broken: {broken}"
    return row


def news_of(flow: FlowState, slot: Slot) -> str | None:
    if slot.held and slot.held != "health_check":
        return f"held for {slot.held}: {slot.detail}"
    attach = f"fsmcron attach {name_to_type(flow, slot)}"
    return f"running in tmux; join it with {attach}" if slot.in_tmux else None


def print_outcome(args: argparse.Namespace, log: Log, run: str, words: str | None = None) -> int:
    row = find_run(log, run)
    assert row is not None
    return print_row(args, log, row, words)


def print_row(args: argparse.Namespace, log: Log, row: Row, words: str | None = None) -> int:
    """The run's row, or else these `words`, or else how it stands.

    Returns the exit status, which tells of the outcome only with --wait or if nothing ran.
    """
    is_waited_for = getattr(args, "wait", False)
    if args.json:
        terminal.print_json(row.to_json(log.state.zone))
    else:
        text = plain(words or "\n".join(standing(log, row)), lines=True)
        print(text, file=sys.stderr if is_waited_for else sys.stdout)
    return 0 if row.attempts and not is_waited_for else exit_status(row)


def exit_status(row: Row) -> int:
    needs_person = row.outcome == "held" and row.reason in PERSON_REASONS
    return NEEDS_PERSON if needs_person else EXIT_STATUS.get(row.outcome, 1)


def tidy_up(log: Log, flow_id: str) -> None:
    spec = log.find(flow_id).spec
    if spec and spec.context.worktree and daemon_pid(log.home) is None:
        from fsmcron.runner.worktrees import sweep

        sweep(log.home)


def standing(log: Log, row: Row) -> Iterator[str]:
    flow = log.find(row.flow)
    slot = answerable(flow, row.slot)
    is_parked = slot and slot.state == "parked"
    yield headline(flow, slot) if slot and is_parked else sentence(row)
    if note := row.fallback_note:
        yield f"It ran {note}, for {row.fallback_reason}."
    if row.pull_request:
        yield f"Its pull request: {plain(row.pull_request)}"
    if slot and waits_for(slot):
        yield from ways_to_answer(slot)
    elif slot and daemon_pid(log.home) is None:
        yield "The daemon is not running, so it goes no further until: fsmcron start"
    elif row.reason == "overlap":
        yield from (headline(flow, each) for each in blocking_slots(flow))
        yield from (way for each in blocking_slots(flow) for way in ways_to_answer(each))


def sentence(row: Row) -> str:
    name = row.flow if row.item is None else f"{row.flow}: {short_key(row.item)}"
    if row.reason == "killed" and not row.attempts:
        return f"{name} did not run: {plain(row.detail or '')}"
    if row.outcome == "running" or row.reason in ("at_gate", "health_check"):
        doing = "has started" if row.outcome == "running" else "is at its gates"
        return f"{name} {doing}, as run {row.slot}."
    why = f" ({row.reason}): {plain(row.detail or '')}" if row.reason else "."
    return f"{name} {row.outcome}{why}"
