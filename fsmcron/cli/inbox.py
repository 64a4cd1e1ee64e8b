"""Print the answers of jobs that nobody has read yet, and mark them read.

With none, it prints nothing to a pipe, so that it can be an agent's hook. Inside a run it shows
only the jobs that the run made: a scheduled agent runs your hooks too, and must not take your mail.

examples:
  fsmcron inbox
  fsmcron inbox --peek --json
  fsmcron inbox --here
"""

import argparse
import os
import sys

from fsmcron.base.home import Home
from fsmcron.base.text import plain, plural
from fsmcron.cli.options import add_json_option
from fsmcron.control.caller import current_caller
from fsmcron.control.requests import submit
from fsmcron.core.inputs import ReadInbox
from fsmcron.core.state import State
from fsmcron.core.values import Caller, Unread
from fsmcron.log.reader import Log
from fsmcron.views import terminal
from fsmcron.views.history import Row, find_run
from fsmcron.views.jobs import answer_of

# What a hook prints joins a conversation. The rest waits for the next call.
HERE_CHARS, HEADING_CHARS = 8000, 200


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--peek", action="store_true", help="leave them unread")
    parser.add_argument(
        "--here",
        action="store_true",
        help="for hooks: the latest of each job made here",
    )
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    log, by = Log.open(home), current_caller(home)
    wanted = [each for each in log.state.inbox if _is_for(each, by, args.here)]
    shown: list[str] = []
    room = HERE_CHARS
    for runs in _grouped(wanted, by_job=args.here):
        row = find_run(log, runs[-1])
        assert row is not None
        answer = answer_of(log, row)
        room -= len(answer or "") + len(row.detail or "") + HEADING_CHARS
        if args.here and shown and room < 0:
            break
        if args.json:
            terminal.print_json(row.to_json(log.state.zone) | {"answer": answer})
        else:
            _print(row, answer, log.state, len(runs) - 1)
        shown += runs
    sys.stdout.flush()  # an answer is read only once it has really been written
    if shown and not args.peek:
        submit(home, ReadInbox(tuple(shown)))
    if not shown and not args.json and sys.stdout.isatty():
        print("No unread answers.")
    return 0


def _is_for(unread: Unread, by: Caller, here: bool) -> bool:
    if by.agent:
        return unread.maker == by.run
    if not here or not unread.directory:
        return True
    return f"{os.getcwd()}/".startswith(f"{os.path.realpath(unread.directory).rstrip('/')}/")


def _grouped(wanted: list[Unread], *, by_job: bool) -> list[list[str]]:
    groups: dict[str, list[str]] = {}
    for unread in wanted:
        groups.setdefault(unread.flow if by_job else unread.run, []).append(unread.run)
    return list(groups.values())


def _print(row: Row, answer: str | None, state: State, earlier: int) -> None:
    why = f" ({row.reason}): {plain(row.detail or '')}" if row.reason else ""
    when = terminal.local_time(row.ended or row.at, state.zone)
    print(f"{terminal.paint(row.flow, terminal.BOLD)} {terminal.paint(row.outcome)} at {when}{why}")
    if earlier:
        print(f"(fsmcron history {row.flow} has {plural(earlier, 'earlier result')}.)")
    print(f"{plain(answer, lines=True)}\n" if answer else "")
