"""One row a slot, oldest first: what ran, and what did not and why.

A flow's stretch of like skips is one line, except with --json.

examples:
  fsmcron history
  fsmcron history build-fixer --limit 50
  fsmcron history --failed --since monday
  fsmcron history --timeline --for 7d
  fsmcron history --all --json | jq 'select(.outcome == "failed")'
"""

import argparse
import time
from functools import partial
from math import inf

from fsmcron.base.home import Home
from fsmcron.cli.options import add_json_option, whole_number
from fsmcron.log.reader import Log
from fsmcron.schedule.notation import format_duration, parse_duration
from fsmcron.schedule.zone import Zone
from fsmcron.views import terminal
from fsmcron.views.history import Row, history
from fsmcron.views.item_names import KEY_CHARS, short_key
from fsmcron.views.skips import last_lines, with_skips_joined

HEADERS = ("DUE", "FLOW", "RUN", "ITEM", "OUTCOME", "TOOK", "COST", "WHY")
DEFAULT_LIMIT = 20
# On a screen that is not wide, times lose their year and keys their middle.
WIDE_COLUMNS, SHORT_KEY_CHARS = 132, 20
# On a narrow one, times lose their seconds too, and a flow that was named is not named again.
NARROW_COLUMNS = 80


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flow", nargs="?", metavar="FLOW")
    amount = parser.add_mutually_exclusive_group()
    amount.add_argument(
        "--limit",
        type=whole_number,
        metavar="N",
        help=f"default: {DEFAULT_LIMIT}, or all with --since",
    )
    amount.add_argument("--all", action="store_true", help="every row since the log began")
    parser.add_argument("--since", metavar="TIME", help='such as 2h, 9:00 or "friday 5pm"')
    parser.add_argument("--failed", action="store_true", help="only runs that failed or were lost")
    parser.add_argument("--timeline", action="store_true", help="draw one strip a flow")
    parser.add_argument("--for", dest="span", metavar="DURATION", help="its span; default: 24h")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    log = Log.open(home)
    if args.flow:
        log.find(args.flow)
    if args.timeline:
        if args.failed or args.since is not None:
            args.usage_error("--timeline takes --for, and not --since or --failed")
        from fsmcron.views.strips import print_strips

        seconds = inf if args.all else parse_duration(args.span or "24h")
        print_strips(log, args.flow, seconds, as_json=args.json)
        return 0
    if args.span:
        args.usage_error("--for goes with --timeline")
    zone, since, limit = log.state.zone, None, args.limit
    if args.since is not None:
        from fsmcron.schedule.when import parse_time

        since = parse_time(args.since, max(time.time(), log.state.at), zone, past=True)
    elif limit is None and not args.all:
        limit = DEFAULT_LIMIT
    read = partial(history, log, args.flow, since=since, only_failed=args.failed)
    if args.json:
        terminal.print_json_lines(row.to_json(zone) for row in read(limit))
    elif rows := last_lines(read, limit) if limit else with_skips_joined(read(limit)):
        print_rows(rows, zone, is_one_flow=bool(args.flow))
    elif limit != 0:
        when = "yet" if since is None else f"since {terminal.local_time(since, zone)}"
        print(f"No run has failed {when}." if args.failed else f"No slot has come {when}.")
    return 0


def print_rows(rows: list[Row], zone: Zone, *, is_one_flow: bool) -> None:
    screen = terminal.screen_width()
    cells = (cells_of(row, zone, screen) for row in rows)
    if is_one_flow and screen < NARROW_COLUMNS:
        cells = ((due, "", *rest) for due, _, *rest in cells)
    terminal.print_table(HEADERS, cells, painted=[4], spare=[5])


def cells_of(row: Row, zone: Zone, screen: int = WIDE_COLUMNS) -> tuple[str, ...]:
    is_wide = screen >= WIDE_COLUMNS
    time = slice(None) if is_wide else slice(5, 16 if screen < NARROW_COLUMNS else None)
    is_repeated = not is_wide and (row.detail or "").startswith(row.reason or "")
    why = ": ".join(filter(None, (None if is_repeated else row.reason, row.detail)))
    notes = [row.trigger] if row.trigger not in ("schedule", "item") else []
    if row.outcome == "skipped" and row.last:
        notes.append(f"until {terminal.local_time(row.last, zone)[time]}")
    notes += [f"{row.attempts} attempts"] if row.attempts > 1 else []
    notes += [f"{row.rounds} rounds"] if row.rounds > 1 else []
    notes += [*filter(None, [row.fallback_note]), *row.warnings]
    return (
        terminal.local_time(row.due, zone)[time],
        row.flow,
        row.run or "",
        short_key(row.item or "", KEY_CHARS if is_wide else SHORT_KEY_CHARS),
        row.outcome + (f" ×{row.count}" if row.count > 1 else ""),
        format_duration(row.ended - row.started) if row.started and row.ended else "",
        terminal.dollars(row.cost_usd),
        " ".join(filter(None, (why, f"({', '.join(notes)})" if notes else "", row.pull_request))),
    )
