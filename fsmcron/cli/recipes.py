"""List the ready-made flows. `add --recipe` fits one to the repository that you are in.

examples:
  fsmcron recipes
  fsmcron add review --recipe pr-review
"""

import argparse
from typing import Any

from fsmcron.agents.vendor import unsupported_settings
from fsmcron.base.home import Home
from fsmcron.cli.options import add_json_option, program
from fsmcron.flow.load import load_flow
from fsmcron.ops.recipes.catalog import RECIPES, SCHEMAS, Recipe
from fsmcron.views import terminal


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    rows = list(map(_row, RECIPES))
    if args.json:
        terminal.print_json_lines(rows)
        return 0
    for row in rows:
        print(terminal.paint(row["name"], terminal.BOLD))
        budget = terminal.dollars(row["daily_budget_usd"])
        details = f"Needs {row['needs']}; {row['tier']}; up to {budget} a day."
        for line in (f"{row['summary']}.", details):
            terminal.print_wrapped(line, 2)
    print()
    terminal.print_wrapped(f"In a repository: {program(args)} add ID --recipe NAME")
    terminal.print_wrapped(f"JSON Schemas for your editor: {SCHEMAS}")
    return 0


def _row(recipe: Recipe) -> dict[str, Any]:
    flow = load_flow(str(recipe.path), unsupported_settings).flow
    assert flow
    return {
        "name": recipe.name,
        "summary": flow.name,
        "needs": recipe.needs,
        "tier": flow.safety.tier,
        "max_cost_usd": flow.safety.max_cost_usd,
        "daily_budget_usd": flow.safety.daily_budget_usd,
        "file": str(recipe.path),
    }
