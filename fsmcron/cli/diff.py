"""Show a run's change, through git's pager. In a pipe, it is a patch that git apply takes.

A run with no worktree, or one that has changed no file, shows its answer on standard error.

examples:
  fsmcron diff r4f
  fsmcron diff r4f --stat
  fsmcron diff r4f | git apply
"""

import argparse
import os
import signal
import subprocess
import sys
from contextlib import suppress

from fsmcron.agents.run_files import ANSWER_FILE
from fsmcron.base.errors import UserError
from fsmcron.base.git import git
from fsmcron.base.home import Home
from fsmcron.base.regular import regular
from fsmcron.base.text import encodable
from fsmcron.cli.answering import add_run_argument
from fsmcron.control.caller import current_caller
from fsmcron.core.rights import check_person
from fsmcron.core.state import FlowState, Slot
from fsmcron.core.verdicts import CANNOT_RUN
from fsmcron.log.reader import Log
from fsmcron.views import terminal
from fsmcron.views.history import find_run
from fsmcron.views.patch import EDITED, coloured_lines, harmless, worktree_change
from fsmcron.views.waiting import answerable, headline, waiting_run, waits_for, ways_to_answer


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    parser.add_argument("--stat", action="store_true", help="only the files, with their counts")


def run(args: argparse.Namespace, home: Home) -> int:
    check_person(current_caller(home), "see another run's change")
    log = Log.open(home)
    flow = log.find(args.flow)
    run = args.named_run or _run_meant(flow)
    slot, change = answerable(flow, run), worktree_change(log, run)
    if not change and (not slot or slot.plan.spec.context.worktree):
        raise _no_worktree(log, run)
    is_for_git = not (args.json or sys.stdout.isatty())
    options = ["--binary"] if is_for_git else []
    patch = "" if not change else change.stat() if args.stat else change.patch(*options)
    is_edited = bool(change and change.is_edited(slot))
    if args.json:
        facts = {"flow": flow.id, "run": run, "change": slot and slot.change_shown}
        more = {"edited": is_edited, "answer": _answer(home, run), "diff": encodable(patch)}
        terminal.print_json(facts | more)
        return 0
    if not patch:
        notes = _instead_of_patch(home, run, None if change else slot)
    elif is_for_git:
        sys.stdout.buffer.write(os.fsencode(f"{patch}\n"))
        sys.stdout.flush()
        notes = []
    else:
        _page(patch)
        notes = []
    if slot and waits_for(slot):
        ways = (way for way in ways_to_answer(slot) if "fsmcron diff" not in way)
        edited = [EDITED] if is_edited else []
        notes.append("\n".join([headline(flow, slot), *edited, *ways]))
    if notes:
        gap = "\n" if patch else ""
        print(harmless(gap + "\n\n".join(notes)), file=sys.stderr)
    return 0


def _run_meant(flow: FlowState) -> str:
    if flow.waiting_runs:
        return waiting_run(flow)
    if not flow.last_run_id:
        raise UserError(f"{flow.id} has not run yet; fsmcron why {flow.id} says why")
    return flow.last_run_id


def _no_worktree(log: Log, run: str) -> UserError:
    row = find_run(log, run)
    if row and row.pull_request:
        return UserError(f"run {run} has no worktree now; its change is in {row.pull_request}")
    return UserError(f"run {run} has no worktree to show; see fsmcron why {run}")


def _instead_of_patch(home: Home, run: str, in_directory: Slot | None) -> list[str]:
    """What is left to judge is the answer, which `deliver.command` is given."""
    files = f"Run {run} has changed no file."
    if in_directory:
        summary = in_directory.delivery.change.summary
        files = f"Run {run} has no worktree, so there is no patch."
        files += f" In its directory it has changed {summary}" if summary else ""
    answer = _answer(home, run)
    return [files, f"Its answer:\n{answer}"] if answer else [files]


def _answer(home: Home, run: str) -> str | None:
    with (
        suppress(OSError),
        open(f"{home.run_folder(run)}/{ANSWER_FILE}", "rb", opener=regular) as file,
    ):
        return file.read().decode(errors="replace").strip()
    return None


def _page(patch: str) -> None:
    lines = (terminal.paint(it, colour) if colour else it for it, colour in coloured_lines(patch))
    text = "\n".join([*lines, ""])
    pager, environment = git("/", "var", "GIT_PAGER"), {"LESS": "FRX", "LV": "-c", **os.environ}
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is one of the pager's keys
    done = subprocess.run(pager, shell=True, env=environment, input=text.encode())
    if done.returncode in CANNOT_RUN:  # as git does where less is not installed
        sys.stdout.write(text)
        sys.stdout.flush()
