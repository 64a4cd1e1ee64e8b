"""Turn one flow file, or config.json, into what the core is told about it."""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from msgspec import Struct, structs

from fsmcron.base import limits
from fsmcron.base.errors import UserError
from fsmcron.base.home import is_markdown
from fsmcron.base.text import abridged
from fsmcron.base.threads import ask_each
from fsmcron.flow.config import Config
from fsmcron.flow.document import Invalid, convert, read_bytes, read_document
from fsmcron.flow.markdown import Lines, read_markdown, why_not_a_flow, with_line
from fsmcron.flow.spec import ID_PATTERN, Flow, Sandbox
from fsmcron.flow.validation import AgentCheck, flow_problems

_is_id = re.compile(ID_PATTERN).fullmatch
_prompt_file_in = re.compile(
    r"""\bprompt_file["']? *[:=] *(?:"([^"\n]+)|'([^'\n]+)|([^\s,}]+))"""
).search


class FlowFile(Struct):
    """One file's flow, or its problems. `flow` has absolute paths and no values in `env`.

    A Markdown file that is no flow at all `is_other`, and its one problem says why.
    """

    path: str
    id: str | None = None
    flow: Flow | None = None
    problems: list[str] = []
    env: dict[str, str] | None = None
    real_path: str = ""
    modified_ns: int = 0
    is_hard_linked: bool = False
    is_other: bool = False
    lines: Lines | None = None
    prompt_file: str | None = None  # known even while the flow is broken


def load_flow(path: str, check_agent: AgentCheck, real_path: str | None = None) -> FlowFile:
    """Read a flow file. It is checked for what holds on any machine; see `machine` for the rest."""
    real_path = real_path or os.path.realpath(path)
    try:
        if not is_markdown(path):
            values, lines = read_document(path, limits.VALUES), None
        elif cause := why_not_a_flow(path):
            return FlowFile(path, problems=[cause], real_path=real_path, is_other=True)
        else:
            values, lines = read_markdown(path)
        file = flow_from_values(values, path, real_path, check_agent)
        if lines:
            file.problems, file.lines = [with_line(each, lines) for each in file.problems], lines
    except Exception as error:
        file = FlowFile(path, problems=_problems_of(error), real_path=real_path)
    file.prompt_file = file.flow.prompt_file if file.flow else _likely_prompt_file(real_path)
    return file


def only_flows(files: Iterable[FlowFile]) -> list[FlowFile]:
    """Without the Markdown files that are notes, or the prompts of other flows."""
    flows = [file for file in files if not file.is_other]
    if not any(is_markdown(file.path) for file in flows):
        return flows
    named = {it.prompt_file for it in flows if it.prompt_file and it.prompt_file != it.real_path}
    found = ask_each(os.path.realpath, sorted(named))
    prompts = named | {path for path in found.values() if isinstance(path, str)}
    return [file for file in flows if not (is_markdown(file.path) and file.real_path in prompts)]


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


def problem_of(error: Exception) -> str:
    """Any error in reading a file, foreseen or not, as one of that file's problems."""
    is_foreseen = isinstance(error, UserError)
    return str(error) if is_foreseen else f"it cannot be loaded: {type(error).__name__}: {error}"


def _problems_of(error: Exception) -> list[str]:
    """Whatever goes wrong in reading a file belongs to that file, and must not stop the daemon."""
    if isinstance(error, Invalid):
        return error.problems
    return [abridged(problem_of(error))]


def _likely_prompt_file(real_path: str) -> str | None:
    """A slip in a flow's file must not turn its prompt into a flow."""
    with suppress(Invalid):
        found = _prompt_file_in(read_bytes(real_path).decode(errors="replace").replace("\0", ""))
        return _absolute("".join(found.groups("")), real_path) if found else None
    return None


def _absolute(path: str, real_path: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(real_path), os.path.expanduser(path)))


def _for_the_log(flow: Flow, id: str | None, real_path: str) -> Flow:
    def absolute(path: str) -> str:
        return _absolute(path, real_path)

    context = flow.context
    if context.working_directory or context.env_file or context.env:
        directories = tuple(dict.fromkeys(map(absolute, context.directories)))
        context = structs.replace(
            context,
            working_directory=directories[0] if context.directory else directories or None,
            env_file=context.env_file and absolute(context.env_file),
            env=dict.fromkeys(context.env, ""),
        )
    on = flow.on and tuple(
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
