"""What makes a well-typed flow usable on any machine."""

import re
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from fsmcron.base import limits
from fsmcron.base.errors import UnknownFlow, UserError
from fsmcron.flow.spec import Deliver, Flow, Sandbox
from fsmcron.schedule.cron_advice import check_cron
from fsmcron.schedule.notation import WEEKDAYS, parse_duration, parse_instant, typed_wall
from fsmcron.schedule.spec import Schedule
from fsmcron.schedule.tzdb import FIRST_YEAR, load_zone
from fsmcron.schedule.zone import DAY, UTC

HOST = r"\*|(\*\.)?[\w-]+(\.[\w-]+)*(:\d+)?|\[[\da-f:]+\](:\d+)?"
COMMAND_PATTERN = r"[\w./~+-]+( [^;&|<>`\n\0]*)?"

# What only the flow's agent can say about it. Agents are a layer above this one.
AgentCheck = Callable[[Flow], Iterable[str]]


def flow_problems(flow: Flow, check_agent: AgentCheck) -> Iterator[str]:
    """Each problem, as `field: cause`."""
    if [flow.prompt, flow.prompt_file, flow.command].count(None) != 2:
        yield "prompt: give exactly one of prompt, prompt_file and command"
    elif flow.is_agent:
        yield from _agent_problems(flow)
    yield from check_agent(flow)
    if isinstance(flow.safety.sandbox, Sandbox):
        yield from _sandbox_problems(flow)
    if flow.has_items or flow.context.worktree:
        yield from _item_problems(flow)
    if flow.verify:
        yield from _check_problems(flow, check_agent)
    if flow.fallback:
        yield from _fallback_problems(flow, check_agent)
    if flow.deliver:
        yield from _delivery_problems(flow, flow.deliver)
    if flow.schedule:
        yield from _schedule_problems(flow.schedule)
    for index, on in enumerate(flow.on):
        if [on.after, on.files or None, on.stream].count(None) != 2:
            yield f"on[{index}]: give exactly one of after, files and stream"
        elif on.outcome and not on.after:
            yield f"on[{index}].outcome: it goes with after"
    if flow.failure_patterns:
        yield from _pattern_problems(flow.failure_patterns)
    for name in flow.context.env:
        if not name or "=" in name:
            yield f"context.env: {name!r} cannot be the name of a variable"


def after_cycles(flows: Mapping[str, Flow]) -> dict[str, str]:
    """The flows that would fire each other for ever, each with its problem."""
    from graphlib import CycleError, TopologicalSorter

    follows = {
        id: [on.after for on in flow.on if on.after] for id, flow in flows.items() if flow.on
    }
    problems: dict[str, str] = {}
    while True:
        try:
            TopologicalSorter(follows).prepare()
        except CycleError as error:
            cycle = error.args[1]
            for id in cycle[1:]:
                problems[id] = f"on: the after triggers form a cycle ({' -> '.join(cycle)})"
                del follows[id]
        else:
            return problems


def unknown_leaders(flow: Flow, ids: Collection[str]) -> Iterator[str]:
    """For `validate` and `doctor`. The daemon lets it pass, since the leader may come later."""
    for index, on in enumerate(flow.on):
        if on.after and on.after not in ids:
            yield f"on[{index}].after: {UnknownFlow(on.after, ids)}"


def _agent_problems(flow: Flow) -> Iterator[str]:
    if flow.prompt and not flow.prompt.strip():
        yield "prompt: it is empty"
    if flow.prompt and len(flow.prompt.encode()) > limits.PROMPT_BYTES:
        yield f"prompt: it is longer than the limit of {limits.PROMPT_BYTES // 1024} KiB"
    if flow.safety.tier != "readonly" and not flow.context.working_directory:
        yield f"context.working_directory: an agent of the {flow.safety.tier} tier needs one"


