"""Say why front matter is not YAML, in terms of what its author most likely did."""

import re

import yaml
from yaml.reader import ReaderError

QUOTE_IT = "put the whole value in single quotes"
SHELL_TEST = r"\[\[? +(?:!|-\w |[\"']?\$)"
NOT_A_LIST = f"YAML takes a leading [ for a list; {QUOTE_IT}, or write test in place of [ and ]"
# What each character means to YAML at the start of a value.
MARKS = {"*": "an alias", "&": "an anchor", "!": "a tag", "@": "a reserved sign"}
MARKS |= dict.fromkeys("`%", "a reserved sign")


def yaml_problem(error: yaml.YAMLError, text: str) -> str:
    if isinstance(error, ReaderError):
        cause = f"there is an invisible character here, U+{ord(text[error.position]):04X}"
        return f"line {line_at(text, error.position)}: {cause}; delete it"
    assert isinstance(error, yaml.MarkedYAMLError) and error.problem_mark
    problem, context = error.problem or "", error.context or ""
    index = error.problem_mark.index
    # What is left open is noticed only further down.
    is_open = re.search("simple key|quoted scalar|a flow [sm]", context)
    if is_open and error.context_mark and "escape" not in problem:
        index = error.context_mark.index
    index = min(index, len(text.rstrip()))
    start = text.rfind("\n", 0, index) + 1
    line = text[start:].partition("\n")[0]
    # A field with no space after its colon is text, which runs on into the next line.
    above = text.rfind("\n", 0, len(text[:start].rstrip())) + 1
    if "simple key" in context or "are not allowed here" in problem:
        for at in (start, above):
            if fix := no_space(text[at:].partition("\n")[0]):
                return f"line {line_at(text, at)}: {fix}"
    return f"line {line_at(text, index)}: {_cause(problem, context, line, index - start)}"


def no_space(line: str) -> str | None:
    """The fix for `every:5m`. It leaves the value out, as that may be a secret."""
    found = re.match(r"\s*+(?:- ++)*+([A-Za-z_]\w{0,60}+):(?!//)\S", line)
    return f"put a space after {found[1] + ':'!r}" if found else None


def line_at(text: str, index: int) -> int:
    return text.count("\n", 0, index) + 1


def _cause(problem: str, context: str, line: str, column: int) -> str:
    found = re.match(r"\s*+(?:- ++)*+(?:([\w$-]++): ++)?(.*)", line)
    assert found is not None
    key, value = found[1], found[2]
    place = f"{key}: " if key else ""
    if r"'\t'" in problem:
        return "YAML does not allow a tab here; use spaces"
    if "\xa0" in line[: column + 1]:
        return "there is a no-break space here, U+00A0; type a plain space in its place"
    if "escape" in problem:
        return f"{place}in double quotes a backslash starts an escape; use single quotes"
    if "quoted scalar" in context:
        return f"{place}the quote that opens here is never closed"
    if value[:1] in MARKS:
        example = f", as in {key}: '{value.partition(' #')[0].strip()}'" if key == "cron" else ""
        return f"{place}YAML takes a leading {value[0]} for {MARKS[value[0]]}; {QUOTE_IT}{example}"
    if re.match(SHELL_TEST, value):
        return f"{place}{NOT_A_LIST}"
    if re.search("alias|anchor|cannot start any token", f"{context} {problem}"):
        return f"{place}put text that starts with *, &, @, % or ` in single quotes"
    if "simple key" in context or "document" in f"{context} {problem}":
        return (
            "this is not a field; write it as name: value, or if the prompt starts here, "
            "put a line of only --- above it"
        )
    if value.startswith(("{", "[")):
        what = "more fields" if value[0] == "{" else "a list"
        fix = f"if it is text, {QUOTE_IT}, and otherwise check its commas, quotes and brackets"
        return f"{place}YAML takes a leading {value[0]} for {what}; {fix}"
    if "block scalar" in context:
        return f"{place}after | or >, the text starts on the next line; or else {QUOTE_IT}"
    if value.startswith(("'", '"')) and column > found.start(2):
        return f"{place}there is more after the closing quote; {QUOTE_IT}, and double any ' in it"
    if "are not allowed here" in problem and column >= found.start(2) and key:
        return f"{place}YAML takes a colon or a dash before a space for its own; {QUOTE_IT}"
    if "are not allowed here" in problem or "block" in context:
        return (
            "this does not line up with the fields above it; check the indentation, "
            "and that a space follows each field's colon"
        )
    return problem
