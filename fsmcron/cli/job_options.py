"""The options that say what a job's agent may do."""

import argparse
from typing import get_args

from fsmcron.errors import UserError
from fsmcron.flow.spec import TIERS, Agent, Safety


def add_rights_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tier", choices=TIERS, help="default: readonly")
    parser.add_argument(
        "--allow-tool",
        action="append",
        default=[],
        metavar="RULE",
        help="one more tool, such as 'Bash(gh run view *)'; repeat it for more",
    )
    parser.add_argument("--agent", choices=get_args(Agent), help="default: claude")


def safety_from(args: argparse.Namespace) -> Safety:
    if not all(rule.strip() for rule in args.allow_tool):
        raise UserError("--allow-tool: the rule is empty")
    return Safety(args.tier or "readonly", tuple(dict.fromkeys(args.allow_tool)))