def _item_problems(flow: Flow) -> Iterator[str]:
    if flow.items and isinstance(flow.context.working_directory, tuple):
        yield "items: a list in context.working_directory takes its place; give one or the other"
    if flow.items and flow.items.version and not flow.items.key:
        yield "items.version: it names a field, so items.key must name one too"
    if flow.has_items and flow.context.resume:
        yield "context.resume: each item has a conversation of its own, which its versions continue"
    if flow.worktree and flow.worktree.inherit:
        if flow.has_items:
            yield "context.worktree.inherit: an item's run has a worktree of its own"
        elif not any(on.after for on in flow.on):
            yield 'context.worktree.inherit: it needs a flow to follow, in "on": [{"after": ...}]'


def _check_problems(flow: Flow, check_agent: AgentCheck) -> Iterator[str]:
    for index, check in enumerate(flow.checks):
        place = f"verify[{index}]" if len(flow.checks) > 1 else "verify"
        if bool(check.command) == bool(check.prompt and check.prompt.strip()):
            yield f"{place}: give exactly one of command and prompt"
        elif check.command and (check.agent or check.model):
            yield f"{place}: agent and model go with prompt"
        elif check.prompt and (check.network or check.outside):
            yield f"{place}: network and outside go with command; a reviewer can only read"
        elif check.prompt:
            yield from (f"{place}: {problem}" for problem in check_agent(flow.reviewer(check)))
        elif isinstance(flow.verify, tuple) and _is_list_of_commands(check.command):
            yield (
                f"{place}: a list of strings is one program and its arguments; for several checks, "
                'write each as {"command": "..."}'
            )


def _fallback_problems(flow: Flow, check_agent: AgentCheck) -> Iterator[str]:
    if not flow.is_agent:
        yield "fallback: it takes the place of an agent, and a command has none"
        return
    if len(flow.fallbacks) > limits.FALLBACKS:
        yield f"fallback: there can be at most {limits.FALLBACKS}"
        return
    told = set(check_agent(flow))
    for index, fallback in enumerate(flow.fallbacks):
        other, place = flow.on_fallback(fallback), f"fallback[{index}]"
        if (other.agent, other.context.model) == (flow.agent, flow.context.model):
            yield f"{place}: it is the flow's own agent and model; name another of either"
        elif not fallback.agent and (name := fallback.model) and _is_agent(name, check_agent):
            yield f"{place}.model: {name} is an agent, and not a model; write agent: {name}"
        for problem in check_agent(other):
            if problem.startswith("agent: "):
                yield f"{place}.{problem}"
            elif problem not in told:
                yield f"{place}: it cannot honour {problem}"


def _is_agent(name: str, check_agent: AgentCheck) -> bool:
    return not any(check_agent(Flow(agent=name)))


def _is_list_of_commands(words: object) -> bool:
    """No program on PATH has a space in its name."""
    return isinstance(words, list) and " " in words[0] and "/" not in words[0]


def _delivery_problems(flow: Flow, deliver: Deliver) -> Iterator[str]:
    pull_request = flow.pull_request
    if not (pull_request or deliver.command):
        yield "deliver: give pull_request, command or both"
    for name in ("pull_request", "paths", "max_lines"):
        if getattr(deliver, name) and not flow.context.worktree:
            yield f'deliver.{name}: it needs a worktree; add "worktree": true to context'
    for path in deliver.paths or ():
        if path.startswith(("/", "~", "!", ":")) or ".." in path.split("/") or "{" in path:
            cause = "is not a plain glob from the top of the repository, such as src/**"
            yield f"deliver.paths: {path!r} {cause}"
    if pull_request and pull_request.until == "merged":
        if not deliver.paths:
            yield 'deliver.paths: "until": "merged" needs it, to say what may be merged unasked'
        if pull_request.draft:
            yield "deliver.pull_request.draft: a draft cannot be merged"


