"""Start the daemon in the background, and return once it is ready to fire.

It keeps this shell's environment, or with a service installed, is started through that. It logs to
daemon.log in the home.

examples:
  fsmcron start
"""

import argparse

from fsmcron.base.home import Home
from fsmcron.base.text import plain, plural
from fsmcron.cli.options import add_json_option
from fsmcron.control.protocol import daemon_pid
from fsmcron.log.reader import Log
from fsmcron.ops import start_stop
from fsmcron.views import terminal


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    before = daemon_pid(home)
    log = Log.open(home)  # if that is slow, the wait is better spent where its progress shows
    pid = start_stop.start(home)
    if args.json:
        terminal.print_json({"running": True, "pid": pid})
        return 0
    log.catch_up()
    flows = [flow for flow in log.state.flows.values() if flow.exists]
    news = "is already running" if pid == before else "has started"
    print(f"The daemon {news} (pid {pid}), with {plural(len(flows), 'flow')}.")
    for flow in flows:
        if flow.error:
            print(f"{terminal.paint('broken')}: {plain(flow.error)}")
    return 0
