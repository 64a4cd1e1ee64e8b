"""Warnings for an agent's flow that plainly needs more than it is given, each with the line to add.

A false alarm teaches people to pass over these, so whatever is in doubt gets none.
"""

import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from glob import escape, iglob
from typing import NamedTuple

from fsmcron.agents.prompt import slash_command
from fsmcron.agents.vendor import vendor
from fsmcron.base import limits
from fsmcron.base.errors import UserError
from fsmcron.flow.config import Config
from fsmcron.flow.document import read_bytes
from fsmcron.flow.load import FlowFile
from fsmcron.flow.secrets import withheld_from_shell
from fsmcron.flow.spec import Check, Flow, Setup
from fsmcron.flow.validation import COMMAND_PATTERN
from fsmcron.flow.variables import own_variables
from fsmcron.runner.agent_task import passed_on
from fsmcron.sandbox.denials import LOOPBACK
from fsmcron.sandbox.policy import covers, is_inside
from fsmcron.sandbox.scripts import command_proper, named_scripts, simple_commands

# Each program that cannot work in a bare sandbox, with how a call of it goes on in a sentence.
PROGRAMS = {
    "gh": r"(api|(run|pr|issue|release|workflow|repo|search) (list|view|create|checks|watch|diff"
    r"|rerun|comment|merge|edit|close|review|status|download|upload|run|clone|issues|prs))\b",
    "git fetch": "",
    "git pull": "",
    "ssh": r"-\w|[\w.-]+@\w",
    "scp": r"-\w|\S+ [\w.@-]+:",
    "docker": r"(run|ps|exec|pull|push|logs|build|compose (up|run|exec|build|ps|logs))\b",
    "kubectl": r"(get|describe|logs|apply|rollout|exec)\b",
    "curl": r"-\w|['\"]?https?://",
    "wget": r"-\w|['\"]?https?://",
}
# Of those, these need only the network. The rest need a login too, and Docker needs its socket.
DOWNLOADERS = ("curl", "wget")
NEEDS_NOTHING = re.compile(r"\S+ (--version|--help|-V|help|version)\b")
FORBIDDING = re.compile(r"\b(never|not|no|without|avoid|cannot|instead of)\b|n['’]t\b", re.I)
RELATIVE_RULE = re.compile(
    r"(Read|Edit|Write|NotebookEdit|Glob|Grep)\((?!//|~).*|Bash\((.* \.\.?/|[\w.-]+/).*", re.DOTALL
)
# Where agents keep a slash command, under a folder of settings.
COMMAND_FILES = (
    "commands/**/{}.*",
    "skills/{}/SKILL.md",
    "extensions/*/commands/{}.*",
    "plugins/**/commands/{}.*",
    "plugins/**/skills/{}/SKILL.md",
)
NO_DIRECTORY = "an agent with no directory starts in an empty folder"


class Need(NamedTuple):
    """What `field` calls, and the entry of the sandbox's `grant` that would let it work."""

    field: str
    program: str
    grant: str
    entry: str


def missing_grants(file: FlowFile, config: Config, *, is_portable: bool = False) -> Iterator[str]:
    """If it `is_portable`, the user's slash commands are not expected to be on this machine."""
    if not (flow := file.flow) or not flow.is_agent:
        return
    if not (flow.context.working_directory or flow.context.worktree):
        yield from _directory_warnings(flow, is_portable)
    if not flow.is_sandboxed:
        return
    for (field, name), needs in _grouped(_shell_needs(flow, config)).items():
        entries = json.dumps([need.entry for need in needs], ensure_ascii=False)
        grant = f'to allow that, add "{name}": {entries} to safety.sandbox'
        yield f"{field}: {_cannot_work(needs)}; {grant}"
    withheld = _withheld(flow, file.env or {}, config)
    yield from _variable_warnings(_prompt_field(flow), "\n".join(_orders(flow)), withheld)
    for field, step in (("setup", flow.setup_options), *(("verify", it) for it in flow.checks)):
        if step and flow.confines(step):
            scripts = _scripts_of(step, flow, os.path.dirname(file.real_path))
            yield from _step_warnings(field, step, scripts, flow, config)
            yield from _variable_warnings(field, f"{_line_of(step)}\n{scripts}", withheld)


