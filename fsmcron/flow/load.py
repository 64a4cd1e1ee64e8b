"""Turn one flow file, or config.json, into what the core is told about it."""

import os
import re
import sys
from typing import Any

from msgspec import Struct, structs

from fsmcron.base import limits
from fsmcron.base.text import abridged
from fsmcron.flow.config import Config
from fsmcron.flow.document import Invalid, convert, read_document
from fsmcron.flow.spec import ID_PATTERN, Flow, Sandbox
from fsmcron.flow.validation import AgentCheck, flow_problems

_is_id = re.compile(ID_PATTERN).fullmatch


class FlowFile(Struct):
    """One file's flow, or its problems. `flow` has absolute paths and no values in `env`."""

    path: str
    id: str | None = None
    flow: Flow | None = None
    problems: list[str] = []
    env: dict[str, str] | None = None
    real_path: str = ""
    modified_ns: int = 0
    is_hard_linked: bool = False


def load_flow(path: str, check_agent: AgentCheck, real_path: str | None = None) -> FlowFile:
    """Read a flow file. It is checked for what holds on any machine; see `machine` for the rest."""
    real_path = real_path or os.path.realpath(path)
    try:
        return flow_from_values(read_document(path, limits.VALUES), path, real_path, check_agent)
    except Exception as error:
        return FlowFile(path, problems=_problems_of(error), real_path=real_path)


def flow_from_values(value: Any, path: str, real_path: str, check_agent: AgentCheck) -> FlowFile:
    """As `load_flow`, for values that are already parsed."""
    id = value.get("id") or stem(path) if isinstance(value, dict) else None
    found = FlowFile(path, id if isinstance(id, str) and _is_id(id) else None, real_path=real_path)
    try:
        flow = convert(value, Flow)
    except Invalid as error:
        found.problems = error.problems
        return found
    found.problems = list(map(abridged, flow_problems(flow, check_agent)))
    if not found.id:
        found.problems.append(f"id: {id!r} is not only letters, digits, _ and -; add an id field")
    if not found.problems:
        found.env = flow.context.env or None
        found.flow = _for_the_log(flow, found.id, real_path)
    return found


def load_config(path: str) -> Config:
    """The settings, or the defaults if there is no file. Raises Invalid, naming the file."""
    if not os.path.lexists(path):
        return Config()
    try:
        return convert(read_document(path, limits.VALUES), Config)
    except Exception as error:
        raise Invalid([f"{path}: {problem}" for problem in _problems_of(error)]) from None


def stem(path: str) -> str:
    return path.rpartition("/")[2].rpartition(".")[0]


def _problems_of(error: Exception) -> list[str]:
    """Whatever goes wrong in reading a file belongs to that file, and must not stop the daemon."""
    if isinstance(error, Invalid):
        return error.problems
    return [abridged(f"it cannot be loaded: {type(error).__name__}: {error}")]


def _for_the_log(flow: Flow, id: str | None, real_path: str) -> Flow:
    def absolute(path: str) -> str:
        return os.path.normpath(os.path.join(os.path.dirname(real_path), os.path.expanduser(path)))

    context = flow.context
    directories = tuple(dict.fromkeys(map(absolute, context.directories)))
    if context.working_directory or context.env_file or context.env:
        context = structs.replace(
            context,
            working_directory=directories[0] if context.directory else directories or None,
            env_file=context.env_file and absolute(context.env_file),
            env=dict.fromkeys(context.env, ""),
        )
    on = tuple(
        structs.replace(each, files=each.files and [absolute(glob) for glob in each.files])
        for each in flow.on
    )
    prompt_file = flow.prompt_file and absolute(flow.prompt_file)
    if isinstance(grants := flow.safety.sandbox, Sandbox):
        write, read = tuple(map(absolute, grants.write)), tuple(map(absolute, grants.read))
        grants = structs.replace(grants, write=write, read=read)
        flow = structs.replace(flow, safety=structs.replace(flow.safety, sandbox=grants))
    return structs.replace(
        flow,
        schema=None,
        id=id,
        agent=sys.intern(flow.agent),
        context=context,
        on=on,
        prompt_file=prompt_file,
    )
