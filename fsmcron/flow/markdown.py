"""A Markdown flow: tell one from a note, and split it into its front matter and its prompt."""

import codecs
import os
import re
from difflib import get_close_matches
from typing import Any

from fsmcron.base import limits
from fsmcron.flow.document import Invalid, checked_values, read_bytes
from fsmcron.flow.spec import Flow

# The line on which each place, such as `on[0].files`, is written.
Lines = dict[str, int]

HEAD_BYTES = 64 * 1024
NO_FRONT_MATTER = "it is not a flow: a Markdown flow starts with its fields, between lines of ---"
FOREIGN_FRONT_MATTER = (
    "it is not a flow: its front matter reads as a note's or a slash command's; to make it one, "
    "remove the fields that a flow does not have"
)
ONLY_A_NAME = (
    "it is not a flow: its front matter has only a name, as a note's may; to make it one, "
    "add a schedule, or for one that you run by hand, an id"
)
TOML_FRONT_MATTER = (
    "front matter between lines of +++ is TOML, which is not read; write it as YAML "
    "(name: value) between lines of ---, or move it to a .toml file with a prompt_file"
)
FIELDS = set(Flow.__struct_encode_fields__)
# Notes, slash commands and skills have these too.
COMMON_FIELDS = {"$schema", "id", "name", "agent", "context"}
# Only a flow has these, though it may have put a nested one at the top level.
OWN_FIELDS = FIELDS - COMMON_FIELDS | {"cron", "every", "working_directory"}
OWN_FIELDS |= {"tier", "quota_percent", "max_cost_usd", "daily_budget_usd"}
# A file that has one of these is passed over with no warning, unless it has a flow's fields too.
NOTE_FIELDS = {"title", "description", "tags", "aliases", "author", "date", "created", "layout"}
NOTE_FIELDS |= {"allowed-tools", "argument-hint", "context: fork"}

_opening = re.compile(r"\s*+(---|\+\+\+)[^\S\n]*+(?:\n|\Z)").match
_closing = re.compile(r"^(?:---|\.\.\.|\+\+\+)[^\S\n]*+(?:\n|\Z)", re.MULTILINE).search
_has_timing = re.compile(
    r"\bschedule\W{1,40}(?:cron|every|at)\W?[:=]|\bworking_directory\W?[:=]"
).search


def why_not_a_flow(path: str) -> str | None:
    """Judged with no parser, since a flow with a slip in it must count, and a note must not."""
    if os.path.exists(path) and not os.path.isfile(path):
        return "it is not a regular file"
    if (front := _front_matter(_head(path))) is None:
        return NO_FRONT_MATTER
    keys = _outer_keys(front)
    if not front.strip() or _has_timing(front):
        return None
    if keys and keys <= FIELDS:
        # Any other line may be a field with a slip in it.
        return ONLY_A_NAME if keys == {"name"} and "\n" not in front.strip() else None
    own = {key for key in keys if get_close_matches(key.lower(), OWN_FIELDS, 1, 0.85)}
    if own and 2 * len(own | (keys & FIELDS)) >= len(keys):
        return None
    return FOREIGN_FRONT_MATTER if keys else NO_FRONT_MATTER


def near_miss(path: str) -> str | None:
    """For a file that is not a flow: what to change, if it looks meant as one."""
    text = _head(path)
    if (front := _front_matter(text)) is not None:
        keys = _outer_keys(front)
        is_meant = keys & {"agent", "safety", "on"} or (keys & FIELDS and not keys & NOTE_FIELDS)
        return why_not_a_flow(path) if is_meant else None
    first_lines = "\n".join(text.lstrip().split("\n", 8)[:8])
    if re.search(r"(?m)^schedule:", first_lines) and _has_timing(first_lines):
        return f"{NO_FRONT_MATTER}, with nothing above them"
    return None


def _head(path: str) -> str:
    """A file that cannot be read may be a flow, so it counts as a broken one. Raises Invalid."""
    try:
        return _decode(read_bytes(path, HEAD_BYTES, is_cut=True), "replace")
    except Invalid as error:
        link = f" (it links to {os.readlink(path)})" if os.path.islink(path) else ""
        fix = "it may be a flow, so mend that, or if it is a note, move it out of this folder"
        raise Invalid([f"{error}{link}; {fix}"]) from None


def _front_matter(text: str) -> str | None:
    """Whether or not it is closed."""
    if not (opening := _opening(text)):
        return None
    closing = _closing(text, opening.end())
    return text[opening.end() : closing.start() if closing else None]


def _outer_keys(front: str) -> set[str]:
    if front.lstrip().startswith("{"):
        return set(re.findall(r"""[{,]\s*+["']?([\w$-]++)["']?:""", front))
    found = re.findall(r"""^([^\S\n]*+)["']?([\w$-]++)["']? *+[:=]""", front, re.MULTILINE)
    keys = {key for indent, key in found if len(indent) <= len(found[0][0])}
    if re.search(r"(?m)^context: +fork\b", front):  # a skill's, and not the section of a flow
        keys.add("context: fork")
    return keys


def read_markdown(path: str) -> tuple[Any, Lines]:
    """The flow's plain values, with the body as `prompt`. Raises Invalid."""
    lines: Lines = {}
    try:
        return checked_values(lambda: _parse(read_bytes(path), lines), limits.VALUES), lines
    except Invalid as error:
        raise Invalid([with_line(problem, lines) for problem in error.problems]) from None


def with_line(problem: str, lines: Lines | None) -> str:
    """A problem starts with its place. One that is not written gets the line of what holds it."""
    place = problem.partition(": ")[0].strip("'")
    while lines and place:
        if place in lines:
            return f"line {lines[place]}: {problem}"
        if len(inner := [it for it in lines if it.endswith(f".{place}")]) == 1:  # named in short
            return f"line {lines[inner[0]]}: {problem}"
        place = place[: max(place.rfind("."), place.rfind("["), 0)]
    return problem


def _parse(data: bytes, lines: Lines) -> dict[str, Any]:
    from fsmcron.flow.front_matter import read_front_matter  # YAML is slow to import

    text = _decode(data, "strict")
    if not (opening := _opening(text)):
        raise Invalid([NO_FRONT_MATTER])
    fence = text.count("\n", 0, opening.start(1)) + 1
    if opening[1] == "+++":
        raise Invalid([f"line {fence}: {TOML_FRONT_MATTER}"])
    if not (closing := _closing(text, opening.end())):
        fix = "put a line of only --- between the fields and the prompt"
        raise Invalid([f"line {fence}: the front matter that starts here is never closed; {fix}"])
    # Blank lines stand in for what comes before, so that the parser's lines are the file's.
    values = read_front_matter("\n" * fence + text[opening.end() : closing.start()], lines)
    body = text[closing.end() :]
    given = [name for name in ("prompt", "prompt_file", "command") if values.get(name) is not None]
    if not body.strip():
        if not given:
            line = text.count("\n", 0, closing.start()) + 1
            raise Invalid([f"line {line}: there is no prompt; write it below this line"])
        return values
    lines_above = text.count("\n", 0, len(text) - len(body.lstrip()))
    if given:
        cause = f"the text from line {lines_above + 1} on is the prompt; keep only one of the two"
        raise Invalid([f"{given[0]}: {cause}, or make that text a # comment in the front matter"])
    lines["prompt"] = lines_above + 1
    return values | {"prompt": "\n".join(text.split("\n")[lines_above:]).rstrip()}


def _decode(data: bytes, errors: str) -> str:
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_utf16 else "utf-8-sig", errors)
    return text.replace("\r\n", "\n").replace("\r", "\n")
