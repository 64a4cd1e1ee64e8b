"""What fsmcron's own processes are asked to do: its steps, and the way into a worktree.

Neither holds a secret. Those are in the process's environment.
"""

from typing import Literal

from msgspec import Struct

from fsmcron.base.home import Home
from fsmcron.core.pull_requests import why_full
from fsmcron.core.state import Delivery, FlowState, Slot
from fsmcron.flow.plan import StepKind
from fsmcron.flow.spec import Flow, Worktree
from fsmcron.flow.variables import from_env_file
from fsmcron.keeper.spec import StepSpec

OWN_TASK_FILE = "step.json"


class OwnTask(Struct, frozen=True, omit_defaults=True):
    """`masked` names the variables from its `env_file`. `open` are pull requests to ask after."""

    kind: StepKind
    flow: Flow
    run: str
    folder: str
    journal: str
    state_folder: str
    worktree: str
    delivery: Delivery
    masked: tuple[str, ...] = ()
    open: tuple[str, ...] = ()
    started: float = 0.0
    changes_since: float = 0.0
    rounds: int = 1
    cost_usd: float | None = None


class WorktreeTask(Struct, frozen=True, omit_defaults=True):
    """If it `is_pushed`, it starts from a remote's branch. `step` is what is to run in it."""

    options: Worktree
    is_pushed: bool = False
    step: Literal["setup", "run", "check"] | None = None


def own_task(
    spec: StepSpec, home: Home, flow: FlowState, slot: Slot, own: dict[str, str]
) -> OwnTask:
    return OwnTask(
        slot.step.kind,
        slot.plan.spec,
        slot.id,
        spec["folder"],
        spec["journal"],
        spec["state_folder"],
        home.worktree(flow.id, slot.id),
        slot.delivery,
        tuple(from_env_file(slot.plan.spec, own)),
        flow.pull_requests if slot.step.kind == "access" and why_full(flow, slot) else (),
        slot.started or 0.0,
        slot.changes_since or 0.0,
        slot.round,
        slot.cost_usd,
    )


def worktree_task(slot: Slot) -> WorktreeTask:
    spec, step = slot.plan.spec, slot.step
    task = spec.worktree or Worktree(), spec.pull_request is not None
    if step.kind == "setup" or step.kind == "run":
        return WorktreeTask(*task, step.kind)
    # Only after a snapshot can what a check writes be told from what the agent wrote.
    return WorktreeTask(*task, "check" if slot.delivery.change.id and step.command else None)
