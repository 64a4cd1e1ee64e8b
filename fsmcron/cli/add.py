"""Write a flow file, and show its times and rights. With no schedule, it runs only when asked.

It runs in the current directory unless --dir names another. Edit the file for all other fields.

examples:
  fsmcron add review --recipe pr-review
  fsmcron add digest --cron '0 9 * * 1-5' --prompt 'Sum up the last day of commits'
  fsmcron add backup --every 6h --command 'restic backup ~/notes'
  fsmcron add tidy --cron @weekly --prompt 'Remove dead code' --tier standard --worktree
"""

import argparse
import os
import re
import time
from functools import partial
from itertools import islice
from typing import Any

from fsmcron.agents.vendor import agent_names, unsupported_settings
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import plain
from fsmcron.cli.next import coming, print_times
from fsmcron.cli.options import add_json_option, program
from fsmcron.control.caller import current_caller
from fsmcron.control.lookup import flow_files
from fsmcron.control.protocol import daemon_pid
from fsmcron.control.requests import submit
from fsmcron.core.inputs import Resume
from fsmcron.flow.config import Config
from fsmcron.flow.load import FlowFile, load_config
from fsmcron.flow.machine import Machine
from fsmcron.flow.new_file import checked, without_blanks, write_flow
from fsmcron.flow.spec import DEFAULT_AGENT, ID_PATTERN, TIERS
from fsmcron.flow.warnings import find_warnings
from fsmcron.log.reader import Log
from fsmcron.ops.missing_grants import missing_grants
from fsmcron.ops.recipes.catalog import recipe_named
from fsmcron.ops.recipes.install import install
from fsmcron.schedule.notation import parse_duration
from fsmcron.schedule.timetable import Timetable
from fsmcron.schedule.tzdb import load_zone, machine_zone_name
from fsmcron.views import terminal
from fsmcron.views.rights import flow_limits, flow_rights
from fsmcron.views.rights_text import in_words

TIMES_SHOWN = 3
# A program that this shell lacks may be on the daemon's PATH, or be installed next.
MISSING_PROGRAMS = ("agent:", "interactive:")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="letters, digits, _ and -")
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--prompt", metavar="TEXT")
    what.add_argument("--prompt-file", metavar="FILE", help="read again for each run")
    what.add_argument("--command", metavar="TEXT", help="for /bin/sh")
    what.add_argument("--recipe", metavar="NAME", help="see fsmcron recipes")
    when = parser.add_mutually_exclusive_group()
    when.add_argument("--cron", metavar="EXPR")
    when.add_argument("--every", metavar="DURATION", help="such as 30s, 5m or hour")
    parser.add_argument("--timezone", metavar="ZONE", help="default: the machine's")
    parser.add_argument("--name", metavar="TITLE")
    parser.add_argument("--dir", metavar="DIR", default=".", help="default: the current one")
    parser.add_argument("--agent", choices=agent_names(), help=f"default: {DEFAULT_AGENT}")
    parser.add_argument("--model")
    parser.add_argument("--tier", choices=TIERS, help="default: readonly")
    parser.add_argument("--timeout", metavar="DURATION", help="default: 1h; for a command, 24h")
    parser.add_argument("--preflight", metavar="COMMAND", help="exit 1 skips the slot")
    parser.add_argument("--verify", metavar="COMMAND", help="must exit 0 for a success")
    parser.add_argument("--interactive", action="store_true", default=None, help="run in tmux")
    parser.add_argument("--worktree", action="store_true", default=None, help="one for each run")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    if args.command and (args.agent or args.model or args.tier):
        args.usage_error("--agent, --model and --tier go with a prompt")
    if args.timezone and args.cron is None:
        args.usage_error("--timezone goes with --cron")
    if current_caller(home).agent:
        raise UserError("an agent's run may not write flow files; it can use fsmcron at")
    if not re.fullmatch(ID_PATTERN, args.id):
        raise UserError(f"{args.id!r} cannot be an id; use up to 100 letters, digits, _ and -")
    if args.recipe is not None:
        return _add_recipe(args, home)
    values = _values(args)
    file = checked(home.flows, values, unsupported_settings)
    config = load_config(home.config)
    problems = Machine(config).problems(file)
    if faults := [each for each in problems if not each.startswith(MISSING_PROGRAMS)]:
        raise UserError("; ".join(faults))
    _check_is_free(args.id, home)
    write_flow(home.flows, values)
    _finish(args, home, file, config, problems, missing=[])
    return 0


