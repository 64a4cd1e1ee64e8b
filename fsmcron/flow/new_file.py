"""Write a new flow file, for `init`, `add` and `import`. No file is ever replaced."""

import os
import tempfile
from typing import Any

import msgspec

from fsmcron.base.errors import UserError
from fsmcron.flow.document import Invalid, parse_document
from fsmcron.flow.load import FlowFile, flow_from_values
from fsmcron.flow.validation import AgentCheck


def checked(folder: str, values: dict[str, Any], check_agent: AgentCheck) -> FlowFile:
    """The flow as it would be loaded. Raises Invalid with its problems."""
    path = f"{folder}/{values['id']}.json"
    file = flow_from_values(
        parse_document(_text(values)), path, os.path.realpath(path), check_agent
    )
    if file.problems:
        raise Invalid(file.problems)
    return file


def write_flow(folder: str, values: dict[str, Any]) -> str:
    """Returns its path. A daemon that is watching sees the whole file or none."""
    path = f"{folder}/{values['id']}.json"
    with tempfile.NamedTemporaryFile(dir=folder, prefix=".") as draft:
        draft.write(_text(values))
        draft.flush()
        try:
            os.link(draft.name, path)
        except FileExistsError:
            raise UserError(f"{path} exists already; edit it, or choose another id") from None
    return path


def without_blanks(values: dict[str, Any]) -> dict[str, Any]:
    """Leave out what was not chosen, at any depth."""
    inner = {k: without_blanks(v) if isinstance(v, dict) else v for k, v in values.items()}
    return {name: value for name, value in inner.items() if value is not None and value != {}}


def _text(values: dict[str, Any]) -> bytes:
    return msgspec.json.format(msgspec.json.encode(values)) + b"\n"
