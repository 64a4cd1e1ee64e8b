"""Warnings: what loads and runs, but most likely not as its author meant.

A problem holds a flow, and a warning never does.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress

from msgspec.structs import replace

from fsmcron.base import limits
from fsmcron.base.errors import UserError
from fsmcron.base.home import is_flow_file
from fsmcron.flow.document import read_bytes
from fsmcron.flow.env_file import read_env_file
from fsmcron.flow.glob_warnings import glob_warnings
from fsmcron.flow.ignored import NAME_ADVICE, ignored_flows
from fsmcron.flow.load import FlowFile
from fsmcron.flow.markdown import with_line
from fsmcron.flow.spec import Check, Deliver, Flow, Gate, Setup
from fsmcron.schedule.cron_advice import cron_warnings
from fsmcron.schedule.spec import Schedule
from fsmcron.schedule.timetable import Timetable
from fsmcron.schedule.tzdb import load_zone, machine_zone_name

# Each placeholder of a prompt, with the variable that holds the same for a command.
PLACEHOLDERS = {
    "payload_file": "FSMCRON_PAYLOAD",
    "item_file": "FSMCRON_ITEM",
    "gate_output_file": "FSMCRON_GATE_OUTPUT",
}
# Not GitHub's ${{ ... }}, nor the {{.field}} and {{end}} of gh's and docker's templates.
PLACEHOLDER = r"(?<!\$)\{\{ ?(?!end\b|else\b)[A-Za-z][\w.-]{0,60} ?\}\}"
SHELL_VARIABLES = ("PATH", "HOME", "USER", "PWD", "TMPDIR")
MOST_NAMED = 5


def find_warnings(
    files: Collection[FlowFile],
    folder: str | None = None,
    more: Callable[[FlowFile], Iterable[str]] = lambda _: (),
) -> dict[str, list[str]]:
    """The warnings of each path that has any. Give `folder` if `files` are all that it loads.

    `more` gives those that take a higher layer, which knows agents and their sandbox.
    """
    found = {
        file.path: [with_line(each, file.lines) for each in (*_file_warnings(file), *more(file))]
        for file in files
    }
    if folder:
        found |= {path: [cause] for path, cause in ignored_flows(folder, files)}
    return {path: warnings for path, warnings in found.items() if warnings}


def _file_warnings(file: FlowFile) -> Iterator[str]:
    if not is_flow_file(os.path.basename(file.path)):
        yield NAME_ADVICE
    if not (flow := file.flow):
        return
    if flow.schedule and flow.schedule.cron:
        yield from (f"schedule.cron: {each}" for each in cron_warnings(flow.schedule.cron))
    if flow.schedule and flow.schedule.start and flow.schedule.until:
        yield from _span_warnings(flow.schedule)
    yield from _prompt_warnings(flow)
    yield from _command_warnings(flow)
    yield from _pattern_warnings(flow)
    yield from glob_warnings(flow)
    own = file.env or {}
    yield from (f"context.env: {each}" for each in _unexpanded(own))
    if path := flow.context.env_file:
        with suppress(UserError):  # that is a problem, and is told as one
            variables = {k: v for k, v in read_env_file(path).items() if k not in own}
            yield from (f"context.env_file: {path}: {each}" for each in _unexpanded(variables))


def _span_warnings(schedule: Schedule) -> Iterator[str]:
    with suppress(UserError):  # a bad TZ is told where it matters
        zone = load_zone(schedule.timezone or machine_zone_name())
        if Timetable(schedule, zone).after(0) is None:
            first = Timetable(replace(schedule, until=None), zone).after(0)
            later = f"; the first would be at {zone.iso(first)}" if first else ""
            yield f"schedule.until: no slot comes between schedule.start and this{later}"


def _prompt_warnings(flow: Flow) -> Iterator[str]:
    field, text = "prompt", flow.prompt or ""
    if flow.prompt_file and os.path.isfile(flow.prompt_file):
        field = "prompt_file"
        try:
            text = read_bytes(flow.prompt_file, limits.PROMPT_BYTES).decode()
        except UserError as error:
            yield f"{field}: {error}"
        except UnicodeDecodeError:
            yield f"{field}: the text is not UTF-8; save the file as UTF-8"
    known = [_braced(name) for name in PLACEHOLDERS]
    half_braced = rf"(?<!\{{)\{{(?:{'|'.join(PLACEHOLDERS)})\}}"
    found = dict.fromkeys(re.findall(f"{PLACEHOLDER}|{half_braced}", text))
    if unknown := [each for each in found if each not in known]:
        yield (
            f"{field}: the agent gets {', '.join(unknown[:MOST_NAMED])} just as written; "
            f"only {' and '.join(known)} are filled in"
        )


def _command_warnings(flow: Flow) -> Iterator[str]:
    steps: list[tuple[str, Flow | Setup | Deliver | Check | Gate | None]]
    steps = [("command", flow), ("setup", flow.setup_options), ("deliver.command", flow.deliver)]
    steps += [*(("verify", it) for it in flow.checks), *(("preflight", it) for it in flow.gates)]
    for field, command in ((field, step.command) for field, step in steps if step):
        text = " ".join(command) if isinstance(command, list) else command or ""
        if isinstance(command, str) and re.match(r"[^'\"]*\xa0", command):
            yield f"{field}: it has a no-break space, which a shell takes for a letter; retype it"
        if isinstance(command, str) and re.search(r" \\[ \t]+\n", command):
            yield f"{field}: a line has a space after its last \\, so it is not joined to the next"
        for name, variable in PLACEHOLDERS.items():
            if _braced(name) in text:
                yield f"{field}: {_braced(name)} is for prompts; a shell has it in ${variable}"


def _pattern_warnings(flow: Flow) -> Iterator[str]:
    for index, pattern in enumerate(flow.failure_patterns or ()):
        if re.search(r"\[:(al|blank|digit|lower|punct|space|upper|xdigit)\w*:\]", pattern):
            yield f"failure_patterns[{index}]: Python has no [:classes:]; list the characters"


def _unexpanded(variables: Mapping[str, str]) -> Iterator[str]:
    """A password may hold a $ too, so only what is plainly meant for a shell counts.

    No part of a value is quoted, since it may be a secret.
    """
    for name, value in variables.items():
        used = re.findall(r"\$(\w+)", value)
        is_variable = any(each in SHELL_VARIABLES or each in variables for each in used)
        if is_variable or re.search(r"\$\{[A-Z_]+[}:]|^\$[A-Z_]+$|^\$\(|(^|:)~/", value):
            yield f"{name} has a $ or ~ that is not expanded; write its value out in full"


def _braced(name: str) -> str:
    return "{{" + name + "}}"
