"""Show the coming fire times of a flow, or of a cron expression.

examples:
  fsmcron next build-fixer
  fsmcron next --cron '30 2 * * *' --timezone America/New_York --after 2027-03-13 --count 3
"""

import argparse
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice

from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.cli.options import add_json_option, whole_number
from fsmcron.schedule.cron_advice import check_cron, cron_warnings
from fsmcron.schedule.spec import Schedule
from fsmcron.schedule.timetable import Timetable
from fsmcron.schedule.tzdb import FIRST_YEAR, load_zone, machine_zone_name
from fsmcron.schedule.when import parse_time
from fsmcron.schedule.zone import Zone
from fsmcron.views import terminal

MOST = 1_000_000
YEARS_AHEAD = 80
# Short of the year 9999, where Python's dates end.
LAST_INSTANT = datetime(9900, 1, 1, tzinfo=UTC).timestamp()


def configure(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("flow", nargs="?", metavar="FLOW")
    what.add_argument("--cron", metavar="EXPR")
    parser.add_argument("--timezone", metavar="ZONE", help="default: the machine's")
    parser.add_argument("--after", metavar="TIME", help='such as "Mar 13"; default: now')
    parser.add_argument("--count", type=whole_number, default=5, metavar="N", help="default: 5")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    if args.count > MOST:
        raise UserError(f"--count is limited to {MOST}")
    now = time.time()
    if args.cron is None:
        schedule, zone_name, made = _schedule_of(home, args.flow)
    else:
        check_cron(args.cron)
        schedule, zone_name, made = Schedule(cron=args.cron), args.timezone, now
    zone_name = zone_name or machine_zone_name()
    after = now if args.after is None else parse_time(args.after, now, load_zone(zone_name))
    year = datetime.fromtimestamp(after, UTC).year
    # A start is read with the offset of its own day, as the daemon reads it.
    first_year = min(year - 1, FIRST_YEAR) if schedule.start else year - 1
    table = Timetable(schedule, load_zone(zone_name, first_year, year + YEARS_AHEAD))
    times = list(islice(coming(table, args.flow or "", after, made), args.count))
    shown = load_zone(args.timezone) if args.flow and args.timezone else table.zone
    if args.json:
        terminal.print_json_lines(
            {"due": shown.iso(due)} | ({"fires": shown.iso(fires)} if schedule.jitter else {})
            for due, fires in times
        )
    else:
        print_times(times, shown, now)
    for warning in cron_warnings(schedule.cron or ""):
        print(f"fsmcron: warning: {warning}", file=sys.stderr)
    return 0


def coming(table: Timetable, id: str, after: float, made: float) -> Iterator[tuple[float, float]]:
    """Each slot's due time, and when it fires."""
    due = table.after(after)
    while due is not None and due < LAST_INSTANT:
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
