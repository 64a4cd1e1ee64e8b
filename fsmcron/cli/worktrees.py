"""List the git worktrees that are in use, and those that were kept because they hold work.

Any whose slot is over, and whose work is all on a remote, is removed first. fsmcron never deletes
work that is not: once you have what you need from one, run git worktree remove on it.

examples:
  fsmcron worktrees
  fsmcron worktrees build-fixer --json
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fsmcron.base.home import Home
from fsmcron.base.text import plural
from fsmcron.cli.options import add_json_option
from fsmcron.log.reader import Log
from fsmcron.runner import worktrees
from fsmcron.runner.worktree_work import pushed_count
from fsmcron.views import terminal

FIELDS_SHOWN = ("flow", "run", "path", "repository", "branch", "base", "remote", "target")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flow", nargs="?", metavar="FLOW")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    if args.flow:
        Log.open(home).find(args.flow)
    holds = {tree.path: work for tree, work in worktrees.sweep(home, again=True)}
    trees = [tree for _, tree in worktrees.records(home) if args.flow in (None, tree.flow)]
    with ThreadPoolExecutor() as pool:  # each count takes several calls of git
        counts = list(pool.map(pushed_count, trees))
    found: list[dict[str, Any]] = [
        {name: getattr(tree, name) for name in FIELDS_SHOWN}
        | {"kept": tree.path in holds, "holds": holds.get(tree.path), "pushed": count}
        for tree, count in zip(trees, counts, strict=True)
    ]
    if args.json:
        terminal.print_json_lines(found)
    elif found:
        terminal.print_table(("BRANCH", "PUSHED", "NOT PUSHED", "PATH"), map(_cells, found))
    else:
        print("No worktree is in use or kept.")
    return 0


def _cells(tree: dict[str, Any]) -> tuple[str, ...]:
    pushed = plural(tree["pushed"], "commit") if tree["pushed"] else ""
    return tree["branch"], pushed, tree["holds"] or "in use", tree["path"]
