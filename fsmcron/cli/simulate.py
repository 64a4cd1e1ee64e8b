"""Play a scenario, or one flow, on a fake clock. Nothing is executed, and your home is untouched.

A flow's file needs no scenario: its gates pass, and its runs succeed in a second.

examples:
  fsmcron simulate flows/nightly.json --for 7d
  fsmcron simulate flows/nightly.json --start 2027-03-13 --timezone America/New_York
  fsmcron simulate scenario.json --keep /tmp/played && fsmcron why nightly --home /tmp/played
"""

import argparse
import os
import sys
from collections import Counter, defaultdict
from operator import itemgetter
from typing import Any

from fsmcron.base.clock import SystemClock
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home, is_markdown
from fsmcron.base.text import plain
from fsmcron.cli.history import HEADERS, cells_of
from fsmcron.cli.options import add_json_option
from fsmcron.core.values import RUN_OUTCOMES
from fsmcron.flow.document import Invalid, read_document
from fsmcron.schedule.notation import parse_duration
from fsmcron.schedule.tzdb import load_zone, machine_zone_name
from fsmcron.schedule.when import parse_time
from fsmcron.schedule.zone import Zone
from fsmcron.simulator.driver import Simulator
from fsmcron.simulator.expect import difference
from fsmcron.simulator.play import play
from fsmcron.simulator.scenario import Story, read_story
from fsmcron.simulator.size import check_size
from fsmcron.views import terminal
from fsmcron.views.history import Row, history

SCENARIO_FIELDS = {"start", "flows", "script", "expect", "runs", "gates"}
TOTALLED = (*RUN_OUTCOMES, "skipped", "missed", "held", "running")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a scenario, or a flow")
    parser.add_argument("--keep", metavar="DIR", help="leave a real home in this new folder")
    parser.add_argument("--for", dest="span", metavar="DURATION", help="for a flow; default: 7d")
    parser.add_argument("--start", metavar="TIME", help="for a flow; default: now")
    parser.add_argument("--timezone", metavar="ZONE", help="for a flow; default: this machine's")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    if args.keep and os.path.realpath(args.keep) == os.path.realpath(Home("~/.fsmcron").path):
        raise UserError(f"{args.keep} is your real home; keep the simulation in another folder")
    story = _read(args)
    with Simulator(story.start, story.scenario.timezone, args.keep) as sim:
        try:
            actions = play(story, sim, _show_progress if sys.stderr.isatty() else None)
        finally:
            if sys.stderr.isatty():
                print("\r\x1b[K", end="", file=sys.stderr, flush=True)
        rows, zone = history(sim.log), sim.state.zone
        coming = min(filter(None, (flow.due for flow in sim.state.flows.values())), default=None)
    if args.json:
        terminal.print_json_lines(row.to_json(zone) for row in rows)
    else:
        _print_timeline(rows, actions, zone)
        if coming and not rows:
            print(
                f"The first slot after it is at {terminal.local_time(coming, zone)} ({zone.name})."
            )
        _print_totals(story, rows)
    sys.stdout.flush()
    expected, failures = story.scenario.expect, 0
    for index, each in enumerate(expected):
        if found := difference(each, rows, load_zone(story.scenario.timezone)):
            failures += 1
            print(f"expect[{index}] failed: {plain(found, lines=True)}", file=sys.stderr)
    if expected and not args.json:
        print(f"\n{len(expected) - failures} of {len(expected)} expectations hold.")
    return 1 if failures else 0


def _read(args: argparse.Namespace) -> Story:
    whole = os.path.abspath(args.file)
    try:
        values = {} if is_markdown(args.file) else read_document(args.file)
        if isinstance(values, dict) and not SCENARIO_FIELDS & values.keys():
            values = _scenario_for_flow(args)
        elif args.span or args.start or args.timezone:
            args.usage_error("--for, --start and --timezone go with a flow; a scenario has its own")
        story = read_story(values, os.path.dirname(os.path.realpath(whole)))
    except Invalid as error:
        causes = (each.removeprefix(f"flows[0]: {whole}: ") for each in error.problems)
        raise UserError("\n".join(f"{args.file}: {cause}" for cause in causes)) from None
    check_size(story)
    return story


def _scenario_for_flow(args: argparse.Namespace) -> dict[str, Any]:
    zone = load_zone(args.timezone or machine_zone_name())
    now = SystemClock().read().wall
    start = now if args.start is None else parse_time(args.start, now, zone)
    return {
        "start": zone.iso(start),
        "until": zone.iso(start + parse_duration(args.span or "7d")),
        "timezone": zone.name,
        "flows": [os.path.abspath(args.file)],
    }


def _show_progress(share: float) -> None:
    print(f"\rsimulating: {share:4.0%}", end="", file=sys.stderr, flush=True)


def _print_timeline(rows: list[Row], actions: list[tuple[float, str]], zone: Zone) -> None:
    """Slots and actions by time. At one instant a slot comes first, but not one that was asked."""
    lines = [(row.due, 2 * (row.trigger != "schedule"), cells_of(row, zone)) for row in rows]
    for at, sentence in actions:
        lines.append((at, 1, (terminal.local_time(at, zone), "--", "", "", "", "", "", sentence)))
    if lines:
        lines.sort(key=itemgetter(0, 1))
        terminal.print_table((f"DUE ({zone.name})", *HEADERS[1:]), map(itemgetter(2), lines), [4])
    else:
        print("No slot comes in that time.")


def _print_totals(story: Story, rows: list[Row]) -> None:
    counts: dict[str, Counter[str]] = {each.flow: Counter() for each in story.definitions}
    spend: dict[str, float] = defaultdict(float)
    for row in rows:
        counts[row.flow][row.outcome] += row.count
        counts[row.flow]["runs"] += row.attempts
        if row.cost_usd is not None:
            spend[row.flow] += row.cost_usd
    table = [
        (
            flow,
            str(count["runs"]),
            *(str(count[each] or ("0" if each == "skipped" else "")) for each in TOTALLED),
            terminal.dollars(spend.get(flow)),
        )
        for flow, count in sorted(counts.items())
    ]
    if table:
        print()
        terminal.print_table(("FLOW", "RUNS", *map(str.upper, TOTALLED), "SPEND"), table)
