"""Show a run's change, through git's pager. A run with no worktree shows its answer.

examples:
  fsmcron diff r4f
  fsmcron diff r4f --stat
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

from fsmcron.agents.run_files import ANSWER_FILE
from fsmcron.base.errors import UserError
from fsmcron.base.git import git
from fsmcron.base.home import Home
from fsmcron.base.text import encodable, plain
from fsmcron.cli.answering import add_run_argument, run_meant
from fsmcron.control.caller import current_caller
from fsmcron.core.remedies import how_to_answer
from fsmcron.core.rights import check_person
from fsmcron.core.state import Slot
from fsmcron.log.reader import Log
from fsmcron.runner.snapshot import PATCH, current_tree
from fsmcron.runner.worktree_record import worktree_at
from fsmcron.views import terminal
from fsmcron.views.history import find_run

COLOURS = {"+": terminal.GREEN, "-": terminal.RED, "@": terminal.BLUE, "d": terminal.BOLD}


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    parser.add_argument("--stat", action="store_true", help="only the files, with their counts")


def run(args: argparse.Namespace, home: Home) -> int:
    check_person(current_caller(home), "see another run's change")
    log = Log.open(home)
    flow = log.find(args.flow)
    is_named = args.named_run or flow.waiting_runs or not flow.last_run_id
    run = run_meant(args, log) if is_named else flow.last_run_id or ""
    slot = next((each for each in (*flow.slots, *flow.undelivered) if each.id == run), None)
    text, is_checked = _change(log, flow.id, run, slot, is_brief=args.stat)
    change = slot.delivery.checked if slot and is_checked else None
    if args.json:
        terminal.print_json(
            {"flow": flow.id, "run": run, "change": change, "diff": encodable(text)}
        )
        return 0
    _show(text)
    if slot and not is_checked and slot.delivery.checked:
        print(
            "This has changed since it was checked, so it will be checked again.", file=sys.stderr
        )
    elif slot and slot.held == "approval":
        print(*how_to_answer("approval", run, change)[1:], sep="\n", file=sys.stderr)
    return 0


def _change(
    log: Log, flow: str, run: str, slot: Slot | None, *, is_brief: bool
) -> tuple[str, bool]:
    """Its text, and whether that is still what was checked."""
    if os.path.isdir(path := log.home.worktree(flow, run)):
        content = current_tree(tree := worktree_at(path))
        options = ("diff-tree", "-r", "--stat") if is_brief else PATCH
        patch = git(tree.repository, *options, "--find-renames", tree.base, content)
        return patch, slot is not None and content == slot.delivery.change.tree
    if not slot:
        row = find_run(log, run)
        hint = f"; its change is in {row.pull_request}" if row and row.pull_request else ""
        raise UserError(f"run {run} is over, and has no worktree{hint}")
    answer = Path(log.home.run_folder(run), ANSWER_FILE)
    parts = (
        slot.delivery.change.summary,
        answer.read_text(errors="replace") if answer.is_file() else "",
    )
    return "\n\n".join(filter(None, parts)), True


def _show(text: str) -> None:
    """A pipe gets the patch as it is. A terminal must not obey what an agent wrote in a file."""
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(os.fsencode(text + "\n" * bool(text)))
        return
    is_patch = text.startswith("diff --git")
    lines = plain(encodable(re.sub(r"\r(?!\n)", "\ufffd", text)), lines=True).split("\n")
    painted = (
        terminal.paint(it, COLOURS[it[0]]) if is_patch and it[:1] in COLOURS else it for it in lines
    )
    pager, environment = git("/", "var", "GIT_PAGER"), {"LESS": "FRX", "LV": "-c", **os.environ}
    subprocess.run(pager, shell=True, env=environment, input="\n".join([*painted, ""]).encode())
