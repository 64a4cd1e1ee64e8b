"""A flow, as users write it. Docstrings here become the descriptions in the JSON Schema."""

from typing import Annotated, Literal

from msgspec import Meta, field
from msgspec.structs import replace

from fsmcron.base.fields import Command, Count, Dollars, Off, Percent, Seconds, Strict, Text
from fsmcron.schedule.spec import Schedule

DEFAULT_AGENT = "claude"
ID_PATTERN = "^[A-Za-z0-9_][A-Za-z0-9_-]{0,99}$"

Tier = Literal["readonly", "standard", "elevated"]
AlertKind = Literal[
    "failure",
    "breaker",
    "held",
    "waiting",
    "near_timeout",
    "gate_errors",
    "login",
    "budget",
    "broken",
    "rights",
    "missed",
    "recovery",
    "answer",
    "success",
]

TIERS: tuple[Tier, ...] = ("readonly", "standard", "elevated")


class On(Strict, frozen=True):
    """An event that fires the flow: one of after, files and stream."""

    after: str | None = None
    outcome: Literal["succeeded", "failed", "killed", "lost", "any"] | None = None
    files: list[Text] | None = None
    stream: Command | None = None


class Gate(Strict, frozen=True):
    """A cheap command that decides whether a slot is worth a run."""

    command: Command
    skip_when: str | None = None
    timeout_seconds: Seconds | Off = 60.0


class Items(Strict, frozen=True):
    """A command that prints all the work that is open now. Each item gets a run of its own."""

    command: Command
    key: Text | None = None
    version: Text | None = None
    parallel: Count = 1
    limit: Count | Off = 20
    max_attempts: Count = 3
    timeout_seconds: Seconds | Off = 300.0


# What a list of directories amounts to. Its command is never run.
DIRECTORY_ITEMS = Items("true", limit=False)


class Setup(Strict, frozen=True):
    """A command that makes the directory ready, such as by installing dependencies."""

    command: Command
    timeout_seconds: Seconds | Off = 1800.0
    outside: bool = False


class Check(Strict, frozen=True):
    """A command that must pass, or with a `prompt`, a reviewer that must.

    A command is confined as the flow's agent is, unless it is `outside`.
    """

    command: Command | None = None
    timeout_seconds: Seconds | Off = 600.0
    network: bool = False
    outside: bool = False
    prompt: Text | None = None
    agent: str | None = None
    model: Text | None = None


class PullRequest(Strict, frozen=True):
    """How far a run takes its pull request, and how many the flow may have open."""

    until: Literal["open", "green", "merged"] = "open"
    draft: bool = False
    labels: tuple[Text, ...] = ()
    max_open: Count | Off = 5


class Deliver(Strict, frozen=True):
    """What is done with work that has passed its checks, and when a person must approve it."""

    pull_request: bool | PullRequest = False
    command: Command | None = None
    timeout_seconds: Seconds | Off = 600.0
    paths: Annotated[tuple[Text, ...], Meta(min_length=1)] | None = None
    max_lines: Count | Off = False
    approve: bool = False


class Sandbox(Strict, frozen=True):
    """What the shell may do beyond its own project: hosts, paths and unconfined commands."""

    network: tuple[Text, ...] = ()
    write: tuple[Text, ...] = ()
    read: tuple[Text, ...] = ()
    outside: tuple[Text, ...] = ()


class Safety(Strict, frozen=True):
    """What a run may do, and for how long. false switches a limit off."""

    tier: Tier = "readonly"
    allowed_tools: tuple[Text, ...] = ()
    timeout_seconds: Seconds | Off | None = None
    wait_seconds: Seconds | Off = 1800.0
    max_turns: Count | Off | None = None
    max_cost_usd: Dollars | Off | None = None
    daily_budget_usd: Dollars | Off | None = None
    max_failures: Count | Off = 5
    retries: Annotated[int, Meta(ge=0, le=10**9)] | Off = 0
    lock: Text | None = None
    sandbox: bool | Sandbox = True
    denied_tools: tuple[Text, ...] = ()
    rounds: Count = 1
    park_seconds: Seconds | Off = 259200.0
    quota_percent: Percent | Off | None = None

    @property
    def grants(self) -> Sandbox:
        return self.sandbox if isinstance(self.sandbox, Sandbox) else Sandbox()


class Worktree(Strict, frozen=True):
    """Where each run's git worktree starts, and which ignored files are copied into it.

    With `inherit`, a run that follows another flow's starts from the tree that that one left.
    """

    base: Text | None = None
    copy: bool | tuple[Text, ...] = False
    inherit: bool = False


class Context(Strict, frozen=True):
    """Where a run happens, and with what. Each directory in a list is an item."""

    working_directory: Text | Annotated[tuple[Text, ...], Meta(min_length=1)] | None = None
    model: Text | None = None
    env: dict[str, str] = {}
    env_file: Text | None = None
    pass_env: tuple[str, ...] = ()
    worktree: bool | Worktree = False
    resume: bool = False
    effort: Text | None = None

    @property
    def directory(self) -> str | None:
        """None for a list. The definition that an item's run is pinned to has only its own."""
        return None if isinstance(self.working_directory, tuple) else self.working_directory

    @property
    def directories(self) -> tuple[str, ...]:
        chosen = self.working_directory
        return chosen if isinstance(chosen, tuple) else (chosen,) if chosen else ()


class Fallback(Strict, frozen=True):
    """Who does the work while the flow's own agent is held. With no `agent`, it is the same one."""

    agent: str | None = None
    model: Text | None = None


