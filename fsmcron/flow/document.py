"""Read a JSON or TOML file into a strict struct, or say precisely what is wrong with it."""

import json
import os
import re
import stat
from collections.abc import Callable
from itertools import repeat
from math import inf
from typing import Any, TypeVar

import msgspec

from fsmcron.base import limits
from fsmcron.base.errors import UserError
from fsmcron.base.text import abridged, encodable
from fsmcron.flow.syntax_errors import json_problem, toml_problem

T = TypeVar("T")

TOO_MANY_DIGITS = f"a number must be finite, and is limited to {limits.NUMBER_DIGITS} digits"
# Strings and comments. Each may run to the end, so that an unclosed one is not searched again.
TOML_TEXT = (
    r'"""(?:[^\\"]++|\\[\s\S]|"(?!""))*+"{0,5}|"(?:[^\\"\n]++|\\.)*+"?'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}|'[^'\n]*+'?|#.*"
)


class Invalid(UserError):
    """Everything that is wrong with one document, each problem as `place: cause`."""

    def __init__(self, problems: list[str]) -> None:
        self.problems = list(map(abridged, problems))
        super().__init__("; ".join(self.problems))


def read_bytes(path: str, limit: int = limits.FILE_BYTES, *, is_cut: bool = False) -> bytes:
    """A regular file's content. A pipe or a device in its place must not hang the reader.

    A file that is over the limit is refused, unless it `is_cut` there.
    """
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            status = os.fstat(fd)
            if not stat.S_ISREG(status.st_mode):
                raise Invalid(["it is not a regular file"])
            if status.st_size > limit and not is_cut:
                raise Invalid([f"the file is larger than the limit of {limit // 1024} KiB"])
            return os.read(fd, min(status.st_size, limit))
        finally:
            os.close(fd)
    except OSError as error:
        raise Invalid([f"cannot read it: {error.strerror}"]) from None
    except UnicodeEncodeError:
        raise Invalid(["its name needs a UTF-8 locale; set LANG to one"]) from None


def read_document(path: str, most_values: float = inf) -> Any:
    """The plain values in a file, as TOML if its name says so and as JSON otherwise."""
    toml = path.lower().endswith(".toml")
    return parse_document(read_bytes(path), toml=toml, most_values=most_values)


def parse_document(data: bytes, *, toml: bool = False, most_values: float = inf) -> Any:
    if toml:
        return checked_values(lambda: _parse_toml(data, most_values), most_values)
    return checked_values(lambda: _parse_json(data), most_values)


def checked_values(parse: Callable[[], Any], most_values: float) -> Any:
    """What a parser gives, held to the limits that every format shares."""
    try:
        value = parse()
        if _check_values(value, "", 0, most_values) < 0:
            raise Invalid([too_many(most_values)])
    except UnicodeDecodeError as error:
        raise Invalid([not_utf8(error)]) from None
    except RecursionError:
        raise Invalid([f"it nests deeper than the limit of {limits.NESTING} levels"]) from None
    except ValueError:  # Python's own limit on digits, which is far past ours
        raise Invalid([TOO_MANY_DIGITS]) from None
    return value


def not_utf8(error: UnicodeDecodeError) -> str:
    line = error.object.count(b"\n", 0, error.start) + 1
    return f"line {line}: the text is not UTF-8; save the file as UTF-8"


def convert(value: Any, kind: type[T]) -> T:
    """Plain values as a struct. Raises Invalid with every mismatch, not only the first."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        from fsmcron.flow.mismatch import mismatches

        raise Invalid(mismatches(value, kind) or [str(error)]) from None


def _parse_json(data: bytes) -> Any:
    try:
        return _decode_json(data.decode(json.detect_encoding(data), "surrogatepass"))
    except json.JSONDecodeError as error:
        raise Invalid([json_problem(error)]) from None


def _parse_toml(data: bytes, most_values: float) -> Any:
    import tomllib

    text = data.decode("utf-8-sig")
    # tomllib is slow, and takes memory as the square of a dotted key's length, so measure first.
    outline = re.sub(TOML_TEXT, "", text)
    if re.search(rf"(?:\.[\w \t-]*+){{{limits.NESTING + 1}}}", outline):
        raise RecursionError
    if sum(map(outline.count, ",=[.")) > 3 * most_values:
        raise Invalid([too_many(most_values)])
    try:
        # TOML has times of its own; as ISO text they take the same path as JSON's.
        return msgspec.to_builtins(tomllib.loads(text, parse_float=number))
    except tomllib.TOMLDecodeError as error:
        raise Invalid([toml_problem(error, text)]) from None


def number(text: str) -> float:
    """Programs that write JSON often spell 100 as 100.0."""
    value = float(text)
    return int(value) if value.is_integer() else value


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise Invalid([f"{key}: it is given twice; keep one"])
        found[key] = value
    return found


_decode_json = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_float=number).decode


def _check_values(value: Any, place: str, depth: int, allowed: float) -> float:
    """Refuse what parses, but can be neither logged nor handed to a process.

    Returns how many more values are `allowed`, and stops early once there are none.
    """
    if isinstance(value, str):
        if "\0" in value or (not value.isascii() and encodable(value) != value):
            raise Invalid([f"{place!r}: it holds a NUL or half of a surrogate pair"])
    elif isinstance(value, int | float):
        if not abs(value) < 10**limits.NUMBER_DIGITS:
            raise Invalid([f"{place}: {TOO_MANY_DIGITS}"])
    elif depth > limits.NESTING:
        raise RecursionError
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else zip(repeat(""), value):
            if not (type(key) is str and key.isidentifier()):
                _check_values(key, place, depth, allowed)
            if type(item) is str and item.isprintable():  # as nearly all are
                allowed -= 1
            else:
                allowed = _check_values(item, key or place, depth + 1, allowed)
            if allowed < 0:
                break
    return allowed - 1


def too_many(most_values: float) -> str:
    return f"it holds more than the limit of {most_values} values"
