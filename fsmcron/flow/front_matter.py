"""Read YAML as a flow's fields.

YAML guesses a value's type from its looks, so that `no` is false, `22:13` is 1333 and `1.10` is
1.1. Here the library gives only the structure, and each field's own type says what its text means.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal, get_args, get_origin

import msgspec
import yaml
from yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from fsmcron.base import limits
from fsmcron.flow.document import Invalid, number, too_many
from fsmcron.flow.mismatch import is_struct, options_of
from fsmcron.flow.spec import Flow
from fsmcron.flow.yaml_errors import (
    NOT_A_LIST,
    QUOTE_IT,
    SHELL_TEST,
    line_at,
    no_space,
    yaml_problem,
)

SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
NUMBER = r"[-+]?(?:\d++(?:_\d++)*+(?:\.\d*+)?|\.\d++)(?:[eE][-+]?\d++)?"
FIELD_FORM = "write each field as name: value, with a space after the colon"
COMMANDS = ("command", "stream", "setup")
# In these, ~ is the home folder and not YAML's null.
PATHS = ("context.working_directory", "safety.sandbox.", "context.env.")


def read_front_matter(text: str, lines: dict[str, int]) -> dict[str, Any]:
    """Plain values. It notes in `lines` where each place is written. Raises Invalid."""
    try:
        root = (composer := _Composer(text)).get_single_node()
    except yaml.YAMLError as error:
        raise Invalid([yaml_problem(error, text)]) from None
    except (ValueError, OverflowError):
        line = line_at(text, composer.index)
        raise Invalid([f"line {line}: this escape is no character; use single quotes"]) from None
    if root is None:
        return {}
    if not isinstance(root, MappingNode) or text[root.start_mark.index] == "!":
        line = line_at(text, root.start_mark.index)
        raise Invalid([f"line {line}: {FIELD_FORM}"])
    values: dict[str, Any] = _Reader(text, lines).value(root, Flow, "", 0)
    return values


class _Composer(yaml.BaseLoader):
    """It stops at the limit, and not after it has read everything."""

    _count = 0

    def compose_node(self, parent: Node | None, index: Any) -> Node:
        self._count += 1
        if self._count > 2 * limits.VALUES:  # keys are nodes too
            raise Invalid([too_many(limits.VALUES)])
        return super().compose_node(parent, index)


class _Reader:
    """An alias is read again wherever it is used, and counts against the limits each time."""

    def __init__(self, text: str, lines: dict[str, int]) -> None:
        self._text, self._lines = text, lines
        self._values = self._chars = 0
        self._index, self._line = 0, 1

    def value(self, node: Node, kind: Any, place: str, depth: int) -> Any:
        self._count(node, depth)
        options = _options(kind)
        if self._source(node, 1) == "!" and self._source(node, 6) != "!!str ":
            raise Invalid([f"{place}: YAML takes a leading ! for a tag; {QUOTE_IT}"])
        if isinstance(node, MappingNode):
            return dict(self._fields(node, options, place, depth))
        if isinstance(node, SequenceNode):
            return list(self._items(node, options, place, depth))
        assert isinstance(node, ScalarNode)
        if node.style or self._source(node, 1) == "!":
            return node.value
        if (fix := no_space(node.value)) and _takes_field(options, node.value.partition(":")[0]):
            self._lines[place] = self._line_of(node)
            raise Invalid([f"{place}: {fix}"])
        self._check_plain(node, options, place)
        return _meaning(node.value, options, place)

    def _fields(
        self, node: MappingNode, options: list[Any], place: str, depth: int
    ) -> Iterator[tuple[str, Any]]:
        seen: dict[str, int] = {}
        for key, item in node.value:
            if not place and not (isinstance(key, ScalarNode) and key.value):
                raise Invalid([f"line {self._line_of(key)}: {FIELD_FORM}"])
            is_text = str in options and not any(map(is_struct, options))
            if is_text or not isinstance(key, ScalarNode):
                mark = "a leading {" if node.flow_style else "a colon and a space"
                cause = f"YAML takes {mark} for the start of more fields; {QUOTE_IT}"
                raise Invalid([f"{place}: {cause}"])
            self._count(key, depth, values=0)
            name, line = key.value, self._line_of(key)
            inner = f"{place}.{name}" if place else name
            self._lines[inner] = line
            if name in seen:
                raise Invalid([f"{inner}: it is given twice, first on line {seen[name]}; keep one"])
            seen[name] = line
            kind = _kind_of_field(options, name)
            if item.value == "" and not item.style:
                self._check_plain(item, options, inner)
                if _is_section(kind):  # all that was under it is commented out
                    continue
                if node.flow_style and kind is Any:
                    if fix := no_space(name):
                        raise Invalid([f"line {line}: {fix}"])
                    cause = "inside { }, a comma ends a value and a colon needs a space after it"
                    raise Invalid([f"{inner}: it has no value; {cause}, so put the text in quotes"])
                if kind is not Any and not inner.startswith("context.env."):
                    raise Invalid([f"{inner}: it has no value; give it one, or remove the line"])
            yield name, self.value(item, kind, inner, depth + 1)

    def _items(self, node: SequenceNode, options: list[Any], place: str, depth: int) -> Any:
        is_shell_test = re.match(SHELL_TEST, self._source(node, 8))
        if str in options and is_shell_test and len(node.value) == 1:
            raise Invalid([f"{place}: {NOT_A_LIST}"])
        if place.rpartition(".")[2] in COMMANDS and _are_shell_lines(node):
            fix = "for lines of shell, write | after the colon, and leave out the dashes"
            raise Invalid([f"{place}: a list is one program and its arguments; {fix}"])
        kind = next((get_args(it)[0] for it in options if get_origin(it) in (list, tuple)), Any)
        for index, item in enumerate(node.value):
            self._lines[f"{place}[{index}]"] = self._line_of(item)
            yield self.value(item, kind, f"{place}[{index}]", depth + 1)

    def _check_plain(self, node: Node, options: list[Any], place: str) -> None:
        """Refuse text with no quotes of which YAML would quietly drop or join a part."""
        comment = re.compile(r" +#(.*)").match(self._text, node.end_mark.index)
        if comment and (str in options or not node.value):
            is_in_quotes = any(node.value.count(it) % 2 and it in comment[1] for it in "'\"")
            if is_in_quotes or re.match(r"[^\s#]", comment[1]):
                fix = f"{QUOTE_IT}, or if it is a comment, put a space after the #"
                raise Invalid([f"{place}: YAML drops everything from the # on; {fix}"])
        is_command = place.rpartition(".")[2] in (*COMMANDS, "verify", "preflight")
        if is_command and node.end_mark.line > node.start_mark.line:
            fix = "write | after the colon to keep them apart, or > to join them"
            raise Invalid([f"{place}: YAML would join these lines into one command; {fix}"])

    def _count(self, node: Node, depth: int, values: int = 1) -> None:
        self._values += values
        self._chars += len(node.value)
        if depth > limits.NESTING:
            raise RecursionError
        if self._values > limits.VALUES:
            raise Invalid([f"{too_many(limits.VALUES)}, counting each use of an alias"])
        if self._chars > limits.FILE_BYTES:
            limit = f"the limit of {limits.FILE_BYTES // 1024} KiB"
            raise Invalid([f"with its aliases written out, it is larger than {limit}"])

    def _source(self, node: Node, length: int) -> str:
        return self._text[node.start_mark.index : node.start_mark.index + length]

    def _line_of(self, node: Node) -> int:
        """YAML's own count takes more characters for line breaks than an editor does."""
        index, count = node.start_mark.index, self._text.count
        self._line += count("\n", self._index, index) - count("\n", index, self._index)
        self._index = index
        return self._line


