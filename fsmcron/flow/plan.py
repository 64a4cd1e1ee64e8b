"""A definition, compiled to the steps that one attempt takes, in order."""

from typing import Literal

from msgspec import Struct

from fsmcron.base.fields import Command
from fsmcron.flow.spec import Check, Flow, Tier

# In the order in which they come. These are fsmcron's own:
#   list      runs `items.command`, and says what is new. A listing's slot ends there, and an
#             item's slot begins after it
#   access    asks GitHub whether a pull request could be opened, and which are still open
#   snapshot  says what the round has changed, and commits that if it is to be delivered
#   push      pushes that commit, and opens or updates its pull request
#   follow    looks once at the pull request's checks
#   merge     merges it
# `send` is `deliver.command`.
StepKind = Literal[
    "gate",
    "list",
    "access",
    "setup",
    "run",
    "snapshot",
    "verify",
    "push",
    "follow",
    "merge",
    "send",
]
Folder = Literal["directory", "worktree"]
OWN_KINDS = ("list", "access", "snapshot", "push", "follow", "merge")
SESSION_GATE_SECONDS = 60.0
GITHUB_SECONDS, GIT_SECONDS = 300.0, 1800.0


class Step(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """One process: a `command`, an `agent`, or with neither, one of fsmcron's own.

    `index` counts the steps of its kind. `tier` confines an agent, and a command that
    `is_confined` has that agent's sandbox. Any other command is not confined.
    """

    kind: StepKind
    command: Command | None
    timeout_seconds: float | None
    index: int = 0
    folder: Folder = "directory"
    agent: str | None = None
    tier: Tier | None = None
    in_tmux: bool = False
    skip_when: str | None = None
    failure_patterns: tuple[str, ...] | None = None
    is_confined: bool = False
    has_network: bool = False


class Plan(Struct, frozen=True, gc=False):
    """The steps, with the definition that they came from. No edit changes one that has begun."""

    spec: Flow
    version: str
    steps: tuple[Step, ...]

    def count(self, kind: StepKind) -> int:
        return sum(step.kind == kind for step in self.steps)

    def position_of(self, kind: StepKind, index: int = 0) -> int:
        if self.steps and self.steps[0].kind == kind and not index:  # as for most runs
            return 0
        for position, step in enumerate(self.steps):
            if step.kind == kind and step.index == index:
                return position
        raise KeyError(kind, index)


NO_PLAN = Plan(Flow(), "", ())
SNAPSHOT = Step("snapshot", None, GIT_SECONDS)
PULL_REQUEST_STEPS = (
    Step("push", None, GIT_SECONDS),
    Step("follow", None, GITHUB_SECONDS),
    Step("merge", None, GITHUB_SECONDS),
)


def compile_steps(spec: Flow, *, has_session: bool = False) -> tuple[Step, ...]:
    """With `has_session`, it is a job that must not fire once the session that made it is over."""
    steps = [Step("gate", None, SESSION_GATE_SECONDS)] if has_session else []
    for gate in spec.gates:
        seconds = gate.timeout_seconds or None
        steps.append(Step("gate", gate.command, seconds, len(steps), skip_when=gate.skip_when))
    if spec.has_items:
        steps.append(Step("list", None, spec.item_options.timeout_seconds or None))
    if spec.deliver and spec.pull_request:
        steps.append(Step("access", None, GITHUB_SECONDS))
    folder: Folder = "worktree" if spec.context.worktree else "directory"
    if setup := spec.setup_options:
        seconds, is_confined = setup.timeout_seconds or None, spec.confines(setup)
        steps.append(
            Step(
                "setup",
                setup.command,
                seconds,
                0,
                folder,
                is_confined=is_confined,
                has_network=True,
            )
        )
    steps.append(
        Step(
            "run",
            spec.command,
            spec.timeout_seconds,
            folder=folder,
            agent=spec.agent if spec.is_agent else None,
            tier=spec.safety.tier if spec.is_agent else None,
            in_tmux=spec.interactive,
            failure_patterns=spec.failure_patterns,
        )
    )
    steps.append(SNAPSHOT)
    if spec.verify:
        steps += [_check(spec, check, index, folder) for index, check in enumerate(spec.checks)]
    if spec.deliver:
        if pull_request := spec.pull_request:
            steps += PULL_REQUEST_STEPS[: ("open", "green", "merged").index(pull_request.until) + 1]
        if spec.deliver.command:
            steps.append(Step("send", spec.deliver.command, spec.deliver.timeout_seconds or None))
    return tuple(steps)


def _check(spec: Flow, check: Check, index: int, folder: Folder) -> Step:
    common = check.command, check.timeout_seconds or None, index, folder
    if check.prompt:
        return Step("verify", *common, agent=check.agent or spec.agent, tier="readonly")
    return Step("verify", *common, is_confined=spec.confines(check), has_network=check.network)
