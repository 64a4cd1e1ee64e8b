"""Options that many commands share."""

import argparse

from fsmcron.agents.vendor import agent_names
from fsmcron.base import limits
from fsmcron.base.errors import UserError
from fsmcron.base.text import plain
from fsmcron.flow.spec import DEFAULT_AGENT, TIERS, Safety
from fsmcron.views.terminal import print_json


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON; a list is JSON Lines")


def program(args: argparse.Namespace) -> str:
    """How a command that we suggest must start, if it is to reach the same home."""
    import shlex

    return f"fsmcron --home {shlex.quote(args.home)}" if args.home else "fsmcron"


def whole_number(text: str) -> int:
    """An argparse type for how many of something to show."""
    if not text.isdecimal() or len(text) > limits.NUMBER_DIGITS:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a whole number of up to {limits.NUMBER_DIGITS} digits"
        )
    return int(text)


def report(args: argparse.Namespace, sentence: str, **facts: object) -> None:
    """Say what a command has done: a sentence, or with --json the facts."""
    if args.json:
        print_json(facts)
    else:
        print(plain(sentence))


def add_rights_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tier", choices=TIERS, help="default: readonly")
    parser.add_argument(
        "--allow-tool",
        action="append",
        default=[],
        metavar="RULE",
        help="one more tool, such as 'Bash(gh run view *)'; repeat it for more",
    )
    parser.add_argument("--agent", choices=agent_names(), help=f"default: {DEFAULT_AGENT}")


def safety_from(args: argparse.Namespace) -> Safety:
    if not all(rule.strip() for rule in args.allow_tool):
        raise UserError("--allow-tool: the rule is empty")
    return Safety(args.tier or "readonly", tuple(dict.fromkeys(args.allow_tool)))
