"""Why a flow's latest slot, or the one at or before a time, did or did not run.

For a failure it also shows what has changed since the last good run.

examples:
  fsmcron why build-fixer
  fsmcron why r4f
  fsmcron why triage --item 412
  fsmcron why nightly --at 2:30
  fsmcron why nightly --at 2027-03-14T03:00 --json
"""

import argparse
from typing import Any

from fsmcron.base.clock import SystemClock
from fsmcron.base.home import Home
from fsmcron.cli.options import add_json_option
from fsmcron.log.reader import Log
from fsmcron.schedule.when import parse_time
from fsmcron.schedule.zone import Zone
from fsmcron.views import terminal
from fsmcron.views.history import find_run
from fsmcron.views.waiting import WAITS_FOR
from fsmcron.views.why import Answer, why, why_row


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flow", metavar="FLOW", help="or a run's id")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--at", metavar="TIME", help='such as 9:00, "friday 5pm" or "2h ago"')
    which.add_argument("--item", metavar="KEY", help="the story of that item or queued event")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    log, now = Log.open(home), SystemClock().read().wall
    flow, zone = log.find(args.flow), log.state.zone
    at = None if args.at is None else parse_time(args.at, now, zone, past=True)
    row = find_run(log, args.named_run) if args.named_run and at is None else None
    about = {}
    if args.item is not None:
        from fsmcron.views.item_story import why_item
        from fsmcron.views.items import key_meant

        about = {"item": key_meant(log, flow, args.item)}
        answer = why_item(log, flow, about["item"])
    else:
        answer = why_row(log, flow, row) if row else why(log, flow, now, at)
    if args.json:
        terminal.print_json(_as_json(flow.id, answer, zone) | about)
    else:
        is_latest = at is None and not row and not about
        if is_latest and answer.row and answer.row.outcome == "skipped" and flow.failures:
            answer.advice.append(f"Earlier runs failed. See: fsmcron history {flow.id} --failed")
        _print(answer, zone)
    return 0


def _as_json(flow: str, answer: Answer, zone: Zone) -> dict[str, Any]:
    return {
        **(answer.row.to_json(zone) if answer.row else {"flow": flow, "outcome": None}),
        "summary": answer.summary,
        "notes": answer.notes,
        "story": [{"time": zone.iso(at), "what": what} for at, what in answer.story],
        "each_round": answer.rounds,
        "last_good_run": answer.last_good and answer.last_good.run,
        "changes": answer.changes,
        "advice": answer.advice,
    }


def _print(answer: Answer, zone: Zone) -> None:
    row, good = answer.row, answer.last_good
    terminal.print_wrapped(answer.summary, colour=terminal.BOLD)
    for note in answer.notes:
        terminal.print_wrapped(note)
    if row and row.evidence and row.reason not in WAITS_FOR:
        _section("Evidence", row.evidence.splitlines())
    elif row and row.report:
        _section("Its answer", row.report.answer.splitlines())
    _section("Rounds", list(map(str, answer.rounds)))
    _section(
        "What happened", [f"{terminal.local_time(at, zone)}  {what}" for at, what in answer.story]
    )
    if good:
        same = ["nothing changed in the definition, the agent's version, the model or PATH"]
        title = f"Since the last good run ({good.run}, {terminal.local_time(good.due, zone)})"
        _section(title, answer.changes or same)
    _section("What to do", answer.advice)


def _section(title: str, lines: list[str]) -> None:
    if lines:
        print()
        terminal.print_wrapped(f"{title}:")
    for line in lines:
        terminal.print_wrapped(line, 2)