def _meaning(text: str, options: list[Any], place: str) -> Any:
    """Of text with no quotes."""
    switch = SWITCHES.get(text.lower())
    if text in ("~", "null", "Null", "NULL") and type(None) in options:
        return text if text == "~" and place.startswith(PATHS) else None
    if switch is not None and (bool in options or Literal[False] in options):
        return switch
    if switch is not None and str in options and any(map(is_struct, options)):
        fix = "leave it out to have none, or put a command of that name in quotes"
        raise Invalid([f"{place}: it takes a command, and is not switched on or off; {fix}"])
    if (int in options or float in options) and re.fullmatch(NUMBER, text):
        return int(text) if text.isdigit() else number(text)
    return text


def _are_shell_lines(node: SequenceNode) -> bool:
    """A program on PATH has no space in its name, no path has options, and none comes twice."""
    first, *rest = [each.value for each in node.value if isinstance(each, ScalarNode)] or [""]
    if re.match(r"[^/\s]*\s|.*\s-\S", first):
        return True
    return any(each.startswith(f"{first} ") for each in rest[:1])


def _takes_field(options: list[Any], name: str) -> bool:
    return _kind_of_field(options, name) is not Any


def _is_section(kind: Any) -> bool:
    options = [each for each in _options(kind) if each is not type(None)]
    return all(is_struct(each) or get_origin(each) is dict for each in options)


def _kind_of_field(options: list[Any], name: str) -> Any:
    """Any for a field that is not known, which is reported later with the other mismatches."""
    for option in options:
        if is_struct(option):
            return _kinds(option).get(name, Any)
        if get_origin(option) is dict:
            return get_args(option)[1]
    return Any


@cache
def _kinds(struct: Any) -> dict[str, Any]:
    return {field.encode_name: field.type for field in msgspec.structs.fields(struct)}


_options = cache(options_of)