def _add_recipe(args: argparse.Namespace, home: Home) -> int:
    if args.agent or args.tier or args.preflight or args.interactive or args.worktree:
        options = "--agent, --tier, --preflight, --interactive and --worktree"
        args.usage_error(f"a recipe settles {options}; edit its file to change them")
    recipe, config = recipe_named(args.recipe), load_config(home.config)
    _check_is_free(args.id, home)
    file, missing, warnings = install(home, recipe, args.id, _values(args), config)
    _finish(args, home, file, config, warnings, missing)
    return 0


def _check_is_free(id: str, home: Home) -> None:
    home.create()
    state = Log.open(home).state
    if id in state.jobs or id in flow_files(home, state):
        raise UserError(f"there is a flow named {id} already; edit it, or choose another id")


def _finish(
    args: argparse.Namespace,
    home: Home,
    file: FlowFile,
    config: Config,
    problems: list[str],
    missing: list[str],
) -> None:
    found = find_warnings([file], more=partial(missing_grants, config=config))
    warnings, state = problems + found.get(file.path, []), Log.open(home).state
    is_running = daemon_pid(home) is not None
    pause = state.flows[args.id].pause if args.id in state.flows and not missing else None
    if pause and pause.missing:  # that was for the file that had this id before
        submit(home, Resume(current_caller(home), args.id))
    elif pause:
        warnings.append(f"this id is still paused; run {program(args)} resume {args.id}")
    _show(args, file, config, state.zone_name if is_running else None, warnings, missing)


def _values(args: argparse.Namespace) -> dict[str, Any]:
    values = {
        "id": args.id,
        "name": args.name,
        "schedule": {"cron": args.cron, "every": args.every, "timezone": args.timezone},
        "preflight": {"command": args.preflight},
        "agent": args.agent,
        "prompt": args.prompt,
        "prompt_file": args.prompt_file and _absolute(args.prompt_file),
        "command": args.command,
        "interactive": args.interactive,
        "verify": args.verify,
        "safety": {
            "tier": args.tier,
            "timeout_seconds": None if args.timeout is None else parse_duration(args.timeout),
        },
        "context": {
            "working_directory": _absolute(args.dir),
            "model": args.model,
            "worktree": args.worktree,
        },
    }
    return without_blanks(values)


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _show(
    args: argparse.Namespace,
    file: FlowFile,
    config: Config,
    daemons_zone: str | None,
    warnings: list[str],
    missing: list[str],
) -> None:
    assert file.flow is not None
    schedule, now, times = file.flow.schedule, time.time(), []
    zone = load_zone(args.timezone or daemons_zone or machine_zone_name())
    if schedule:
        times = list(islice(coming(Timetable(schedule, zone), args.id, now, now), TIMES_SHOWN))
    if args.json:
        facts = {"flow": args.id, "file": file.path, "next": [zone.iso(due) for due, _ in times]}
        rights = {"rights": flow_rights(file.flow), "limits": flow_limits(file.flow, config)}
        facts |= {"missing": missing} if args.recipe else {}
        terminal.print_json(
            facts | rights | {"daemon_running": bool(daemons_zone), "warnings": warnings}
        )
        return
    print(plain(f"Wrote {file.path}. It runs in {file.flow.context.working_directory}."))
    terminal.print_fields(in_words(file.flow, config), indent=2)
    if schedule and not missing:
        print_times(times, zone, now)
    if args.recipe:
        _print_next_steps(args, file, missing)
    else:
        print(f"Try it now: {program(args)} run {args.id} --wait")
    if not daemons_zone:
        start = f"{program(args)} start"
        warnings.append(f"the daemon is not running, so nothing will fire; run {start}")
    terminal.print_warnings(warnings)


def _print_next_steps(args: argparse.Namespace, file: FlowFile, missing: list[str]) -> None:
    """For a recipe: how to try it with nothing delivered, and what it still needs."""
    assert file.flow
    fsmcron, id = program(args), args.id
    how = " with nothing delivered" if file.flow.deliver else ""
    lines = [f"To try it once{how}:", f"  {fsmcron} run {id} --trial"]
    if file.flow.deliver:
        lines.append(f"Then read its work, and approve or reject it: {fsmcron} diff {id}")
    if file.flow.items:
        lines.append(f"To pass over what is open now: {fsmcron} items {id} --skip-backlog")
    if missing:
        lines += ["It is paused, because:", *(f"  - {it}" for it in missing)]
        lines.append(f"Put that right, then run: {fsmcron} resume {id}")
    print("\n".join(map(plain, lines)))