class Notify(Strict, frozen=True):
    """Which alerts go where. What is left out comes from config.json."""

    on: tuple[AlertKind, ...] | None = None
    to: tuple[str, ...] | None = None
    body: Literal["summary", "answer"] | None = None


class Flow(Strict, frozen=True):
    """A prompt or a command, with when and how to run it."""

    schema: str | None = field(default=None, name="$schema")
    id: Annotated[str, Meta(pattern=ID_PATTERN)] | None = None
    name: str | None = None
    prompt: Text | None = None
    prompt_file: Text | None = None
    command: Command | None = None
    agent: str = DEFAULT_AGENT
    interactive: bool = False
    schedule: Schedule | None = None
    on: tuple[On, ...] = ()
    preflight: Text | Gate | tuple[Gate, ...] = ()
    items: Items | None = None
    setup: Command | Setup | None = None
    verify: Text | Check | Annotated[tuple[str | Check, ...], Meta(min_length=1)] | None = None
    deliver: Deliver | None = None
    failure_patterns: tuple[str, ...] | None = None
    safety: Safety = Safety()
    context: Context = field(default=Context())
    notify: Notify = Notify()
    fallback: Fallback | tuple[Fallback, ...] = ()

    @property
    def is_agent(self) -> bool:
        return self.command is None

    @property
    def is_sandboxed(self) -> bool:
        return self.is_agent and self.safety.tier == "standard" and self.safety.sandbox is not False

    @property
    def checks(self) -> tuple[Check, ...]:
        """A list of nothing but strings is one command's arguments."""
        if self.verify is None:
            return ()
        listed = self.verify if isinstance(self.verify, tuple) else (self.verify,)
        words = [each for each in listed if isinstance(each, str)]
        if listed is self.verify and len(words) == len(listed):
            return (Check(words),)
        return tuple(Check(each) if isinstance(each, str) else each for each in listed)

    @property
    def has_items(self) -> bool:
        return self.items is not None or type(self.context.working_directory) is tuple

    @property
    def item_options(self) -> Items:
        return self.items or DIRECTORY_ITEMS

    def in_directory(self, directory: str) -> "Flow":
        return replace(self, context=replace(self.context, working_directory=directory))

    @property
    def setup_options(self) -> Setup | None:
        setup = self.setup
        return setup if setup is None or isinstance(setup, Setup) else Setup(setup)

    @property
    def worktree(self) -> Worktree | None:
        chosen = self.context.worktree
        return Worktree() if chosen is True else chosen or None

    @property
    def pull_request(self) -> PullRequest | None:
        chosen = self.deliver and self.deliver.pull_request
        return PullRequest() if chosen is True else chosen or None

    def confines(self, step: Check | Setup) -> bool:
        """A new worktree holds nothing that an agent wrote, so its setup is safe to run."""
        is_before_agent = isinstance(step, Setup) and self.context.worktree
        return self.is_sandboxed and bool(step.command) and not (step.outside or is_before_agent)

    def reviewer(self, check: Check) -> "Flow":
        """The flow that a check with a prompt amounts to. It shares this one's limits."""
        agent, safety = check.agent or self.agent, self.safety
        return Flow(
            id=self.id,
            prompt=check.prompt,
            agent=agent,
            safety=Safety(
                timeout_seconds=check.timeout_seconds,
                max_turns=safety.max_turns,
                max_cost_usd=safety.max_cost_usd,
                denied_tools=safety.denied_tools if agent == self.agent else (),
            ),
            context=replace(self._context_for(agent, check.model), resume=False),
        )

    def on_fallback(self, fallback: Fallback | None) -> "Flow":
        """The flow that a run on this fallback amounts to. It has the same rights and limits."""
        if not fallback:
            return self
        agent = fallback.agent or self.agent
        # A model's name means something only to the agent that it was written for.
        checks = (
            replace(it, agent=it.agent or self.agent) if it.model else it for it in self.checks
        )
        context = self._context_for(agent, fallback.model)
        return replace(self, agent=agent, context=context, verify=tuple(checks) or None)

    def _context_for(self, agent: str, model: str | None) -> Context:
        if agent == self.agent:
            return replace(self.context, model=model or self.context.model)
        return replace(self.context, model=model, effort=None, resume=False)

    @property
    def fallbacks(self) -> tuple[Fallback, ...]:
        return (self.fallback,) if isinstance(self.fallback, Fallback) else self.fallback

    @property
    def agent_flows(self) -> list["Flow"]:
        """One for each agent's step that a run may have: its own, its fallbacks' and reviewers'."""
        if not (self.fallback or self.verify):
            return [self] if self.is_agent else []
        choices = map(self.on_fallback, (None, *self.fallbacks))
        return [it for choice in choices for it in (choice, *choice.reviewers) if it.is_agent]

    @property
    def reviewers(self) -> list["Flow"]:
        return [self.reviewer(check) for check in self.checks if check.prompt]

    @property
    def commands(self) -> list[Command]:
        """Each one that fsmcron starts for it."""
        steps = (self, *self.gates, self.items, self.setup_options, *self.checks, self.deliver)
        streams = (on.stream for on in self.on)
        return [*filter(None, (*(each.command for each in steps if each), *streams))]

    @property
    def gates(self) -> tuple[Gate, ...]:
        chosen = Gate(self.preflight) if isinstance(self.preflight, str) else self.preflight
        return (chosen,) if isinstance(chosen, Gate) else chosen

    @property
    def timeout_seconds(self) -> float | None:
        chosen = self.safety.timeout_seconds
        if chosen is None:
            return 3600.0 if self.is_agent else 86400.0
        return chosen or None