def job_warnings(job: Flow) -> list[str]:
    """A job has no file to add a line to, and no `network`."""
    if not (needs := list(_shell_needs(job, Config())) if job.is_sandboxed else []):
        return []
    patterns = (need.entry if need.grant == "outside" else f"{need.program} *" for need in needs)
    flags = " ".join(f"--outside {shlex.quote(each)}" for each in dict.fromkeys(patterns))
    return [f"{_cannot_work(needs)}; to allow that, give fsmcron at or mcp install {flags}"]


def _shell_needs(flow: Flow, config: Config) -> Iterator[Need]:
    """A rule says just what is called. A sentence does not, so any entry for its program does."""
    outside = flow.safety.grants.outside
    calls = [
        ("safety.allowed_tools", call, call)
        for rule in flow.safety.allowed_tools
        if (found := re.fullmatch(r"Bash\((.+)\)", rule))
        if not _is_outside(call := re.sub(r":\*$", " *", found[1]), outside)
    ]
    told = {_program(each) for each in (*outside, *(call for _, call, _ in calls))}
    for call, start in _calls_in(_orders(flow)):
        if _program(call) not in told and not _is_outside(call, outside):
            calls.append((_prompt_field(flow), call, f"{start} *"))
    for field, call, pattern in calls:
        if _works(call, flow, config, has_network=bool(flow.safety.grants.network)):
            continue
        if (program := _program(call)) in DOWNLOADERS:
            yield Need(field, program, "network", _host(call) or "HOST")
        else:
            is_usable = re.fullmatch(COMMAND_PATTERN, pattern)
            yield Need(field, program, "outside", pattern if is_usable else f"{program} *")


def _works(call: str, flow: Flow, config: Config, *, has_network: bool) -> bool:
    """Whether the call may well work inside the sandbox."""
    if (program := _program(call)) not in PROGRAMS or NEEDS_NOTHING.match(call):
        return True
    if program in DOWNLOADERS:  # a server on the loopback may be its own
        return has_network or any(host in call for host in LOOPBACK)
    context, is_git = flow.context, program.startswith("git ")  # its remote may be public
    may_log_in = context.pass_env or context.env or config.pass_env or flow.safety.grants.read
    return has_network and bool(may_log_in or is_git) and program != "docker"


def _step_warnings(
    field: str, step: Check | Setup, scripts: str, flow: Flow, config: Config
) -> Iterator[str]:
    outside, has_network = flow.safety.grants.outside, isinstance(step, Setup) or step.network
    calls = [" ".join(command_proper(words)) for words in simple_commands(_line_of(step), {})]
    # A script may call another program only now and then, as a build does to fetch itself.
    if re.search(rf"""\bgh ({PROGRAMS["gh"]})|\[["']gh["'],""", scripts):
        calls += [] if "gh" in map(_program, outside) else ["gh"]
    programs = dict.fromkeys(
        _program(call)
        for call in calls
        if not _is_outside(call, outside)
        if not _works(call, flow, config, has_network=has_network)
    )
    if programs:
        key = "network" if programs.keys() <= {*DOWNLOADERS} else "outside"
        line = f'"{field}": {{"command": ..., "{key}": true}}'
        what = "check" if field == "verify" else field
        yield f"{field}: {_listed(programs)} cannot work in a confined {what}; write it as {line}"


def _variable_warnings(field: str, text: str, withheld: list[str]) -> Iterator[str]:
    """A name that is also a word, such as TOKEN, counts only where it is plainly a variable."""

    def is_named(name: str) -> bool:
        before = r"\b" if "_" in name else r"""(\$\{?|(?i:env)\w*(\.|(\.get)?[\[(]["']))"""
        return bool(re.search(rf"{before}{re.escape(name)}\b(?!=)", text))

    if names := list(filter(is_named, withheld)):
        line = f'"pass_env": {json.dumps(names)}'
        yield f"{field}: the sandbox withholds {_listed(names)}; if needed, add {line} to context"


def _directory_warnings(flow: Flow, is_portable: bool) -> Iterator[str]:
    remedy = 'add "working_directory": "~", or a narrower folder, to context'
    if rules := list(filter(RELATIVE_RULE.fullmatch, flow.safety.allowed_tools)):
        yield f"safety.allowed_tools: {rules[0]} has a relative path, and {NO_DIRECTORY}; {remedy}"
    if flow.context.resume:
        cause = f"{NO_DIRECTORY}, and cannot resume a conversation that began in another"
        yield f"context.resume: {cause}; {remedy}"
    name = slash_command(_prompt(flow))
    if name and ":" not in name and not is_portable and not _command_file(flow, name):
        cause = f"/{name} is not among your own commands, and {NO_DIRECTORY}"
        remedy = 'add "working_directory", with the project that has it, to context'
        yield f"{_prompt_field(flow)}: {cause}; {remedy}"