def _pattern_problems(patterns: tuple[str, ...]) -> Iterator[str]:
    if sum(map(len, patterns)) > limits.PATTERN_CHARS:
        yield f"failure_patterns: together they are limited to {limits.PATTERN_CHARS} characters"
        return
    for index, pattern in enumerate(patterns):
        try:
            with warnings.catch_warnings(action="ignore"):
                re.compile(pattern)
        except Exception as error:  # re raises many kinds besides its own
            yield f"failure_patterns[{index}]: not a regular expression: {error}"


def _sandbox_problems(flow: Flow) -> Iterator[str]:
    """A grant that would do nothing, or less than it says, must not pass for a limit."""
    grants, tier = flow.safety.grants, flow.safety.tier
    if not flow.is_agent or tier == "elevated":
        yield f"safety.sandbox: {'the elevated tier' if flow.is_agent else 'a command'} has none"
    elif tier == "readonly" and (grants.network or grants.write or grants.outside):
        yield 'safety.sandbox: the readonly tier takes only read; the rest need "tier": "standard"'
    for host in grants.network:
        if not re.fullmatch(HOST, host):
            examples = "api.github.com, *.example.com or 127.0.0.1:5432"
            yield f"safety.sandbox.network: {host!r} is not a host, such as {examples}"
    for name, paths in (("write", grants.write), ("read", grants.read)):
        for path in paths:
            if re.search(r"[*?$\0]", path):
                cause = "give one file or folder, with no wildcard or variable"
                yield f"safety.sandbox.{name}: {path!r}: {cause}"
    for pattern in grants.outside:
        if not re.fullmatch(COMMAND_PATTERN, pattern):
            cause = "is not one program and its arguments, such as gh run view *"
            yield f"safety.sandbox.outside: {pattern!r} {cause}"


def _schedule_problems(schedule: Schedule) -> Iterator[str]:
    if [schedule.cron, schedule.every, schedule.at].count(None) != 2:
        yield "schedule: give exactly one of cron, every and at"
    problems = list(_unreadable_parts(schedule))
    yield from problems or _start_problems(schedule)


def _start_problems(schedule: Schedule) -> Iterator[str]:
    if not (start := schedule.start):
        return
    zone = load_zone(schedule.timezone) if schedule.timezone else UTC
    for name, text in (("until", schedule.until), ("at", schedule.at)):
        if not text:
            continue
        # In a zone that is not known here, a local time may be most of a day either way.
        is_mixed = (typed_wall(start) is None) != (typed_wall(text) is None)
        end = parse_instant(text, zone, end_of_day=name == "until")
        if parse_instant(start, zone) > end + (DAY if is_mixed and not schedule.timezone else 0):
            yield f"schedule.start: it is later than schedule.{name}, so nothing would be due"
    is_days = schedule.every and parse_duration(schedule.every) % DAY == 0
    if is_days and typed_wall(start) is None and UTC.local(_parse_time(start)).year < FIRST_YEAR:
        yield f"schedule.start: before {FIRST_YEAR}, write it as a local time, with no offset"


def _unreadable_parts(schedule: Schedule) -> Iterator[str]:
    for name, parse in PARSERS.items():
        if (text := getattr(schedule, name)) is None:
            continue
        try:
            if len(text) > limits.SCHEDULE_CHARS:
                raise UserError(f"it is limited to {limits.SCHEDULE_CHARS} characters")
            parse(text)
        except UserError as error:
            yield f"schedule.{name}: {error}"


def _parse_interval(text: str) -> int:
    words = [day[:3] for day in WEEKDAYS.split()] + ["weekday", "weekend", "year"]
    if re.search(rf"\b({'|'.join(words)})|\bat\b|:", text.lower()):
        raise UserError(
            f"{text!r} is not a duration; for months, days of the week or times of day, use cron, "
            'such as "0 9 * * mon-fri"'
        )
    return parse_duration(text)


def _parse_time(text: str) -> float:
    return parse_instant(text, UTC)


PARSERS: dict[str, Callable[[str], object]] = {
    "cron": check_cron,
    "every": _parse_interval,
    "at": _parse_time,
    "until": _parse_time,
    "start": _parse_time,
    "timezone": load_zone,
}
