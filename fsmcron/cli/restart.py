"""Stop the daemon and start it again, as after an upgrade. Live runs carry on.

It takes this shell's environment, unless a service is installed.

examples:
  fsmcron restart
"""

import argparse

from fsmcron.base.home import Home
from fsmcron.cli import start
from fsmcron.control.caller import current_caller
from fsmcron.flow.load import load_config
from fsmcron.ops import start_stop


def configure(parser: argparse.ArgumentParser) -> None:
    start.configure(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    load_config(home.config)  # a daemon that could not start again is better left running
    start_stop.stop(home, current_caller(home))
    return start.run(args, home)
