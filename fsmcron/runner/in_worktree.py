"""Become a step, inside its run's worktree: `python -m fsmcron.runner.in_worktree BASE ARGV...`.

The keeper starts this in the flow's directory, so the run's timeout and `kill` cover git too.
"""

import os
import signal
import sys

from fsmcron.base.errors import UserError
from fsmcron.base.git import CHECKOUT_VARIABLES
from fsmcron.base.home import Home
from fsmcron.runner.worktrees import prepare

# As `env` and `git bisect` have them.
NOT_PREPARED, NOT_FOUND = 125, 127


def main(base: str, *argv: str) -> int:
    home, flow, run = Home(), os.environ["FSMCRON_FLOW"], os.environ["FSMCRON_RUN"]
    try:
        os.chdir(place := prepare(home, flow, run, os.getcwd(), base or None))
    except (UserError, OSError) as error:
        print(f"fsmcron: the worktree could not be made: {error}", file=sys.stderr)
        return NOT_PREPARED
    env = {name: value for name, value in os.environ.items() if name not in CHECKOUT_VARIABLES}
    env |= {"PWD": place, "FSMCRON_WORKTREE": home.worktree(flow, run)}
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them; a step must not
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(argv[0], list(argv), env)
    except OSError as error:
        print(f"fsmcron: {argv[0]}: {error.strerror}", file=sys.stderr)
    return NOT_FOUND


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
