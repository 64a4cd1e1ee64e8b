"""Show the coming fire times of a flow, or of a cron expression.

examples:
  fsmcron next build-fixer
  fsmcron next --cron '30 2 * * *' --timezone America/New_York --after 2027-03-13 --count 3
"""

import argparse
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice

from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.cli.options import add_json_option, whole_number
from fsmcron.schedule.cron import parse_cron
from fsmcron.schedule.notation import parse_instant
from fsmcron.schedule.spec import Schedule
from fsmcron.schedule.timetable import Timetable
from fsmcron.schedule.tzdb import load_zone, machine_zone_name
from fsmcron.schedule.zone import Zone
from fsmcron.views import terminal

MOST = 1_000_000
YEARS_AHEAD = 80


def configure(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("flow", nargs="?", metavar="FLOW")
    what.add_argument("--cron", metavar="EXPR")
    parser.add_argument("--timezone", metavar="ZONE", help="default: the machine's")
    parser.add_argument("--after", metavar="TIME", help="an ISO time; default: now")
    parser.add_argument("--count", type=whole_number, default=5, metavar="N", help="default: 5")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    if args.count > MOST:
        raise UserError(f"--count is limited to {MOST}")
    now = time.time()
    if args.flow:
        schedule, zone_name, made = _schedule_of(home, args.flow)
    else:
        parse_cron(args.cron)
        schedule, zone_name, made = Schedule(cron=args.cron), args.timezone, now
    zone_name = zone_name or machine_zone_name()
    after = parse_instant(args.after, load_zone(zone_name)) if args.after else now
    year = datetime.fromtimestamp(after, UTC).year
    table = Timetable(schedule, load_zone(zone_name, year - 1, year + YEARS_AHEAD))
    times = list(islice(coming(table, args.flow or "", after, made), args.count))
    shown = load_zone(args.timezone) if args.flow and args.timezone else table.zone
    if args.json:
        terminal.print_json_lines(
            {"due": shown.iso(due)} | ({"fires": shown.iso(fires)} if schedule.jitter else {})
            for due, fires in times
        )
    else:
        print_times(times, shown, now)
    return 0


def coming(table: Timetable, id: str, after: float, made: float) -> Iterator[tuple[float, float]]:
    """Each slot's due time, and when it fires."""
    due = table.after(after)
    while due is not None:
        yield due, table.fires(id, due, made)
        due = table.after(due)


def print_times(times: list[tuple[float, float]], zone: Zone, now: float) -> None:
    rows = [
        (
            f"{zone.local(due):%a %Y-%m-%d %H:%M:%S %z}",
            f"{zone.local(fires):%H:%M:%S}" if fires != due else "",
            terminal.relative(fires, now),
        )
        for due, fires in times
    ]
    if rows:
        terminal.print_table((f"DUE ({zone.name})", "FIRES", ""), rows)
    else:
        print("It has no more slots.")


def _schedule_of(home: Home, id: str) -> tuple[Schedule, str | None, float]:
    """In the daemon's zone, not this shell's, so that the two cannot disagree."""
    from fsmcron.control.lookup import current_flow
    from fsmcron.control.protocol import daemon_pid
    from fsmcron.log.reader import Log

    state = Log.open(home).state
    spec, _ = current_flow(home, state, id)
    if not spec.schedule:
        raise UserError(f"{id} has no schedule")
    daemons_zone = state.zone_name if daemon_pid(home) is not None else None
    made = state.flows[id].defined_at if id in state.flows else time.time()
    return spec.schedule, spec.schedule.timezone or daemons_zone, made
