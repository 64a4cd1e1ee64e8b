"""Explain why plain values do not fit a struct: every place, with the likely fix."""

import json
from collections.abc import Iterator
from itertools import islice
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from fsmcron.base.errors import did_you_mean
from fsmcron.flow.spec import Flow

MOST_PROBLEMS = 50


def mismatches(value: Any, kind: Any) -> list[str]:
    return list(islice(_explain(value, kind, ""), MOST_PROBLEMS))


def _explain(value: Any, kind: Any, place: str) -> Iterator[str]:
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        inner = _explain_parts(value, kind, place)
        yield next(inner, f"{place or 'the top level'}: {_cause(value, kind, place, error)}")
        yield from inner


def _explain_parts(value: Any, kind: Any, place: str) -> Iterator[str]:
    for option in options_of(kind):
        origin = get_origin(option)
        if isinstance(value, dict) and is_struct(option):
            yield from _explain_fields(value, option, place)
        elif isinstance(value, dict) and origin is dict:
            for key, item in value.items():
                yield from _explain(item, get_args(option)[1], f"{place}.{key}")
        elif isinstance(value, list) and origin in (list, tuple):
            for index, item in enumerate(value):
                yield from _explain(item, get_args(option)[0], f"{place}[{index}]")


def _explain_fields(value: dict[str, Any], kind: Any, place: str) -> Iterator[str]:
    fields = {field.encode_name: field for field in msgspec.structs.fields(kind)}
    prefix = f"{place}." if place else ""
    for key, item in value.items():
        if key in fields:
            yield from _explain(item, fields[key].type, prefix + key)
        else:
            hint = _nested_field_hint(key, kind) or did_you_mean(key, fields)
            if (outer := key.partition(".")[0]) in fields:
                hint = f"; write {key.removeprefix(f'{outer}.')[:100]} inside {outer}, with no dot"
            elif place and not hint and key in Flow.__struct_encode_fields__:
                hint = f"; a flow has it at the top level, outside {place}"
            yield f"{prefix}{key}: unknown field{hint}"
    for name, field in fields.items():
        if field.required and name not in value:
            yield f"{prefix}{name}: this field is required"


def _nested_field_hint(key: str, kind: Any) -> str:
    """A field typed one level too high is the commonest slip after a misspelling."""
    places = [
        f"{field.encode_name}.{key}"
        for field in msgspec.structs.fields(kind)
        for option in options_of(field.type)
        if is_struct(option) and key in option.__struct_encode_fields__
    ]
    return f"; did you mean {' or '.join(places)}?" if places else ""


def _cause(value: Any, kind: Any, place: str, error: msgspec.ValidationError) -> str:
    choices = [c for o in options_of(kind) if get_origin(o) is Literal for c in get_args(o)]
    if words := [choice for choice in choices if isinstance(choice, str)]:
        return f"{value!r} is not one of {', '.join(words)}{did_you_mean(str(value), words)}"
    if place.endswith("_percent"):
        return "expected a number from 1 to 100, such as 80, with no % sign; or false for no limit"
    if choices and isinstance(value, bool | str):
        return "expected a number with no quotes, or false to switch the limit off"
    if isinstance(value, float) and int in options_of(kind):
        return f"{value} is not a whole number"
    if value in ("", []) and "length >=" in str(error):
        return "it is empty"
    cause = str(error).replace("Expected", "expected").replace("`", "")
    if "matching regex" in cause:
        return "use letters, digits, _ and - only, at most 100, and do not start with -"
    return cause + ("; false switches the limit off" if choices else _rewrite(value, kind))


def _rewrite(value: Any, kind: Any) -> str:
    options = options_of(kind)
    if isinstance(value, int | float) and str in options:
        return "; put it in double quotes"
    if isinstance(value, str) and (int in options or float in options):
        return "; write a number, with no quotes"
    if isinstance(value, str) and bool in options:
        return "; write true or false, with no quotes"
    if isinstance(value, str) and (struct := next(filter(is_struct, options), None)):
        fields = struct.__struct_encode_fields__
        example = f", as in {json.dumps({fields[0]: value[:100]})}" if len(fields) == 2 else ""
        return f"; its fields are {', '.join(fields)}{example}"
    if isinstance(value, str | dict) and {list, tuple} & set(map(get_origin, options)):
        return "; put it in square brackets"
    return ""


def options_of(kind: Any) -> list[Any]:
    if get_origin(kind) is Annotated:
        return options_of(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType):
        return [option for each in get_args(kind) for option in options_of(each)]
    return [kind]


def is_struct(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, msgspec.Struct)
