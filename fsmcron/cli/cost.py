"""What agents have spent, by flow and day, and how the daily budgets stand.

Failed, killed and timed-out runs count too. The dollars are the agent's own estimate.
For a flow that delivers pull requests, it counts those opened, merged, and closed without a merge.
The daemon asks GitHub every 15 minutes which of them people have merged or closed.

examples:
  fsmcron cost
  fsmcron cost build-fixer --days 30 --json
"""

import argparse
import time
from collections import defaultdict
from contextlib import suppress
from operator import itemgetter

from msgspec import structs

from fsmcron.agents.vendor import vendor
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import plural
from fsmcron.cli.options import add_json_option, whole_number
from fsmcron.core.state import State, spent_today
from fsmcron.flow.load import load_config
from fsmcron.log.reader import Log
from fsmcron.schedule.zone import DAY
from fsmcron.views import terminal
from fsmcron.views.cost import Spent, spending
from fsmcron.views.item_names import short_key
from fsmcron.views.quota import print_quotas

HEADERS = ("DAY", "FLOW", "RUNS", "COST", "TOKENS IN", "TOKENS OUT")
ITEMS_SHOWN = 10


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flow", nargs="?", metavar="FLOW")
    parser.add_argument("--days", type=whole_number, default=30, metavar="N", help="default: 30")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    log = Log.open(home)
    state, now = log.state, max(time.time(), log.state.at)
    if args.flow:
        log.find(args.flow)
    midnight = (int(now) + state.zone.offset(now)) // DAY * DAY
    since = state.zone.first_instant(max(midnight - (args.days - 1) * DAY, 0))
    rows = spending(log, since, args.flow)
    uncovered = {
        flow.id: flow.spec.agent
        for flow in state.flows.values()
        if flow.spec and flow.spec.is_agent and not vendor(flow.spec.agent).reports_dollars
        if args.flow in (None, flow.id)
    }
    if args.json:
        rows += [Spent(None, id) for id in sorted(uncovered.keys() - {row.flow for row in rows})]
        terminal.print_json_lines(
            structs.asdict(row) | {"tokens_only": row.flow in uncovered} for row in rows
        )
        return 0
    _print_days(rows, args.days)
    _print_pull_requests(rows)
    _print_items(rows)
    with suppress(UserError):  # the next run meets the file's budget, if the file can be used
        state.config = load_config(home.config)
    _print_budgets(state, args.flow, now)
    print_quotas(state, now)
    if uncovered:
        names = ", ".join(f"{id} ({agent})" for id, agent in sorted(uncovered.items()))
        _note(f"No dollar budget covers these, as their agents report only tokens: {names}")
    return 0


def _note(text: str) -> None:
    print()
    terminal.print_wrapped(text)


def _print_days(rows: list[Spent], days: int) -> None:
    if not (rows := [row for row in rows if row.runs or row.cost_usd is not None]):
        print(f"No agent has run in the last {plural(days, 'day')}.")
        return
    terminal.print_table(HEADERS, map(_cells, rows), painted=[3])
    if known := [row.cost_usd for row in rows if row.cost_usd is not None]:
        print(f"\nIn the last {plural(days, 'day')}: {terminal.dollars(sum(known))}")


def _cells(row: Spent) -> list[str]:
    cost = "unknown" if row.cost_usd is None else terminal.dollars(row.cost_usd)
    if row.cost_usd is not None and row.runs_without_cost:
        cost += f" ({row.runs_without_cost} unknown)"
    tokens = ("" if n is None else f"{n:,}" for n in (row.input_tokens, row.output_tokens))
    return [row.day or "", row.flow, str(row.runs or ""), cost, *tokens]


def _print_pull_requests(rows: list[Spent]) -> None:
    """A merged one is charged with its share of all that its flow spent, failed runs too."""
    cells = []
    for flow in sorted({row.flow for row in rows if row.opened or row.merged or row.closed}):
        own = [row for row in rows if row.flow == flow]
        counts = [sum(getattr(row, name) for row in own) for name in ("opened", "merged", "closed")]
        spent = sum(row.cost_usd or 0.0 for row in own)
        share = terminal.dollars(spent / counts[1]) if spent and counts[1] else ""
        cells.append([flow, *map(str, counts), share])
    if cells:
        print()
        headers = ("PULL REQUESTS OF", "OPENED", "MERGED", "CLOSED", "SPENT FOR EACH MERGED")
        terminal.print_table(headers, cells)
    if merged := [(url, usd) for row in rows for url, usd in row.merged_cost_usd.items() if usd]:
        print()
        terminal.print_table(
            ("MERGED", "ITS OWN COST"), ((url, terminal.dollars(usd)) for url, usd in merged)
        )


def _print_items(rows: list[Spent]) -> None:
    costs: dict[tuple[str, str], float] = defaultdict(float)
    for row in rows:
        for key, usd in row.item_cost_usd.items():
            costs[row.flow, key] += usd
    dearest = sorted(costs.items(), key=itemgetter(1), reverse=True)[:ITEMS_SHOWN]
    if dearest:
        print()
        cells = ((short_key(key), flow, terminal.dollars(usd)) for (flow, key), usd in dearest)
        terminal.print_table(("ITEM", "FLOW", "COST"), cells)
    if len(costs) > ITEMS_SHOWN:
        mean = terminal.dollars(sum(costs.values()) / len(costs))
        _note(f"Those cost the most of {len(costs):,} items, whose mean is {mean}.")


def _print_budgets(state: State, only: str | None, now: float) -> None:
    budgets = [
        (id, flow.spend, flow.spec.safety.daily_budget_usd)
        for id, flow in sorted(state.flows.items())
        if flow.spec and only in (None, id)
    ]
    budgets.append(("all flows", state.spend, state.config.daily_budget_usd))
    rows = [
        (who, terminal.dollars(spent_today(spend, now)), terminal.dollars(limit))
        for who, spend, limit in budgets
        if limit
    ]
    if rows:
        print()
        terminal.print_table(("BUDGET OF", "LAST 24 HOURS", "LIMIT"), rows)
    if state.config.daily_budget_usd:
        _note("To change the limit on all flows, set daily_budget_usd in config.json.")
