"""Run a prompt or a command once, later, in the current directory.

TIME is a delay, a time of day, or a day with a time, and may name a zone. The daemon is started if
need be. The answer comes as an alert, and waits in `fsmcron inbox`.

examples:
  fsmcron at "in 30m" "check CI" --allow-tool 'Bash(gh run *)'
  fsmcron at 18:00 "fix the red build" --tier standard --outside 'gh run view *'
  fsmcron at "tomorrow 9:00" "list the TODOs that were added this week"
  fsmcron at "Jan 15 14:00 UTC" --command "make backup"
"""

import argparse
import os
import time
from math import ceil

from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import plain
from fsmcron.cli.options import add_json_option, add_rights_options, program, safety_from
from fsmcron.control.caller import current_caller
from fsmcron.control.protocol import daemon_pid
from fsmcron.flow.spec import DEFAULT_AGENT, Context, Flow
from fsmcron.ops.jobs import make_job, title_of
from fsmcron.ops.missing_grants import job_warnings
from fsmcron.schedule.spec import Schedule
from fsmcron.schedule.when import parse_when
from fsmcron.schedule.zone import Zone
from fsmcron.views import terminal
from fsmcron.views.jobs import job_facts


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("time", metavar="TIME")
    # With nargs="?", argparse would not find a prompt that comes after an option.
    parser.add_argument("prompt", metavar="[PROMPT]").required = False
    parser.add_argument("--command", metavar="COMMAND", help="a shell command, instead of a prompt")
    add_rights_options(parser)
    parser.add_argument("--model", help="default: the agent's own")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    def timing(now: float, zone: Zone) -> Schedule:
        return Schedule(at=zone.iso(ceil(parse_when(args.time, now, zone, needs_clock=True))))

    draft = _draft(args)
    was_up = daemon_pid(home) is not None
    flow, state = make_job(home, current_caller(home), draft, timing)
    assert flow.spec and flow.due is not None
    facts, warnings = job_facts(flow, state.zone), job_warnings(flow.spec)
    if args.json:
        terminal.print_json(facts | {"warnings": warnings})
        return 0
    day = f"{state.zone.local(flow.due):%A}"
    soon = terminal.relative(flow.due, int(time.time()) + 1)
    lines = [
        *(() if was_up else ["Started the daemon."]),
        f"{flow.id} will run on {day} {facts['due']} ({state.zone.name}), {soon}.",
        f"  directory  {facts['directory']}",
        f"  rights     {facts['rights']}",
        f"  answer     {program(args)} inbox, or {program(args)} logs {flow.id}",
        f"  cancel     {program(args)} rm {flow.id}",
    ]
    print("\n".join(map(plain, lines)))
    terminal.print_warnings(warnings)
    return 0


def _draft(args: argparse.Namespace) -> Flow:
    if (args.prompt is None) == (args.command is None):
        args.usage_error('give either a prompt or --command, and quote a time like "in 30m"')
    for_agent = args.tier or args.allow_tool or args.outside or args.agent or args.model
    if args.prompt is None and for_agent:
        args.usage_error("--tier, --allow-tool, --outside, --agent and --model go with a prompt")
    text = args.prompt or args.command or ""
    if not text.strip():
        raise UserError("there is nothing to run: the prompt or command is empty")
    return Flow(
        name=title_of(text),
        prompt=args.prompt,
        command=args.command,
        agent=args.agent or DEFAULT_AGENT,
        safety=safety_from(args),
        context=Context(os.getcwd(), args.model or None),
    )
