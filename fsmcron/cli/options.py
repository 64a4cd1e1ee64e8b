"""Options that many commands share."""

import argparse
import re
import sys

from fsmcron.agents.vendor import agent_names
from fsmcron.base import limits
from fsmcron.base.errors import UserError
from fsmcron.base.text import plain
from fsmcron.flow.spec import DEFAULT_AGENT, TIERS, Safety, Sandbox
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


def print_result(args: argparse.Namespace, sentence: str, **facts: object) -> None:
    """Say what a command has done: a sentence, or with --json the facts."""
    if args.json:
        print_json(facts)
    else:
        print(plain(sentence))


def message_in(args: argparse.Namespace) -> str:
    """A message for an agent: the words of TEXT, or standard input."""
    text = sys.stdin.read(limits.PROMPT_BYTES + 1) if args.text == ["-"] else " ".join(args.text)
    if not text.strip():
        args.usage_error("the message is empty")
    if len(text.encode()) > limits.PROMPT_BYTES:
        raise UserError(f"a message is limited to {limits.PROMPT_BYTES >> 20} MiB")
    return text.strip()


def add_rights_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tier", choices=TIERS, help="default: readonly")
    parser.add_argument(
        "--allow-tool",
        action="append",
        default=[],
        metavar="RULE",
        help="one more tool, such as 'Bash(gh run view *)'; repeat it for more",
    )
    parser.add_argument(
        "--outside",
        action="append",
        default=[],
        metavar="PATTERN",
        help="with --tier standard, a command that runs outside the sandbox, such as "
        "'gh run view *'; repeat it for more",
    )
    parser.add_argument("--agent", choices=agent_names(), help=f"default: {DEFAULT_AGENT}")


def safety_from(args: argparse.Namespace) -> Safety:
    from fsmcron.flow.validation import COMMAND_PATTERN

    if not all(rule.strip() for rule in args.allow_tool):
        raise UserError("--allow-tool: the rule is empty")
    if args.outside and args.tier != "standard":
        args.usage_error("--outside goes with --tier standard, the tier that has a sandbox")
    for pattern in args.outside:
        if not re.fullmatch(COMMAND_PATTERN, pattern):
            example = "such as 'gh run view *'"
            raise UserError(
                f"--outside: {pattern!r} is not one program and its arguments, {example}"
            )
    sandbox = Sandbox(outside=tuple(dict.fromkeys(args.outside))) if args.outside else True
    return Safety(args.tier or "readonly", tuple(dict.fromkeys(args.allow_tool)), sandbox=sandbox)
