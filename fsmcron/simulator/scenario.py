"""A scenario, as users write it, and the checks that turn it into a story that can be played."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from fsmcron.agents.environment import logins_of
from fsmcron.agents.vendor import unsupported_settings
from fsmcron.base.errors import UserError, did_you_mean
from fsmcron.base.fields import Seconds, Strict, Text
from fsmcron.core.inputs import Define
from fsmcron.flow.config import Config
from fsmcron.flow.document import Invalid, convert
from fsmcron.flow.load import flow_from_values, load_flow
from fsmcron.flow.spec import Flow
from fsmcron.flow.stored import version_of
from fsmcron.flow.validation import after_cycles
from fsmcron.schedule.notation import parse_instant
from fsmcron.schedule.tzdb import load_zone
from fsmcron.simulator.expect import TIMES, Expectation
from fsmcron.simulator.scripts import ListingScript, PullRequestScript, RunScript, StepScript

# The fields that each action takes. One that ends in ? is optional.
FIELDS_OF = {
    "sleep": ("seconds",),
    "down": ("seconds",),
    "set_clock": ("to",),
    "set_timezone": ("to",),
    "edit": ("flow",),
    "remove": ("flow",),
    "run": ("flow", "force?"),
    "queue": ("flow",),
    "pause": ("flow?", "until?"),
    "resume": ("flow?",),
    "kill": ("flow",),
    "approve": ("flow",),
    "reject": ("flow",),
    "reply": ("flow",),
    "merge_pull_request": ("flow",),
    "close_pull_request": ("flow",),
}
# Each field that scripts the steps of flows, with their kind.
SCRIPTED = {
    "gates": "gate",
    "listings": "list",
    "setup": "setup",
    "runs": "run",
    "verify": "verify",
    "push": "push",
    "pr_checks": "follow",
    "merge": "merge",
    "deliver": "send",
}
LAST_YEAR = 2099


class Action(Strict, frozen=True):
    """Something that happens when the wall clock next reaches `at`."""

    at: str
    do: Literal[
        "sleep",
        "down",
        "set_clock",
        "set_timezone",
        "edit",
        "remove",
        "run",
        "queue",
        "pause",
        "resume",
        "kill",
        "approve",
        "reject",
        "reply",
        "merge_pull_request",
        "close_pull_request",
    ]
    seconds: Seconds | None = None
    to: str | None = None
    flow: Flow | Text | None = None
    until: str | None = None
    force: bool | None = None


class Scenario(Strict, frozen=True):
    """Flows, what their gates and runs do, what befalls the machine, and what should come of it."""

    start: str
    until: str
    flows: tuple[Flow | Text, ...]
    schema: str | None = field(default=None, name="$schema")
    name: str | None = None
    timezone: str = "UTC"
    config: Config = field(default_factory=Config)
    gates: dict[str, tuple[StepScript, ...]] = {}
    runs: dict[str, tuple[RunScript, ...]] = {}
    verify: dict[str, tuple[StepScript, ...]] = {}
    listings: dict[str, tuple[ListingScript, ...]] = {}
    setup: dict[str, tuple[StepScript, ...]] = {}
    push: dict[str, tuple[StepScript, ...]] = {}
    pr_checks: dict[str, tuple[PullRequestScript, ...]] = {}
    merge: dict[str, tuple[StepScript, ...]] = {}
    deliver: dict[str, tuple[StepScript, ...]] = {}
    health: tuple[StepScript, ...] = ()
    script: tuple[Action, ...] = ()
    expect: tuple[Expectation, ...] = ()


class ParsedAction(Struct):
    """An action with its text read. `time` is where the clock is set to, or when a pause ends."""

    action: Action
    at: float
    time: float | None = None
    define: Define | None = None


class Story(Struct):
    """A scenario that has passed its checks, with its files loaded and its times read."""

    scenario: Scenario
    start: float
    until: float
    flows: list[Define]
    actions: list[ParsedAction]
    last_clock_step: int = -1

    @property
    def definitions(self) -> list[Define]:
        return self.flows + [parsed.define for parsed in self.actions if parsed.define]


def definition_of(flow: Any, folder: str) -> Define:
    """A flow from its fields or its file's path, which starts at `folder`. Raises Invalid."""
    if isinstance(flow, str):
        found = load_flow(os.path.join(folder, os.path.expanduser(flow)), unsupported_settings)
        found.problems = [f"{flow}: {problem}" for problem in found.problems]
    else:
        values = msgspec.to_builtins(flow)
        if not values.get("id"):
            raise Invalid(["id: a flow that is not in a file of its own needs one"])
        path = f"{folder}/flow.json"
        found = flow_from_values(values, path, path, unsupported_settings)
    if not found.id or not found.flow:
        raise Invalid(found.problems)
    # No env_file is read, so its path stands for whatever login it holds.
    env_file = found.flow.context.env_file
    own = {"HOME": env_file} if env_file else found.env or {}
    version, logins = version_of(found.flow), logins_of(found.flow, own)
    return Define(found.id, found.flow, None, f"{found.id}.json", "", version, logins)


