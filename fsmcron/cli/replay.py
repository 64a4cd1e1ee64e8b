"""Rebuild the state from the log alone, and print each transition with its cause. Never writes.

--verify proves the log instead: every line is whole, the state machine makes the same decisions
from the same inputs, and no slot is missing or doubled. It exits 1 and names the first fault.

examples:
  fsmcron replay build-fixer
  fsmcron replay --at "yesterday 23:00" --json
  fsmcron replay --verify
"""

import argparse
from functools import cache
from math import inf
from typing import Any

import msgspec

from fsmcron.base.clock import SystemClock
from fsmcron.base.home import Home
from fsmcron.base.text import plain
from fsmcron.cli.options import add_json_option
from fsmcron.core.state import State
from fsmcron.log.reader import Log
from fsmcron.log.record import LogError
from fsmcron.schedule.when import parse_time
from fsmcron.schedule.zone import Zone
from fsmcron.views import terminal
from fsmcron.views.replay import Transition, look_at, transitions
from fsmcron.views.status import flow_status, listed_flows


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flow", nargs="?", metavar="FLOW")
    parser.add_argument("--at", metavar="TIME", help="stop there, and show each flow as it was")
    parser.add_argument("--verify", action="store_true", help="prove the whole log")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    if args.verify:
        return _verify(home, as_json=args.json)
    if args.at is None:
        _print_transitions(home, args, inf)
        return 0
    now = SystemClock().read().wall
    moment = cache(lambda zone: parse_time(args.at, now, zone, past=True))

    def look(state: State) -> tuple[Zone, list[dict[str, Any]]]:
        flows = (flow for flow in listed_flows(state) if args.flow in (None, flow.id))
        return state.zone, [flow_status(state, flow, moment(state.zone)) for flow in flows]

    log = Log(home)
    zone, flows = look_at(log, lambda state: moment(state.zone), look)
    if args.flow:
        log.find(args.flow)
    if args.json:
        terminal.print_json({"at": zone.iso(moment(zone)), "flows": flows})
    else:
        _print_transitions(home, args, moment(zone))
        _print_flows(flows, zone.iso(moment(zone)))
    return 0


def _print_transitions(home: Home, args: argparse.Namespace, until: float) -> None:
    log = Log(home)
    moves = (move for move in transitions(log, args.flow) if move.at <= until)
    if args.json:
        terminal.print_json_lines(_as_json(move, log.state.zone) for move in moves)
    else:
        width, has_colour = 0, terminal.has_colour()
        for move in moves:
            name = move.flow or f"{move.account} account"
            width = max(width or max(map(len, [args.flow or "", *log.state.flows])), len(name))
            dest = terminal.paint(f"{move.dest:9}") if has_colour else f"{move.dest:9}"
            time, cause = terminal.local_time(move.at, log.state.zone), plain(move.cause)
            print(f"{time}  {name:{width}}  {move.source:9} -> {dest}  {cause}")
        if not width:
            print("No transition yet.")
    if args.flow:
        log.find(args.flow)


def _as_json(move: Transition, zone: Zone) -> dict[str, Any]:
    fields = msgspec.structs.asdict(move)
    return {"time": zone.iso(fields.pop("at")), **fields}


def _print_flows(flows: list[dict[str, Any]], when: str) -> None:
    print(f"\nAs of {when}:" if flows else f"\nThere was no flow at {when}.")
    rows = [
        (
            flow["id"],
            flow["state"],
            flow["paused_reason"] or flow["held_reason"] or flow["error"] or "",
            str(flow["failure_count"]),
            flow["last_result"] or "",
            flow["next_due"] or "",
        )
        for flow in flows
    ]
    if rows:
        terminal.print_table(("FLOW", "STATE", "WHY", "FAILURES", "LAST", "NEXT"), rows, [1, 4])


def _verify(home: Home, *, as_json: bool) -> int:
    from fsmcron.views.proof import verify  # it loads the rules, which a plain replay never needs

    try:
        proof = verify(home)
    except LogError as fault:
        if as_json:
            terminal.print_json({"ok": False, "fault": str(fault)})
        raise
    if as_json:
        terminal.print_json({"ok": True, "fault": None, **msgspec.structs.asdict(proof)})
    elif not proof.records:
        print(f"There is nothing to verify: {plain(home.events)} holds no record.")
    else:
        print(f"integrity  {proof.records:,} records, {proof.events:,} events: whole and in order")
        print(f"decisions  {proof.decisions:,} made again from their inputs: the same")
        print(f"slots      {proof.slots:,} recomputed from the schedules: none missing or doubled")
        if proof.deliveries:
            print(f"deliveries {proof.deliveries:,} steps: none unchecked, unapproved or repeated")
        if proof.items:
            print(f"items      {proof.items:,} settled, by version: none twice, none by two runs")
        colour = terminal.GREEN if proof.decisions == proof.records else terminal.YELLOW
        print(terminal.paint(f"The log is {proof.conclusion()}.", colour))
    return 0
