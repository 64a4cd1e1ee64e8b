"""Write a new flow file, for `init`, `add` and `import`. No file is ever replaced."""

import os
import tempfile
from math import inf
from typing import Any

import msgspec

from fsmcron.base.errors import UserError
from fsmcron.base.home import is_markdown
from fsmcron.flow.document import Invalid, parse_document
from fsmcron.flow.load import FlowFile, flow_from_values
from fsmcron.flow.validation import AgentCheck


def checked(folder: str, values: dict[str, Any], check_agent: AgentCheck) -> FlowFile:
    """The flow as it would be loaded. Raises Invalid with its problems."""
    path = _path(folder, values)
    file = flow_from_values(
        parse_document(_json(values)), path, os.path.realpath(path), check_agent
    )
    if file.problems:
        raise Invalid(file.problems)
    return file


def write_flow(folder: str, values: dict[str, Any]) -> str:
    """Returns its path."""
    path = _path(folder, values)
    try:
        write_new(path, _markdown(values) if is_markdown(path) else _json(values))
    except FileExistsError:
        raise UserError(f"{path} exists already; edit it, or choose another id") from None
    return path


def write_new(path: str, data: bytes) -> None:
    """A daemon that is watching sees the whole file or none."""
    with tempfile.NamedTemporaryFile(dir=os.path.dirname(path), prefix=".") as draft:
        draft.write(data)
        draft.flush()
        os.link(draft.name, path)


def without_blanks(values: dict[str, Any]) -> dict[str, Any]:
    """Leave out what was not chosen, at any depth."""
    inner = {k: without_blanks(v) if isinstance(v, dict) else v for k, v in values.items()}
    return {name: value for name, value in inner.items() if value is not None and value != {}}


def _path(folder: str, values: dict[str, Any]) -> str:
    return f"{folder}/{values['id']}.{'md' if 'prompt' in values else 'json'}"


def _markdown(values: dict[str, Any]) -> bytes:
    import yaml

    fields = {name: value for name, value in values.items() if name != "prompt"}
    front = yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, width=inf)
    return f"---\n{front}---\n\n{values['prompt'].rstrip()}\n".encode()


def _json(values: dict[str, Any]) -> bytes:
    return msgspec.json.format(msgspec.json.encode(values)) + b"\n"
