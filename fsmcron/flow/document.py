"""Read a JSON or TOML file into a strict struct, or say precisely what is wrong with it."""

import json
import os
import stat
from typing import Any, TypeVar

import msgspec

from fsmcron.base import limits
from fsmcron.base.errors import UserError
from fsmcron.base.text import encodable

T = TypeVar("T")


class Invalid(UserError):
    """Everything that is wrong with one document, each problem as `place: cause`."""

    def __init__(self, problems: list[str]) -> None:
        super().__init__("; ".join(problems))
        self.problems = problems


def read_bytes(path: str, limit: int = limits.FILE_BYTES) -> bytes:
    """A regular file's content. A pipe or a device in its place must not hang the reader."""
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            status = os.fstat(fd)
            if not stat.S_ISREG(status.st_mode):
                raise Invalid(["it is not a regular file"])
            if status.st_size > limit:
                raise Invalid([f"the file is larger than the limit of {limit // 1024} KiB"])
            return os.read(fd, status.st_size)
        finally:
            os.close(fd)
    except OSError as error:
        raise Invalid([f"cannot read it: {error.strerror}"]) from None


def read_document(path: str) -> Any:
    """The plain values in a file, as TOML if its name says so and as JSON otherwise."""
    return parse_document(read_bytes(path), toml=path.lower().endswith(".toml"))


def parse_document(data: bytes, *, toml: bool = False) -> Any:
    try:
        value = _parse_toml(data) if toml else json.loads(data, object_pairs_hook=_unique_keys)
        _check_values(value, "", 0)
    except json.JSONDecodeError as error:
        raise Invalid([f"line {error.lineno}, column {error.colno}: {_cause(error)}"]) from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Invalid([f"line {line}: the text is not UTF-8; save the file as UTF-8"]) from None
    except RecursionError:
        raise Invalid([f"it nests deeper than the limit of {limits.NESTING} levels"]) from None
    except ValueError as error:
        raise Invalid([str(error)]) from None
    return value


def convert(value: Any, kind: type[T]) -> T:
    """Plain values as a struct. Raises Invalid with every mismatch, not only the first."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        from fsmcron.flow.mismatch import mismatches

        raise Invalid(mismatches(value, kind) or [str(error)]) from None


def _parse_toml(data: bytes) -> Any:
    import tomllib

    # TOML has times of its own; as ISO text they take the same path as JSON's.
    return msgspec.to_builtins(tomllib.loads(data.decode("utf-8-sig")))


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise Invalid([f"{key}: it is given twice; keep one"])
        found[key] = value
    return found


def _check_values(value: Any, place: str, depth: int) -> None:
    """Refuse what parses, but can be neither logged nor handed to a process."""
    if isinstance(value, str):
        if "\0" in value or (not value.isascii() and encodable(value) != value):
            raise Invalid([f"{place!r}: it holds a NUL or half of a surrogate pair"])
    elif depth > limits.NESTING:
        raise RecursionError
    elif isinstance(value, dict):
        for key, item in value.items():
            _check_values(key, place, depth)
            _check_values(item, key, depth + 1)
    elif isinstance(value, list):
        for item in value:
            _check_values(item, place, depth + 1)


def _cause(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not error.doc.strip():
        return "the file is empty"
    if rest.startswith(("//", "/*", "#")):
        return "JSON has no comments; remove this one, or write the file as TOML"
    if "trailing comma" in error.msg or (before.endswith(",") and rest.startswith(("}", "]"))):
        return "remove the comma before the closing bracket"
    if rest.startswith(("'", "“", "”", "‘")):
        return 'JSON needs straight double quotes (")'
    return error.msg[0].lower() + error.msg[1:].removesuffix(" at")
