"""What to tell a person whose flow had a call refused: the narrowest change that allows it."""

import json
import os
import re
from typing import Any

from fsmcron.agents.claude import SCHEDULING_TOOLS, rules, shell
from fsmcron.agents.claude.pushes import pushes_in
from fsmcron.flow.spec import Safety

FORBIDDEN = "a deny rule or a hook in your settings forbids it"
# Claude Code lets no rule open these for writing.
PROTECTED = re.compile(
    r"/\.(git|claude|vscode|idea)/|/\.(mcp\.json|gitconfig|bashrc|zshrc|profile)$"
)
LONGEST_ENTRIES = 240


def how_to_allow(tool: str, arguments: Any, safety: Safety, *, is_locked: bool = False) -> str:
    """If it `is_locked`, an organization's policy heeds no rules but its own."""
    if tool in SCHEDULING_TOOLS:
        return "scheduled runs use fsmcron wakeup or fsmcron's MCP tools instead"
    if safety.tier == "elevated":
        return FORBIDDEN
    given = arguments if isinstance(arguments, dict) else {}
    if tool in rules.EDITS and PROTECTED.search(os.path.abspath(rules.path_in(given))):
        return "claude protects that file, and no entry can allow it"
    if is_locked:
        safety = Safety(tier=safety.tier)
    wanted = [each for each in _entries(tool, given, safety) if each not in safety.allowed_tools]
    entries = ", ".join(json.dumps(entry, ensure_ascii=False) for entry in wanted)
    if not wanted or len(entries) > LONGEST_ENTRIES:
        if tool != "Bash":
            return FORBIDDEN
        return "no entry can allow it alone: put it in a script, and allow that"
    if is_locked:
        return f"your organization's policy heeds only its own rules, so ask for {entries} there"
    return f"to allow it, add {entries} to safety.allowed_tools"


def _entries(tool: str, arguments: dict[str, Any], safety: Safety) -> list[str]:
    if tool == "Bash":
        line = str(arguments.get("command"))
        pushes = list(pushes_in(line)) if safety.tier == "standard" else []
        commands = pushes or [c for c in shell.simple_commands(line) if not _is_allowed(c, safety)]
        # Those that only read need no entry, unless one of them is what was refused.
        commands = [each for each in commands if not shell.only_reads(each)] or commands
        return [f"Bash({_literal(each)})" for each in dict.fromkeys(commands)]
    if tool in rules.READS + rules.EDITS and (path := rules.path_in(arguments)):
        path = os.path.realpath(os.path.expanduser(path))
        pattern = rules.literal(path) + ("/**" if os.path.isdir(path) else "")
        return [f"{'Read' if tool in rules.READS else 'Edit'}({pattern})"]
    if tool == "WebFetch" and (domain := rules.domain_in(arguments)):
        return [f"WebFetch({domain})"]
    return [tool]


def _is_allowed(command: str, safety: Safety) -> bool:
    entries = map(rules.split, safety.allowed_tools)
    return any(
        tool == "Bash" and shell.covers(pattern or "*", command) for tool, pattern in entries
    )


def _literal(command: str) -> str:
    return re.sub(r"[*()]", r"\\\g<0>", command)
