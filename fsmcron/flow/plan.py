"""A definition, compiled to the steps that one attempt takes, in order."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from fsmcron.base.fields import Command
from fsmcron.flow.spec import Flow, Tier

StepKind = Literal["gate", "run", "verify"]
SESSION_GATE_SECONDS = 60.0


class Step(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """One process: a `command`, an `agent`, or with neither, the gate that looks for a session.

    `index` counts the steps of its kind. `tier` confines an agent, and a check that `is_confined`
    has that agent's sandbox. Any other command is not confined.
    """

    kind: StepKind
    command: Command | None
    timeout_seconds: float | None
    index: int = 0
    folder: Literal["directory", "worktree"] = "directory"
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
        for position, step in enumerate(self.steps):
            if step.kind == kind and step.index == index:
                return position
        raise KeyError(kind, index)


NO_PLAN = Plan(Flow(), "", ())


def compile_steps(spec: Flow, *, has_session: bool = False) -> tuple[Step, ...]:
    """With `has_session`, it is a job that must not fire once the session that made it is over."""
    steps = [Step("gate", None, SESSION_GATE_SECONDS)] if has_session else []
    for gate in spec.gates:
        seconds = gate.timeout_seconds or None
        steps.append(Step("gate", gate.command, seconds, len(steps), skip_when=gate.skip_when))
    folder: Literal["directory", "worktree"] = "worktree" if spec.context.worktree else "directory"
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
    for check in spec.checks:
        step = Step("verify", check.command, check.timeout_seconds or None, folder=folder)
        steps.append(replace(step, is_confined=spec.confines(check), has_network=check.network))
    return tuple(steps)
