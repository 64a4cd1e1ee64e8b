"""Start the daemon in the background, and return once it is ready to fire.

It keeps this shell's environment, or with a service installed, is started through that. It logs to
daemon.log in the home.

examples:
  fsmcron start
"""

import argparse

from fsmcron.cli import view
from fsmcron.client import background
from fsmcron.home import Home
from fsmcron.log.reader import Log
from fsmcron.runtime.presence import daemon_pid


def configure(parser: argparse.ArgumentParser) -> None:
    view.add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    before = daemon_pid(home)
    pid = background.start(home)
    if args.json:
        view.print_json({"running": True, "pid": pid})
        return 0
    flows = [flow for flow in Log.open(home).state.flows.values() if flow.exists]
    news = "is already running" if pid == before else "has started"
    print(f"The daemon {news} (pid {pid}), with {view.plural(len(flows), 'flow')}.")
    for flow in flows:
        if flow.error:
            print(f"{view.paint('broken')}: {view.plain(flow.error)}")
    return 0
