"""What to tell a person whose flow had a call refused: the narrowest change that allows it."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fsmcron.agents.claude import SCHEDULING_TOOLS, rules, shell
from fsmcron.agents.claude.pushes import pushes_in
from fsmcron.flow.spec import Safety
from fsmcron.sandbox.policy import covers

FORBIDDEN = "safety.denied_tools, or a deny rule or a hook in your settings, forbids it"
# Claude Code lets no rule open these for writing.
PROTECTED = re.compile(
    r"/\.(git|claude|vscode|idea)/|/\.(mcp\.json|gitconfig|bashrc|zshrc|profile)$"
)
# Claude Code checks the paths that these are given, whatever rule allows the command itself.
PATH_READERS = ("cd", "ls", "cat", "head", "tail", "wc", "grep", "rg", "find", "sort", "diff", "jq")
PATH_WRITERS = ("mkdir", "touch", "rm", "rmdir", "mv", "cp", "tee")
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
        return "no entry is sure to allow just that: put it in a script, and allow that"
    if is_locked:
        return f"your organization's policy heeds only its own rules, so ask for {entries} there"
    return f"to allow it, add {entries} to safety.allowed_tools"


def why_missing(tool: str, said: str) -> str:
    """Why Claude Code has no such tool, or "" if an entry can switch it on."""
    if "is disabled for this session" in said or tool in SCHEDULING_TOOLS:
        return FORBIDDEN if tool in rules.TOOLS else ""
    check = "the name, and that its MCP server runs" if tool.startswith("mcp__") else "the name"
    return f"there is no such tool, so no entry can allow it; check {check}"


def _entries(tool: str, arguments: dict[str, Any], safety: Safety) -> list[str]:
    if tool == "Bash":
        return _command_entries(str(arguments.get("command")), safety)
    if tool in rules.READS + rules.EDITS and (path := rules.path_in(arguments)):
        return _path_entries("Read" if tool in rules.READS else "Edit", path)
    if tool == "WebFetch" and (domain := rules.domain_in(arguments)):
        return [f"WebFetch({domain})"]
    return [tool]


def _command_entries(line: str, safety: Safety) -> list[str]:
    """Each names one whole command, since what may follow its first words can do anything."""
    commands = shell.simple_commands(line)
    if safety.tier == "standard":
        refused = list(pushes_in(line))
    else:
        refused = [each for each in commands if not shell.only_reads(each)]
    patterns = [rule[1] for rule in map(rules.split, safety.allowed_tools) if rule[0] == "Bash"]
    refused = [each for each in refused if not any(covers(p, each) for p in patterns)]
    if any("*" in each for each in refused):  # which in a rule can only be a wildcard
        return []
    if _needs_a_person([shlex.split(each) for each in commands]):
        return []
    entries = ["Bash(" + re.sub("[()]", r"\\\g<0>", each) + ")" for each in refused]
    entries += [entry for each in commands for entry in _outside_paths(each)]
    return list(dict.fromkeys(entries))


def _needs_a_person(commands: list[list[str]]) -> bool:
    """Claude Code heeds no rule where it cannot be sure which files a line would change."""
    has_cd = any(program == "cd" for program, *_ in commands)
    for program, *words in commands:
        is_unclear = any(re.search(r"[][?{]", w) or PROTECTED.search(str(_real(w))) for w in words)
        if (has_cd and program == "git") or (program in PATH_WRITERS and (has_cd or is_unclear)):
            return True
        if program in ("cp", "mv") and any(w.startswith("-") or _is_outside(w) for w in words):
            return True
    return False


def _outside_paths(command: str) -> Iterator[str]:
    program, *words = shlex.split(command)
    for word in filter(_is_outside, words):
        if program in PATH_WRITERS:
            yield from _path_entries("Edit", word)
        elif program in PATH_READERS and os.path.exists(_real(word)):
            yield from _path_entries("Read", word)


def _is_outside(path: str) -> bool:
    return not _real(path).is_relative_to(Path.cwd())


def _path_entries(tool: str, path: str) -> list[str]:
    """Claude Code checks a link's own path as well as its target's."""
    spellings = dict.fromkeys((_real(path), Path(os.path.abspath(os.path.expanduser(path)))))
    return [f"{tool}({_pattern(each)}{'/**' if os.path.isdir(each) else ''})" for each in spellings]


def _pattern(path: Path) -> str:
    """Relative where it can be, since the next run may have another worktree."""
    if not path.is_relative_to(Path.cwd()):
        return rules.literal(str(path))
    relative = rules.literal(str(path.relative_to(Path.cwd()))).removeprefix("/")
    return f"./{relative}" if relative.startswith(("~", "!", "#")) else relative


def _real(path: str) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))
