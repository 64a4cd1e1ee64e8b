"""List the git worktrees that are in use, and those that were kept because they hold work.

Any whose slot is over, and that holds no work, is removed first. fsmcron never deletes work: once
you have what you need from one, run git worktree remove on it.

examples:
  fsmcron worktrees
  fsmcron worktrees build-fixer --json
"""

import argparse
from typing import Any

import msgspec

from fsmcron.base.home import Home
from fsmcron.cli.options import add_json_option
from fsmcron.log.reader import Log
from fsmcron.runner import worktrees
from fsmcron.views import terminal


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flow", nargs="?", metavar="FLOW")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    if args.flow:
        Log.open(home).find(args.flow)
    holds = {tree.path: work for tree, work in worktrees.sweep(home, again=True)}
    found: list[dict[str, Any]] = [
        msgspec.structs.asdict(tree) | {"kept": tree.path in holds, "holds": holds.get(tree.path)}
        for _, tree in worktrees.records(home)
        if args.flow in (None, tree.flow)
    ]
    if args.json:
        terminal.print_json_lines(found)
    elif found:
        rows = ((each["branch"], each["holds"] or "in use", each["path"]) for each in found)
        terminal.print_table(("BRANCH", "HOLDS", "PATH"), rows)
    else:
        print("No worktree is in use or kept.")
    return 0