def read_story(values: Any, folder: str) -> Story:
    """Check a parsed scenario, whose paths start at `folder`. Raises Invalid with each problem."""
    return _Reader(convert(values, Scenario), folder).read()


class _Reader:
    def __init__(self, scenario: Scenario, folder: str) -> None:
        self.scenario, self.folder = scenario, folder
        self.problems: list[str] = []
        self.zone = load_zone("UTC")

    def read(self) -> Story:
        scenario = self.scenario
        story = Story(scenario, 0, 0, [], [])
        with self.field("timezone"):
            self.zone = load_zone(scenario.timezone)
        with self.field("start"):
            story.start = self.time(scenario.start)
        with self.field("until"):
            story.until = self.time(scenario.until)
        for index, flow in enumerate(scenario.flows):
            with self.field(f"flows[{index}]"):
                story.flows.append(definition_of(flow, self.folder))
        for index, action in enumerate(scenario.script):
            story.actions.append(self.read_action(action, f"script[{index}]"))
            if action.do == "set_clock":
                story.last_clock_step = index
        self.check_times()
        if not self.problems:
            self.problems += [*_order_problems(story), *_name_problems(story)]
        if self.problems:
            raise Invalid(self.problems)
        return story

    @contextmanager
    def field(self, place: str) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            causes = error.problems if isinstance(error, Invalid) else [error]
            self.problems += [f"{place}: {cause}" for cause in causes]

    def time(self, text: str) -> float:
        instant = parse_instant(text, self.zone)
        if self.zone.local(instant).year > LAST_YEAR:
            raise UserError(f"{text!r} is past the limit of the year {LAST_YEAR}")
        return round(instant, 3)

    def read_action(self, action: Action, place: str) -> ParsedAction:
        parsed, fields = ParsedAction(action, 0), FIELDS_OF[action.do]
        with self.field(f"{place}.at"):
            parsed.at = self.time(action.at)
        for name in ("seconds", "to", "flow", "until", "force"):
            value = getattr(action, name)
            with self.field(f"{place}.{name}"):
                if value is None:
                    if name in fields:
                        raise UserError(f"{action.do} needs it")
                elif name not in fields and f"{name}?" not in fields:
                    raise UserError(f"it does not go with {action.do}")
                elif action.do == "edit":
                    parsed.define = definition_of(value, self.folder)
                elif action.do == "set_timezone":
                    self.zone = load_zone(value)
                elif name in ("to", "until"):
                    parsed.time = self.time(value)
                elif isinstance(value, Flow):
                    raise UserError(f"{action.do} takes the flow's id")
        return parsed

    def check_times(self) -> None:
        for id, runs in self.scenario.runs.items():
            for index, run in enumerate(runs):
                if run.usage_limit_until is not None:
                    with self.field(f"runs.{id}[{index}].usage_limit_until"):
                        self.time(run.usage_limit_until)
                if run.quota:
                    with self.field(f"runs.{id}[{index}].quota.until"):
                        self.time(run.quota.until)
        for index, expected in enumerate(self.scenario.expect):
            for name in TIMES:
                if isinstance(text := getattr(expected, name), str):
                    with self.field(f"expect[{index}].{name}"):
                        self.time(text)


def _order_problems(story: Story) -> Iterator[str]:
    """An action that the clock never reaches would be left out in silence."""
    if story.until <= story.start and story.last_clock_step < 0:
        yield "until: it must be later than start"
    earliest, what = story.start, "start"
    for index, parsed in enumerate(story.actions):
        if parsed.at < earliest:
            yield f"script[{index}].at: it is before {what}, so the clock never reaches it"
        elif parsed.at > story.until and index > story.last_clock_step:
            yield f"script[{index}].at: it is after until, so the clock never reaches it"
        earliest, what = parsed.at, f"script[{index}].at"
        if parsed.action.do == "set_clock" and parsed.time is not None and parsed.time < parsed.at:
            earliest, what = parsed.time, f"script[{index}].to"


def _name_problems(story: Story) -> Iterator[str]:
    scenario = story.scenario
    specs: dict[str, Flow] = {}
    for index, define in enumerate(story.flows):
        if define.flow in specs:
            yield f"flows[{index}]: the id {define.flow} is given twice"
        specs[define.flow] = define.spec or Flow()
    yield from (f"flows: {id}: {problem}" for id, problem in after_cycles(specs).items())
    for index, parsed in enumerate(story.actions):
        if parsed.define and parsed.define.spec:
            specs[parsed.define.flow] = parsed.define.spec
            if parsed.define.spec.on and (problem := after_cycles(specs).get(parsed.define.flow)):
                yield f"script[{index}].flow: {problem}"
    named: list[tuple[str, object]] = [
        (f"{part}.{id}", id.partition("/")[0])
        for part in SCRIPTED
        for id in getattr(scenario, part)
    ]
    named += [
        (f"script[{n}].flow", each.action.flow)
        for n, each in enumerate(story.actions)
        if not each.define
    ]
    named += [(f"expect[{n}].flow", each.flow) for n, each in enumerate(scenario.expect)]
    for place, id in named:
        if isinstance(id, str) and id not in specs:
            yield f"{place}: there is no flow named {id!r}{did_you_mean(id, specs)}"
