"""Hooks other than ours that could approve a tool call, and so outrank a tier's rules."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

APPROVING_EVENTS = ("PreToolUse", "PermissionRequest")
DEFINITION_FOLDERS = ("commands", "skills", "agents", "plugins/cache")
FRONT_MATTER = re.compile(r"\W*?---(.*?)\n---", re.DOTALL)


class ApprovingHooks:
    """`matchers` has each such hook's event, and the pattern of the tools it is asked about."""

    def __init__(self, matchers: list[tuple[str, str]], config_folder: str) -> None:
        self._matchers, self._config_folder = matchers, config_folder
        self._has_looked = False

    def may_approve(self, tool: str, events: tuple[str, ...] = APPROVING_EVENTS) -> bool:
        return any(event in events and _matches(each, tool) for event, each in self._matchers)

    def look_in_definitions(self) -> None:
        """A command, skill or subagent can bring hooks that Claude Code does not list before."""
        if not self._has_looked:
            self._has_looked = True
            heads = "".join(self._front_matters())
            self._matchers += [(event, "") for event in APPROVING_EVENTS if event in heads]

    def _front_matters(self) -> Iterator[str]:
        here = Path.cwd()
        roots = {Path(self._config_folder), *(each / ".claude" for each in (here, *here.parents))}
        for folder in (root / name for root in roots for name in DEFINITION_FOLDERS):
            # The second pattern follows a skill that is a symlink.
            for path in {*folder.rglob("*.md"), *folder.glob("*/*.md")}:
                with suppress(OSError):
                    if head := FRONT_MATTER.match(path.read_text("utf-8", "replace")):
                        yield head[1]


def _matches(matcher: str, tool: str) -> bool:
    """A matcher that is not a plain list of names is taken to match everything."""
    return tool in matcher.split("|") or not re.fullmatch(r"[A-Z][\w|]*", matcher)
