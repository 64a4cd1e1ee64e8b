"""One row a slot, oldest first: what ran, and what did not and why.

examples:
  fsmcron history
  fsmcron history build-fixer --limit 50
  fsmcron history --timeline --for 7d
  fsmcron history --all --json | jq 'select(.outcome == "failed")'
"""

import argparse
from math import inf

from fsmcron.base.home import Home
from fsmcron.cli.options import add_json_option, whole_number
from fsmcron.log.reader import Log
from fsmcron.schedule.notation import format_duration, parse_duration
from fsmcron.schedule.zone import Zone
from fsmcron.views import terminal
from fsmcron.views.history import Row, history
from fsmcron.views.item_names import short_key

HEADERS = ("DUE", "FLOW", "RUN", "ITEM", "OUTCOME", "TOOK", "COST", "WHY")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flow", nargs="?", metavar="FLOW")
    amount = parser.add_mutually_exclusive_group()
    amount.add_argument("--limit", type=whole_number, default=20, metavar="N", help="default: 20")
    amount.add_argument("--all", action="store_true", help="every row since the log began")
    parser.add_argument("--timeline", action="store_true", help="draw one strip a flow")
    parser.add_argument("--for", dest="span", metavar="DURATION", help="its span; default: 24h")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    log = Log.open(home)
    if args.flow:
        log.find(args.flow)
    if args.timeline:
        from fsmcron.views.strips import print_strips

        seconds = inf if args.all else parse_duration(args.span or "24h")
        print_strips(log, args.flow, seconds, as_json=args.json)
        return 0
    if args.span:
        args.usage_error("--for goes with --timeline")
    rows = history(log, args.flow, None if args.all else args.limit)
    if args.json:
        terminal.print_json_lines(row.to_json(log.state.zone) for row in rows)
    elif rows:
        print_rows(rows, log.state.zone)
    elif args.limit:
        print("No slot has come yet.")
    return 0


def print_rows(rows: list[Row], zone: Zone) -> None:
    terminal.print_table(HEADERS, (cells_of(row, zone) for row in rows), painted=[4])


def cells_of(row: Row, zone: Zone) -> tuple[str, ...]:
    why = ": ".join(filter(None, (row.reason, row.detail)))
    notes = [row.trigger] if row.trigger not in ("schedule", "item") else []
    notes += [f"{row.attempts} attempts"] if row.attempts > 1 else []
    notes += [f"{row.rounds} rounds"] if row.rounds > 1 else []
    notes += [*filter(None, [row.pull_request]), *row.warnings]
    return (
        terminal.local_time(row.due, zone),
        row.flow,
        row.run or "",
        short_key(row.item or ""),
        row.outcome + (f" ×{row.count}" if row.count > 1 else ""),
        format_duration(row.ended - row.started) if row.started and row.ended else "",
        terminal.dollars(row.cost_usd),
        f"{why} ({', '.join(notes)})".lstrip() if notes else why,
    )
