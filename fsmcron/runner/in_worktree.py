"""Become a step, inside its run's worktree: `python -m fsmcron.runner.in_worktree TASK ARGV...`.

The keeper starts this in the flow's directory, so the run's timeout and `kill` cover git too.
"""

import os
import signal
import sys
import time

import msgspec

from fsmcron.base.errors import UserError
from fsmcron.base.git import CHECKOUT_VARIABLES
from fsmcron.base.home import Home
from fsmcron.core.verdicts import CANNOT_RUN, NOT_PREPARED
from fsmcron.runner import worktree_files
from fsmcron.runner.own_task import WorktreeTask
from fsmcron.runner.relay import relay
from fsmcron.runner.worktree_record import Worktree, changing_notes, read_notes
from fsmcron.runner.worktrees import prepare

LOCKED_TRIES, LOCKED_SECONDS = 5, 600.0
EDITED = (
    "fsmcron: the check passed, but only after it had edited {}, which is part of the change. "
    "Its edits are kept, and another round will check them"
)


def main(task: WorktreeTask, *argv: str) -> int:
    try:
        tree, cwd = prepare(Home(), os.environ["FSMCRON_FLOW"], os.getcwd(), task)
        os.chdir(cwd)
        if task.is_shared and read_notes(tree).was_worked_in:
            if task.step == "setup":  # it has had one, and now holds scripts that an agent wrote
                return 0
        elif task.is_shared and task.step == "run":
            with changing_notes(tree) as notes:
                notes.was_worked_in = True
    except (UserError, OSError) as error:
        print(f"fsmcron: the worktree could not be made: {error}", file=sys.stderr)
        return NOT_PREPARED
    env = {name: value for name, value in os.environ.items() if name not in CHECKOUT_VARIABLES}
    env |= {"PWD": cwd, "FSMCRON_WORKTREE": tree.path}
    try:
        if task.step not in ("setup", "check"):
            if task.step == "run":
                worktree_files.adopt_check_edits(tree)
            _become(argv, env)
        # The keeper signals the command too. This process stays, to note what that has left.
        signal.signal(signal.SIGTERM, lambda *_: None)
        status = _set_up(tree, argv, env) if task.step == "setup" else relay(argv, env)[0]
    except OSError as error:
        print(f"fsmcron: {argv[0]}: {error.strerror}", file=sys.stderr)
        return CANNOT_RUN[1]
    try:
        if task.step == "setup":
            worktree_files.note_setup(tree)
        elif (edited := worktree_files.note_check(tree)) and task.is_delivered and not status:
            print(EDITED.format(ascii(edited[0])), file=sys.stderr)
            return 1
    except (UserError, OSError) as error:
        print(f"fsmcron: what it left in the worktree could not be noted: {error}", file=sys.stderr)
        return status or NOT_PREPARED
    return status


def _become(argv: tuple[str, ...], env: dict[str, str]) -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them; a step must not
        signal.signal(number, signal.SIG_DFL)
    os.execvpe(argv[0], list(argv), env)


def _set_up(tree: Worktree, argv: tuple[str, ...], env: dict[str, str]) -> int:
    """Claude Code holds the lock on a repository's settings during each of its commands."""
    deadline = time.monotonic() + LOCKED_SECONDS
    for _ in range(LOCKED_TRIES):
        status, said = relay(argv, env)
        if not status or "could not lock config file" not in said:
            break
        while os.path.lexists(f"{tree.repository}/config.lock") and time.monotonic() < deadline:
            time.sleep(0.1)
    return status


if __name__ == "__main__":
    sys.exit(main(msgspec.json.decode(sys.argv[1], type=WorktreeTask), *sys.argv[2:]))
