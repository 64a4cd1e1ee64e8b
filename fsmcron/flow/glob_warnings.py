"""Find the globs of `on: files` that a shell would expand, and that here match nothing."""

import os
import re
from collections.abc import Iterator

from fsmcron.flow.spec import Flow

NOT_EXPANDED = {
    r"\{[^{}]*(,|\.\.)[^{}]*\}": "braces are not expanded; list a glob for each choice",
    r"\$[A-Za-z_{(]": "variables are not expanded; write the path out, or start it with ~",
    r"[@+!?*]\(.*\|.*\)|[@!]\(.*\)": "parentheses are not expanded; list a glob for each choice",
    r"\[\^": "[^...] matches a ^; write [!...]",
    r"\[\[:\w+:\]": "there are no [:classes:]; list the characters",
    r"\\ ": "a backslash is part of the name; write the space alone",
}


def glob_warnings(flow: Flow) -> Iterator[str]:
    for index, on in enumerate(flow.on):
        for glob in on.files or ():
            rest = _past_what_exists(glob)
            for pattern, advice in NOT_EXPANDED.items():
                if re.search(pattern, rest):
                    yield f"on[{index}].files: in {rest}, {advice}"


def _past_what_exists(glob: str) -> str:
    """A real name may have any of those characters."""
    known = glob
    while not os.path.lexists(known) and known != os.path.dirname(known):
        known = os.path.dirname(known)
    return glob.removeprefix(known).lstrip("/")
