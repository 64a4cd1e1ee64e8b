"""A live view of every flow, with the selected one's output.

keys: r run, p pause or resume, k kill, a attach, w why, d review, / filter, q quit
Where a flow has several runs, n shows the next, and the keys act on the one that is shown.

examples:
  fsmcron top
"""

import argparse
import sys

from fsmcron.base.errors import UserError
from fsmcron.base.home import Home


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no options of its own."""


def run(args: argparse.Namespace, home: Home) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UserError("top needs a terminal; for scripts, use fsmcron status --json")
    from fsmcron.top.app import Top

    app = Top(home)
    if error := app.run():
        raise UserError(error)
    return app.return_code or 0
