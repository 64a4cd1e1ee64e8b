"""What needs you, what failed, what was done and what was quiet. It works with the daemon down.

What needs you is listed whenever it began. The rest covers the last 24 hours, or --since.

examples:
  fsmcron report
  fsmcron report --since "friday 5pm"
  fsmcron report --send
  fsmcron report --json | jq '.needs_you[].what_to_do'
"""

import argparse
import time

from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import plain
from fsmcron.cli.options import add_json_option
from fsmcron.cli.status import flows_to_show
from fsmcron.control.daemon_status import daemon_status
from fsmcron.core.state import State
from fsmcron.core.values import Alert
from fsmcron.flow.config import DESKTOP
from fsmcron.log.reader import Log
from fsmcron.schedule.when import parse_time
from fsmcron.schedule.zone import DAY
from fsmcron.views import terminal
from fsmcron.views.needs import Need
from fsmcron.views.report import Summary, summarize
from fsmcron.views.report_text import headline, report_lines


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--since", metavar="TIME", help='such as 7d or "friday 5pm"; default: 24h')
    parser.add_argument("--send", action="store_true", help="also send it as an alert, now")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    log = Log.open(home)
    state, now = log.state, max(time.time(), log.state.at)
    since = now - DAY if args.since is None else parse_time(args.since, now, state.zone, past=True)
    if since > now:
        raise UserError(f"--since: {state.zone.iso(since)} is in the future")
    daemon = daemon_status(home, state, time.time())
    flows = flows_to_show(log, None, daemon.get("unloaded"), now)
    problems = [_need(each) for each in daemon["problems"]] if flows or daemon["running"] else []
    summary = summarize(log, flows, problems, since, now)
    if args.json:
        terminal.print_json(summary)
    else:
        for text, indent, colour in report_lines(summary, with_output=True):
            terminal.print_wrapped(text, indent, colour)
    if args.send:
        names = _send(home, state, summary)
        if not args.json:
            terminal.print_wrapped("")
            terminal.print_wrapped(f"Sent to {', '.join(names)}.")
    return 0


def _need(problem: str) -> Need:
    summary, found, command = problem.partition("; ")
    if found and " fsmcron " in command:
        words, _, rest = command.partition(" fsmcron ")
        way = f"{words.removesuffix(' with').capitalize()}: fsmcron {rest}"
        return Need(None, "daemon", summary, None, [way])
    return Need(None, "daemon", problem, None, ["Check it: fsmcron doctor"])


def _send(home: Home, state: State, summary: Summary) -> tuple[str, ...]:
    """From this process, so that it needs no daemon, and its exit status tells if it arrived."""
    from fsmcron.control.caller import current_caller
    from fsmcron.daemon.alerts.dispatcher import Batch, Message, send
    from fsmcron.flow.load import load_config

    config, flow = load_config(home.config), state.flows.get(current_caller(home).flow or "")
    own = flow.spec.notify if flow and flow.spec else config.notify
    names = next(to for to in (own.to, config.notify.to, (DESKTOP,)) if to is not None)
    if not names:
        raise UserError("the report was not sent, because notify.to names no destination")
    lines = report_lines(summary, with_output=(own.body or config.notify.body) == "answer")
    text = "\n".join(" " * line.indent + plain(line.text) for line in lines)
    # Its own id, or the receipt for an earlier report could pass for this one's.
    alert = Alert(time.time_ns() // 1000, "report", f"fsmcron: {headline(summary)}", text, names)
    if failed := send(Batch(home.path, config.destinations, [Message(alert)]))[0].failed:
        causes = "; ".join(f"{name}: {why}" for name, why in failed.items())
        raise UserError(f"the report did not reach {causes}. Destinations are in config.json")
    return names
