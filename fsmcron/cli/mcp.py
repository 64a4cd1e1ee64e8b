"""Serve the Cron tools over MCP on standard input, or with `install`, register the server.

The options are the most that its jobs may do. With none, they can only read files.

examples:
  fsmcron mcp install
  fsmcron mcp install --yes --allow-tool 'Bash(kubectl get *)'
  fsmcron mcp install --tier standard --outside 'gh pr view *'
  fsmcron mcp install --print --agent codex
"""

import argparse
import json
import shlex
import sys

from fsmcron.agents.vendor import unsupported_settings, vendor
from fsmcron.base.children import module_command
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import plain
from fsmcron.cli.options import add_json_option, add_rights_options, safety_from
from fsmcron.control.caller import adopt_parents_zone, current_caller
from fsmcron.flow.spec import DEFAULT_AGENT, Flow, Safety
from fsmcron.ops.missing_grants import job_warnings
from fsmcron.views import terminal
from fsmcron.views.rights_text import rights_of

CI_COMMANDS = ("gh run list *", "gh run view *", "gh run watch *")
CI_TOOLS = tuple(f"Bash({command})" for command in CI_COMMANDS)
FSMCRON = module_command("fsmcron")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action", nargs="?", choices=["install"], help=f"register with {DEFAULT_AGENT}"
    )
    add_rights_options(parser)
    parser.add_argument("--yes", action="store_true", help="allow read-only gh run; do not ask")
    parser.add_argument("--print", action="store_true", help="only print the server's command")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    if args.action:
        return _install(args, home)
    if args.yes or args.print or args.json:
        args.usage_error("--yes, --print and --json go with install")
    from fsmcron.mcp.server import serve
    from fsmcron.mcp.tools import Tools

    adopt_parents_zone()
    serve(Tools(home, safety_from(args), args.agent or DEFAULT_AGENT))
    return 0


def _install(args: argparse.Namespace, home: Home) -> int:
    if current_caller(home).agent:
        raise UserError("an agent cannot choose the rights of its own jobs")
    job = Flow(agent=args.agent or DEFAULT_AGENT, safety=_chosen_safety(args))
    if problems := list(unsupported_settings(job)):
        raise UserError("; ".join(problems))
    command, warnings = _server_command(home, job.safety, args.agent), job_warnings(job)
    client = vendor(DEFAULT_AGENT)
    if not args.print:
        client.register_server(command)
    inbox = shlex.join([*FSMCRON, "inbox", "--here", "--home", home.path])
    settings_file, settings = client.suggested_settings(inbox)
    if args.json:
        facts = {"registered": not args.print, "command": command, "settings": settings}
        terminal.print_json(facts | {"warnings": warnings})
    elif args.print:
        print(plain(shlex.join(command)))
        terminal.print_warnings(warnings, sys.stderr)
    else:
        print(f"{client.title} now has fsmcron's Cron tools, from its next session on.")
        print(f"Their jobs' rights: {plain(rights_of(job))}.\n")
        print("To switch its session-only built-ins off, and have answers reach your open")
        print(f"conversation, merge this into {settings_file}:\n")
        print(json.dumps(settings, indent=2))
        terminal.print_warnings(warnings)
    return 0


def _chosen_safety(args: argparse.Namespace) -> Safety:
    """In a sandbox, gh needs no permission but has no login or network, so it must run outside."""
    has_chosen = args.tier or args.agent or args.allow_tool or args.outside
    if args.yes and args.tier == "standard":
        args.outside += CI_COMMANDS
        # For a job that is cut down to the rights of a readonly run.
        args.allow_tool += CI_TOOLS if args.agent in (None, DEFAULT_AGENT) else ()
    elif args.yes:
        args.allow_tool += CI_TOOLS
    elif not (has_chosen or args.print or args.json):
        args.allow_tool += _ask_for_tools()
    return safety_from(args)


def _ask_for_tools() -> tuple[str, ...]:
    """Input that ends early grants nothing more."""
    print("Jobs that agents schedule run unattended. They can read files, and use what you allow.")
    tools: list[str] = []
    try:
        question = 'Allow gh run list, view and watch, so that "check CI" works? [Y/n] '
        while (answer := input(question).strip().lower()) not in ("", "y", "yes", "n", "no"):
            print("Please answer y or n.")
        tools += () if answer.startswith("n") else CI_TOOLS
        while rule := input("Another tool, such as Bash(kubectl get *), or Enter: ").strip():
            tools.append(rule)
    except EOFError:
        print()
    return tuple(tools)


def _server_command(home: Home, safety: Safety, agent: str | None) -> list[str]:
    """It names the interpreter and the home, since a client may pass on no environment."""
    command = [*FSMCRON, "mcp", "--home", home.path, "--tier", safety.tier]
    command += [f"--allow-tool={rule}" for rule in safety.allowed_tools]
    command += [f"--outside={pattern}" for pattern in safety.grants.outside]
    return [*command, "--agent", agent] if agent else command
