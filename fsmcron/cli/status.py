"""Show every flow at a glance, or one in full. It works with the daemon down.

examples:
  fsmcron status
  fsmcron status build-fixer
  fsmcron status --check || echo "fsmcron needs attention"
"""

import argparse
import sys
import time
from typing import Any

from fsmcron import __version__
from fsmcron.base.home import Home
from fsmcron.base.text import plain
from fsmcron.cli.options import add_json_option
from fsmcron.control.daemon_status import daemon_status
from fsmcron.core.state import FlowState, State, spent_today
from fsmcron.log.reader import Log
from fsmcron.views import terminal
from fsmcron.views.item_names import run_name
from fsmcron.views.quota import print_quotas, quota_rows
from fsmcron.views.status import (
    attention_order,
    flow_faults,
    flow_status,
    listed_flows,
    next_due,
    remark,
    slot_remark,
    state_word,
)
from fsmcron.views.waiting import headline, parked_slots, ways_to_answer

HEADERS = ("FLOW", "STATE", "SCHEDULE", "NEXT", "LAST RUN", "FAILURES", "24H", "NOTE")
MOST_NAMED = 10
SPARE = [HEADERS.index(name) for name in ("SCHEDULE", "FAILURES", "24H", "LAST RUN")]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flow", nargs="?", metavar="FLOW")
    parser.add_argument(
        "--check",
        action="store_true",
        help="exit 1 if the daemon is down or stuck, or a flow is broken, tripped or logged out",
    )
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    log, now = Log.open(home), time.time()
    state = log.state
    daemon = daemon_status(home, state, now)
    flows = flows_to_show(log, args.flow, daemon.get("unloaded"), now)
    if args.json:
        rows = [flow_status(state, flow, now) for flow in flows]
        terminal.print_json({"daemon": daemon, "flows": rows, "quota": quota_rows(state, now)})
    else:
        _print_daemon(daemon)
        if args.flow:
            _print_flow(state, flows[0], now)
        elif flows:
            cells = (_cells(state, flow, now) for flow in sorted(flows, key=attention_order))
            terminal.print_table(HEADERS, cells, painted=[1, 4], spare=SPARE)
        elif not daemon.get("unloaded"):
            print(f"No flows are loaded. They go in {home.flows}; fsmcron init writes an example.")
        print_quotas(state, now)
    if not args.check:
        return 0
    faults = daemon["problems"] + [fault for flow in flows for fault in flow_faults(state, flow)]
    for fault in faults:
        print(f"fsmcron: {plain(fault)}", file=sys.stderr)
    return 1 if faults else 0


def flows_to_show(
    log: Log, id: str | None, unloaded: list[str] | None, now: float
) -> list[FlowState]:
    added = []
    if unloaded:
        from fsmcron.control.lookup import unloaded_flows  # the loader is slow to import

        added = unloaded_flows(log.home, log.state, unloaded, now)
    if id:
        return [flow for flow in added if flow.id == id] or [log.find(id)]
    return sorted(listed_flows(log.state) + added, key=lambda flow: flow.id)


def _print_daemon(daemon: dict[str, Any]) -> None:
    if daemon["running"]:
        print(f"The daemon is running (pid {daemon['pid']}).")
    notes = list(daemon["problems"])
    if daemon.get("outdated"):
        notes.append(
            f"the daemon is version {daemon['version']}, older or newer than this command's "
            f"{__version__}; run fsmcron restart"
        )
    if names := daemon.get("unloaded"):
        more = ", ..." if len(names) > MOST_NAMED else ""
        notes.append(f"to be loaded when it starts: {', '.join(names[:MOST_NAMED])}{more}")
    for run in daemon.get("unrecorded", ()):
        notes.append(f"run {run['run']} of {run['flow']} has ended, and is not recorded yet")
    for note in notes:
        terminal.print_wrapped(f"! {note}", colour=terminal.YELLOW)
    print()


def _cells(state: State, flow: FlowState, now: float) -> tuple[str, ...]:
    is_live = any(slot.id == flow.last_run_id for slot in flow.slots)
    last = (
        "started" if is_live else flow.last_result or "started",
        terminal.relative(flow.last_run, now),
    )
    return (
        flow.id,
        state_word(flow),
        _schedule(flow),
        terminal.relative(next_due(flow), now),
        " ".join(last) if flow.last_run else "",
        str(flow.failures or ""),
        terminal.dollars(spent_today(flow.spend, now) or None),
        remark(state, flow),
    )


def _print_flow(state: State, flow: FlowState, now: float) -> None:
    facts = dict(zip(HEADERS, _cells(state, flow, now), strict=True))
    facts |= {
        "NAME": (flow.spec and flow.spec.name) or "",
        "FILE": flow.source and f"{flow.directory or 'flows'}/{flow.source}",
        "VERSION": flow.version,
        "CURSOR": flow.cursor or "",
    }
    for name, value in facts.items():
        if value:
            lines = terminal.wrapped(plain(value), terminal.screen_width() - 10)
            print(f"{name.lower():10}" + terminal.paint(f"\n{'':10}".join(lines)))
    for slot in flow.slots:
        if slot.item and slot.attempts and slot.state != "parked":
            print(f"{'run':10}{run_name(slot)}: {plain(slot_remark(flow, slot) or slot.state)}")
    for slot in parked_slots(flow):
        for line in ("", *headline(flow, slot).split("\n"), *ways_to_answer(slot)):
            terminal.print_wrapped(line.lstrip(" "), len(line) - len(line.lstrip(" ")))


def _schedule(flow: FlowState) -> str:
    if not flow.spec:
        return ""
    parts = [
        f"after {on.after}" if on.after else "files" if on.files else "stream"
        for on in flow.spec.on
    ]
    if when := flow.spec.schedule:
        parts.insert(0, when.cron or (f"every {when.every}" if when.every else f"at {when.at}"))
    return ", ".join(parts) or "manual"
