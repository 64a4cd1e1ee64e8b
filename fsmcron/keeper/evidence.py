"""Find the line of a step's output that the verdict turns on. The simulator uses this too."""

import re
from collections.abc import Sequence

LINES_SEARCHED = 20
AGENT_GAVE_UP = ("API Error:", "Reached max turns", "I wasn't able to complete", "FSMCRON-FAILED:")


def matching_line(
    text: str, skip_when: str | None, patterns: Sequence[str] | None, *, is_agent: bool
) -> str | None:
    """A gate's `skip_when`, or the first of the last 20 lines that a failure pattern finds."""
    if skip_when is not None:
        return skip_when if text.strip() == skip_when.strip() else None
    if patterns is None:
        return _agent_gave_up(text.rstrip().splitlines()) if is_agent else None
    for line in text.rstrip().splitlines()[-LINES_SEARCHED:]:
        if any(re.search(pattern, line) for pattern in patterns):
            return line
    return None


def _agent_gave_up(lines: list[str]) -> str | None:
    """An answer that only quotes an error, or shows one in a code block, is no failure."""
    fence = ""
    for number, line in enumerate(lines):
        words = line.strip()
        if fence:
            fence = "" if words.startswith(fence) else fence
        elif opening := re.match("```+(?!.*`)|~~~+", words):
            fence = opening[0]
        elif (
            number >= len(lines) - LINES_SEARCHED
            and not line.startswith(("    ", "\t"))
            and words.lstrip("*").replace("’", "'").startswith(AGENT_GAVE_UP)
        ):
            return words
    return None
