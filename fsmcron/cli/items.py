"""List a flow's items and queued events, and retry or drop one.

A run's id may stand for the KEY of its item. An item that is done can be retried too: the next
listing then takes it again. With the daemon down, --skip-backlog runs the listing itself.

examples:
  fsmcron items triage
  fsmcron items triage --retry 412
  fsmcron items triage --drop 412
  fsmcron items triage --skip-backlog
"""

import argparse
from typing import Any

from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import plural
from fsmcron.cli.options import add_json_option, print_result
from fsmcron.control.caller import current_caller
from fsmcron.control.protocol import daemon_pid
from fsmcron.control.requests import submit
from fsmcron.core.inputs import DropItem, RetryItem, Run
from fsmcron.core.state import FlowState
from fsmcron.core.values import Payload
from fsmcron.log.item_index import Settled, item_index
from fsmcron.log.reader import Log
from fsmcron.views import terminal
from fsmcron.views.item_names import short_key
from fsmcron.views.items import is_open, items, key_meant, why_queued

HEADERS = ("KEY", "VERSION", "STATE", "ATTEMPTS", "RUN", "TRIGGER", "PAYLOAD", "NOTE")
PAYLOAD_BYTES = 60
DONE_SHOWN = 20
FATES = {"rejected": "rejected", "dropped": "dropped", "skipped": "its backlog was skipped"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flow", metavar="FLOW")
    change = parser.add_mutually_exclusive_group()
    change.add_argument("--retry", metavar="KEY", help="offer it again now, with no attempts")
    change.add_argument("--drop", metavar="KEY", help="give it up")
    change.add_argument(
        "--skip-backlog", action="store_true", help="mark all that is listed now as done"
    )
    change.add_argument(
        "--all", action="store_true", help=f"all that are done, and not the last {DONE_SHOWN}"
    )
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    if args.skip_backlog:
        _skip_backlog(args, home)
        return 0
    log = Log.open(home)
    flow = log.find(args.flow)
    if args.retry is not None:
        _retry(args, log, flow, key_meant(log, flow, args.retry))
    elif args.drop is not None:
        _drop(args, log, flow, key_meant(log, flow, args.drop))
    else:
        _list(args, log, flow)
    return 0


def _retry(args: argparse.Namespace, log: Log, flow: FlowState, key: str) -> None:
    is_done, name = _is_done(log, flow, key), short_key(key)
    submit(log.home, RetryItem(flow.id, current_caller(log.home), key, is_done))
    said = f"Queued {name} again."
    if is_done:
        said = (
            f"The next listing that has {name} takes it again. For one now: fsmcron run {flow.id}"
        )
    elif flow.pause:
        said += f" The flow is paused; to resume it: fsmcron resume {flow.id}"
    elif key in flow.items and daemon_pid(log.home) is None:
        said += f" The daemon is not running; to work on it now: fsmcron run {flow.id} --wait"
    print_result(args, said, flow=flow.id, key=key, state="queued")


def _drop(args: argparse.Namespace, log: Log, flow: FlowState, key: str) -> None:
    if _is_done(log, flow, key):
        raise UserError(f"{short_key(key)} is already done with, so there is nothing to drop")
    submit(log.home, DropItem(flow.id, current_caller(log.home), key))
    print_result(args, f"Dropped {short_key(key)}.", flow=flow.id, key=key, dropped=True)


def _is_done(log: Log, flow: FlowState, key: str) -> bool:
    if is_open(flow, key):
        return False
    with item_index(log, flow.id) as index:
        last = index.last(key)
        return last is not None and index.is_done(key, last.version)


def _skip_backlog(args: argparse.Namespace, home: Home) -> None:
    from fsmcron.cli.waiting import note_interrupts, opened_slot, wait_for_run
    from fsmcron.core.events import ItemBacklogSkipped

    by, interrupts = current_caller(home), note_interrupts()
    # By force, since a flow is often paused until this is done, and a gate may see no new work.
    slot = opened_slot(submit(home, Run(args.flow, by, force=True, skips_backlog=True)))
    row = wait_for_run(log := Log.open(home), args.flow, slot, by, interrupts, quiet=True)
    if row.reason != "listed":
        raise UserError(f"nothing was marked as done: {row.detail}")
    events = next(log.backward(upto=row.seq)).events
    count = sum(len(it.versions) for it in events if isinstance(it, ItemBacklogSkipped))
    print_result(args, f"Marked {plural(count, 'item')} as done.", flow=args.flow, skipped=count)


def _list(args: argparse.Namespace, log: Log, flow: FlowState) -> None:
    most = None if args.json or args.all else DONE_SHOWN
    finished: list[Settled] = []
    if flow.listed_at:
        with item_index(log, flow.id) as index:
            finished = index.finished(most and most + 1)
    rows = items(flow, finished[-most:] if most else finished)
    if args.json:
        terminal.print_json_lines(rows)
    elif rows:
        fates = {each.key: FATES.get(each.fate, "") for each in finished}
        payloads = {event.id: event.payload for event in (*flow.queue, *flow.set_aside)}
        cells = (
            [
                short_key(row["key"]),
                *(str(row[name] or "") for name in ("version", "state", "attempts", "run")),
                *_event_cells(log.home, payloads.get(row["key"]), row["trigger"]),
                fates[row["key"]] if row["state"] == "done" else _note(log, flow, row),
            ]
            for row in rows
        )
        terminal.print_table(HEADERS, cells, painted=[2])
        if most and len(finished) > most:
            print(f"\nOf those that are done, these are the last {most}; --all has the rest.")
    else:
        print(f"{flow.id} has nothing queued.")


def _note(log: Log, flow: FlowState, row: dict[str, Any]) -> str:
    if row["trigger"] != "item":
        return ""
    item = flow.items[row["key"]]
    notes = []
    if item.slot:
        slot = flow.slot(item.slot)
        notes += [f"held for {slot.held}"] if slot.held and not slot.process else []
    elif again := flow.backoffs.get(row["key"]):
        notes.append(f"tried again at {terminal.local_time(again, log.state.zone)}")
    elif not item.is_set_aside and (reason := why_queued(flow, item)[0]) != "parallel":
        notes.append(f"held for {reason}")
    notes += [f"version {item.newer.version} waits for it"] if item.newer else []
    return "; ".join(notes)


def _event_cells(home: Home, payload: Payload | None, trigger: str) -> tuple[str, str]:
    return (trigger, _start_of(home, payload)) if payload and trigger != "item" else ("", "")


def _start_of(home: Home, payload: Payload) -> str:
    if leader := payload.leader:
        item = "" if leader.item is None else f", for {short_key(leader.item)}"
        return f"run {leader.run} of {leader.flow} {leader.outcome}{item}"
    if not payload.file:
        return (payload.text or "")[:PAYLOAD_BYTES]
    try:
        with open(f"{home.payloads}/{payload.file}", "rb") as file:
            return file.read(PAYLOAD_BYTES).decode(errors="replace").strip()
    except OSError as error:
        return f"({error.strerror})"