def _withheld(flow: Flow, env: dict[str, str], config: Config) -> list[str]:
    with suppress(UserError):  # that is a problem, and is told as one
        return withheld_from_shell(flow, own_variables(flow, env), passed_on(flow, config))
    return []


def _orders(flow: Flow) -> list[str]:
    """The sentences of the prompt and its slash command, but for those that forbid something."""
    text = _prompt(flow)
    if (name := slash_command(text)) and (path := _command_file(flow, name)):
        text += f"\n\n{_text_of(path)}"
    sentences = re.split(r"[.;!?]\s|,\s+(?=then\b|use\b|run\b)|\n\s*(?:\n|[-*] |\d+\. )", text)
    return [sentence for sentence in sentences if not FORBIDDING.search(sentence)]


def _calls_in(sentences: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each call to the end of its line, and the words that it starts with."""
    for sentence in sentences:
        for program, rest in PROGRAMS.items():
            start = f"{program} (?:{rest})" if rest else rf"{program}\b(?! request)"
            for found in re.finditer(rf"(?<![\w./-])({start})[^`\n]*", sentence):
                yield found[0], found[1] if re.fullmatch("[a-z ]+", found[1]) else program


def _command_file(flow: Flow, name: str) -> str | None:
    agent, directories = vendor(flow.agent), flow.context.directories
    folders = [f"{it}/{each}" for it in directories for each in agent.project_settings]
    folders += agent.user_settings(os.environ)
    globs = (f"{escape(it)}/{each.format(name)}" for it in folders for each in COMMAND_FILES)
    return next((path for each in globs for path in iglob(each, recursive=True)), None)


def _scripts_of(step: Check | Setup, flow: Flow, folder: str) -> str:
    """The text of those that are the project's or the flow's own, without comments."""
    variables = {"FSMCRON_FLOW_DIR": folder, "PATH": ""}
    own = dict.fromkeys(
        path
        for directory in flow.context.directories or [folder]
        for path in named_scripts(step.command or "", directory, variables)
        if is_inside(path, directory) or is_inside(path, folder)
    )
    return re.sub(r"(?m)^\s*(#|//).*", "", "\n".join(map(_text_of, own)))


def _prompt(flow: Flow) -> str:
    return (_text_of(flow.prompt_file) if flow.prompt_file else flow.prompt or "").strip()


def _prompt_field(flow: Flow) -> str:
    return "prompt_file" if flow.prompt_file else "prompt"


def _text_of(path: str) -> str:
    with suppress(UserError):
        return read_bytes(path, limits.PROMPT_BYTES).decode("utf-8-sig", errors="replace")
    return ""


def _line_of(step: Check | Setup) -> str:
    return step.command if isinstance(step.command, str) else shlex.join(step.command or ())


def _is_outside(call: str, outside: Iterable[str]) -> bool:
    """An entry that is narrower than a rule is a choice."""
    return any(covers(pattern, call) or covers(call, pattern) for pattern in outside)


def _program(call: str) -> str:
    """Most of what git does needs nothing, so each of its commands counts as a program."""
    words = call.split(" ")
    name = os.path.basename(words[0])
    return " ".join((name, *words[1:2]) if name == "git" else (name,)).rstrip("*.,:'\"")


def _host(call: str) -> str | None:
    """Never the name and password before it."""
    found = re.search(r"://(?:[^\s/]*@)?([\w-]+(\.[\w-]+)+)", call)
    return found[1] if found else None


def _grouped(needs: Iterable[Need]) -> dict[tuple[str, str], list[Need]]:
    groups: dict[tuple[str, str], list[Need]] = {}
    for need in dict.fromkeys(needs):
        groups.setdefault((need.field, need.grant), []).append(need)
    return groups


def _cannot_work(needs: list[Need]) -> str:
    return f"{_listed(need.program for need in needs)} cannot work inside the sandbox"


def _listed(names: Iterable[str]) -> str:
    return " and ".join(dict.fromkeys(names))
