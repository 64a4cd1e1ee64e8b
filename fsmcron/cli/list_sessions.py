"""List the runs that are alive now, in tmux or headless, and the reopened conversations.

examples:
  fsmcron list-sessions
"""

import argparse
import time
from typing import Any

from fsmcron.base.home import Home
from fsmcron.cli.options import add_json_option
from fsmcron.core.state import FlowState, Process, Slot, State
from fsmcron.keeper import journal
from fsmcron.log.reader import Log
from fsmcron.runner.sessions import session_of
from fsmcron.schedule.notation import format_duration
from fsmcron.views import terminal
from fsmcron.views.item_names import name_to_type, run_name, short_key
from fsmcron.views.waiting import parked_slots, waits_for


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    state = Log.open(home).state
    sessions = [
        _session(home, state, flow, slot, process)
        for flow, slot, process in state.live_slots()
        if slot.state != "at_gate" and journal.is_alive(home.journal(process.id))
    ]
    if args.json:
        terminal.print_json_lines(sessions)
    elif sessions:
        terminal.print_table(
            ("FLOW", "RUN", "ITEM", "FOR", "DOING", "WATCH WITH"), map(_cells, sessions), [4]
        )
    else:
        print("Nothing is running.")
    for id in () if args.json else sorted(state.open_flows):
        for slot in parked_slots(state.flows[id]):
            print(f"Run {run_name(slot)} of {id} {waits_for(slot)}: fsmcron why {slot.id}")
    return 0


def _session(
    home: Home, state: State, flow: FlowState, slot: Slot, process: Process
) -> dict[str, Any]:
    facts = journal.read_at(home.journal(process.id))
    in_tmux = slot.in_tmux
    began = slot.started or process.began
    doing = "setup" if slot.step.kind == "setup" else slot.state
    return {
        "flow": flow.id,
        "run": slot.id,
        "item": slot.item and slot.item.key,
        "reopens": flow.reopens and {"flow": flow.reopens.flow, "run": flow.reopens.run},
        "started": state.zone.iso(began),
        "seconds": round(time.time() - began),
        "interactive": in_tmux,
        "activity": facts.get("activity", "working") if slot.step.kind == "run" else doing,
        "attached": facts.get("attached", False),
        "session": session_of(home, flow, slot) if in_tmux else None,
        "socket": home.socket("tmux") if in_tmux else None,
        "attach": f"fsmcron attach {name_to_type(flow, slot)}" if in_tmux else None,
    }


def _cells(session: dict[str, Any]) -> tuple[str, ...]:
    origin = session["reopens"]
    return (
        session["flow"] + (f" (reopens {origin['flow']} {origin['run']})" if origin else ""),
        session["run"],
        short_key(session["item"] or ""),
        format_duration(session["seconds"]),
        session["activity"] + (" (attached)" if session["attached"] else ""),
        session["attach"] or f"fsmcron logs -f {session['run' if session['item'] else 'flow']}",
    )
