"""Find the line of a step's output that the verdict turns on. The simulator uses this too."""

import re
from collections.abc import Iterator, Sequence

LINES_SEARCHED = 20
FAILED = "FSMCRON-FAILED:"
# The first that an answer has is the one that counts.
MARKERS = ASK, NOTHING, PASS = "FSMCRON-ASK", "FSMCRON-NOTHING", "FSMCRON-PASS"
AGENT_GAVE_UP = ("API Error:", "Reached max turns", "I wasn't able to complete", FAILED)
# An answer may repeat a stranger's text at any length, so no pattern goes back over what it read.
AFTER_MARKER = r"(?=\s*+(:|[-\u2013—(]|\W*+$))"
# What may come before a marker that is meant: bullets and emoji, a label, or a whole sentence.
LEAD_IN = (
    r"(^\W*(\d+\W+)?|^\W*(\w+ )?(?i:status|result|outcome|verdict|error|answer)\W*:\W*"
    r"|(?<!e\.g)(?<!i\.e)[.!?;—\u2013]\s*+[^\w\s]*+\s*+)$"
)
LEAD_IN_CHARS = 80
CODE_ALONE = r"[*_]*((?i:status|result|outcome|verdict)[*_]*:[*_ ]*)?`++(?P<code>[^`]*)`+[*_.]*"
# Markdown's. `splitlines` knows more, each of which would let a marker out of its quotation.
LINE_END = r"\r\n?|\n"
CODE_INDENTS = ("    ", "\t")
QUOTATION = r"^>.*|`+[^`]*`+|\"[^\"]*\"|“[^”]*”|(?<!\w)['‘][^'’]*['’]"


def matching_line(
    text: str, skip_when: str | None, patterns: Sequence[str] | None, *, is_agent: bool
) -> str | None:
    """A gate's `skip_when`, or the first of the last 20 lines that a failure pattern finds."""
    if skip_when is not None:
        return skip_when if text.strip() == skip_when.strip() else None
    if patterns is None:
        last = list(_own_words(text))[-LINES_SEARCHED:] if is_agent else []
        return _first_starting(last, AGENT_GAVE_UP)
    for line in text.rstrip().splitlines()[-LINES_SEARCHED:]:
        if any(re.search(pattern, line) for pattern in patterns):
            return line
    return None


def declared_failure(text: str) -> str | None:
    """The line with which an agent says that it could not do the job, however much follows it."""
    return _line_with("FSMCRON-FAILED", text)


def marker_in(text: str) -> str | None:
    """Any other marker in an answer, as `NAME: words`."""
    for name in MARKERS:
        if line := _line_with(name, text):
            words = _question(line, text) if name == ASK else _words_after(name, line)
            return f"{name}: {words}" if words else name
    return None


def last_line_marker(output: str) -> str | None:
    """A command may print anything, so only its very last line counts, and only as it stands."""
    line = output.rstrip().rpartition("\n")[2]
    return line if line.partition(":")[0] in MARKERS else None


def _words_after(name: str, line: str) -> str:
    """Emphasis that opens before the marker may close after them."""
    lead, _, words = line.partition(name)
    words = words.removesuffix(lead[len(lead.rstrip("*_")) :][::-1])
    return re.sub(r"^[\s:.*_`—\u2013-]*", "", words).strip()


def _question(line: str, text: str) -> str:
    """It runs on to the answer's end. If nothing follows the marker, it came just before."""
    before, _, after = text.rpartition(line)
    following = f"{_words_after(ASK, line)}{after.lstrip('`*_')}".strip()
    preceding = f"{before}{line.partition(ASK)[0]}".rstrip("*_`#- \n").rpartition("\n\n")[2]
    return following or preceding.strip()


def _line_with(name: str, text: str) -> str | None:
    lines = (*_own_words(text), *_meant_as_code(text.strip())) if name in text else ()
    return next((line for line in lines if _declares(name, line)), None)


def _declares(name: str, line: str) -> bool:
    words = _without_quotations(re.sub("[*_]", "", line))
    places = (found.start() for found in re.finditer(name + AFTER_MARKER, words))
    leads = (words[max(place - LEAD_IN_CHARS, 0) : place] for place in places)
    return any(re.search(LEAD_IN, lead) for lead in leads)


def _without_quotations(line: str) -> str:
    """Each opening mark that nothing closes would start a search to the end of the line."""
    for opening, closings in (("“", "”"), ("‘", "'’")):
        end = max(map(line.rfind, closings)) + 1
        line = line[:end] + line[end:].replace(opening, "«")
    return re.sub(QUOTATION, "quoted", line)


def _meant_as_code(text: str) -> list[str]:
    """Lines that are set as code and are its own words all the same, as nothing presents them."""
    lines = [line.strip() for line in re.split(LINE_END, text) if line.strip()]
    if re.fullmatch("`++[^`]*`+", text):
        return [line.strip("`") for line in lines]
    alone = re.fullmatch(CODE_ALONE, lines[-1])
    if alone and not "".join(lines[-2:-1]).endswith(":"):
        return [alone["code"]]
    *_, (_, open_fence) = _lines_with_fences(f"{text}\n")
    return [lines[-1].strip("`")] if open_fence else []


def _first_starting(lines: list[str], starts: tuple[str, ...]) -> str | None:
    """A line counts though it is in bold, in italics or a heading."""
    for line in lines:
        if re.sub(r"^#+ |[*_]", "", line).replace("’", "'").startswith(starts):
            return line
    return None


def _own_words(text: str) -> Iterator[str]:
    """Each line of an answer. One that is in a code block is only shown, and is given as empty."""
    for line, fence in _lines_with_fences(text.rstrip()):
        yield "" if fence or line.startswith(CODE_INDENTS) else line.strip()


def _lines_with_fences(text: str) -> Iterator[tuple[str, str]]:
    """Each line, with the fence that is open where it starts."""
    fence = ""
    for line in re.split(LINE_END, text):
        yield line, fence
        words = "" if line.startswith(CODE_INDENTS) else line.strip()
        if fence:
            fence = "" if words.startswith(fence) and not words.strip(fence[0]) else fence
        elif opening := re.match("```++(?!.*`)|~~~+", words):
            fence = opening[0]
