"""Read what `items.command` printed: plain lines, a JSON array, or one JSON value after another.

An error names the place and never quotes it, since a listing may hold a secret.
"""

import json
import re
from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import Any, NamedTuple

from fsmcron.base import limits
from fsmcron.base.errors import UserError, did_you_mean
from fsmcron.flow.spec import Items

# Longer ones end in a hash, so that they stay distinct, and fit in the log and in a variable.
KEY_CHARS, VERSION_CHARS = 16_000, 100
MISSING = object()
# How deep a list of items is looked for, and the most fields that a wrapper of an empty one has.
WRAPPERS, WRAPPER_FIELDS = 4, 3

_decode = json.JSONDecoder().raw_decode
_next_value = re.compile(r"[^\s\ufeff\x1e]").search


class Entry(NamedTuple):
    """`value` is the item's JSON, or its line."""

    version: str | None
    value: Any


def read_listing(data: bytes, options: Items) -> dict[str, Entry]:
    """Each item by its key. Of those with one key, the first counts. Raises UserError."""
    text, found = data.decode("utf-8-sig", errors="backslashreplace"), dict[str, Entry]()
    for number, (key, entry) in enumerate(_objects(text, options) if options.key else _lines(text)):
        if number >= limits.LISTED_ITEMS:
            raise UserError(f"it lists more than the limit of {limits.LISTED_ITEMS:,} items")
        found.setdefault(_bounded(key, KEY_CHARS), entry)
    return found


def versions_of(entries: Mapping[str, Entry]) -> dict[str, str | None]:
    return {key: entry.version for key, entry in entries.items()}


def content_of(entry: Entry) -> bytes:
    """What the item's file holds."""
    value = entry.value
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"{text}\n".encode(errors="backslashreplace")


def _lines(text: str) -> Iterator[tuple[str, Entry]]:
    _check_not_wrapped(text.strip())
    lines = _array_in(text) if text.lstrip().startswith("[") else None
    if lines is None:
        lines = re.split(r"\r\n?|\n", text)
    for line in map(str.strip, lines):
        if line:
            yield line, Entry(None, line)


def _check_not_wrapped(text: str) -> None:
    """A line of JSON may be an item. One object over many lines is not, nor one around a list."""
    try:
        value = json.loads(text) if text.startswith("{") else {}
    except (ValueError, RecursionError):
        return
    if value and ("\n" in text or all(isinstance(each, list) for each in value.values())):
        raise UserError(
            "it printed one JSON object; to pick out the list that is inside it, end the command "
            "with | jq '.NAME', and if the items are objects, set items.key"
        )


def _array_in(text: str) -> list[str] | None:
    """None for lines that only start as one does, such as "[bug] It crashes"."""
    try:
        values = json.loads(text)
    except (ValueError, RecursionError):
        if not re.match(r'\s*\[\s*({\s*"|"|$)', text):
            return None
        values = [value for _, value in _values(text)]  # which says where it is cut short
    if any(isinstance(value, dict | list) for value in values):
        raise UserError("it printed JSON, so set items.key to the field that names an item")
    return list(map(_text, values))


def _objects(text: str, options: Items) -> Iterator[tuple[str, Entry]]:
    assert options.key is not None
    for number, (start, value) in enumerate(_values(text), 1):
        try:
            if not isinstance(value, dict):
                raise UserError(f'is not an object, and so has no field "{options.key}"')
            key = _field(value, options.key)
            if isinstance(key, dict | list | bool) or not (key := _text(key)).strip():
                raise UserError(f'has no text or number in its field "{options.key}"')
            version = _text(_field(value, options.version)) if options.version else None
        except UserError as error:
            raise UserError(f"item {number} ({_place(text, start)}) {error}") from None
        yield key, Entry(version and _bounded(version, VERSION_CHARS), value)


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """Each with where it starts, or its array does. `gh api --paginate` prints several arrays."""
    position = 0
    while found := _next_value(text, position):
        try:
            value, position = _decode(text, found.start())
        except json.JSONDecodeError as error:
            is_cut = not text[error.pos :].strip() or "Unterminated" in error.msg
            what = "it is cut short" if is_cut else "it is not JSON"
            raise UserError(f"{what} at line {error.lineno}, column {error.colno}") from None
        except (ValueError, RecursionError):
            cause = "nests too deeply, or has too long a number"
            raise UserError(f"the JSON at {_place(text, found.start())} {cause}") from None
        for each in value if isinstance(value, list) else [value]:
            yield found.start(), each


def _field(value: dict[str, Any], name: str) -> Any:
    """A name with dots in it may lead into an inner object."""
    if (found := value.get(name, MISSING)) is MISSING:
        found = value
        for part in name.split("."):
            found = found.get(part, MISSING) if isinstance(found, dict) else MISSING
    if found is MISSING:
        raise UserError(
            f'has no field "{name}"{_unwrapping(value, name) or did_you_mean(name, value)}'
        )
    return found


def _unwrapping(value: dict[str, Any], name: str) -> str:
    """For an object that holds the list, as {"items": [...]} does."""
    if path := _path_to_list(value, name.partition(".")[0]):
        return f"; the items seem to be inside it, so end the command with | jq '{path}'"
    return ""


def _path_to_list(value: dict[str, Any], name: str, depth: int = WRAPPERS) -> str | None:
    """Only through names that look like a schema's, since any other may be data."""
    fields = {k: v for k, v in value.items() if re.fullmatch(r"[A-Za-z_]{1,30}", k)}
    for field, inner in fields.items():
        if isinstance(inner, list) and inner and isinstance(inner[0], dict) and name in inner[0]:
            return f".{field}"
        if isinstance(inner, dict) and depth and (rest := _path_to_list(inner, name, depth - 1)):
            return f".{field}{rest}"
    empty = [field for field, inner in fields.items() if inner == []]
    return f".{empty[0]}" if len(empty) == 1 and len(value) <= WRAPPER_FIELDS else None


def _text(value: Any) -> str:
    """12, 12.0 and "12" are one key."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else json.dumps(value, sort_keys=True)


def _bounded(text: str, most: int) -> str:
    """Neither the log nor a variable can hold a NUL or half of a surrogate pair."""
    if not text.isascii() or "\0" in text:
        text = text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
    return (
        text
        if len(text) <= most
        else f"{text[: most - 33]}…{sha256(text.encode()).hexdigest()[:32]}"
    )


def _place(text: str, position: int) -> str:
    line = text.count("\n", 0, position) + 1
    return f"from line {line}"
