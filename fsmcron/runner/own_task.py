"""What fsmcron's own processes are asked to do: its steps, and the way into a worktree.

Neither holds a secret. Those are in the process's environment.
"""

from typing import Literal

from msgspec import Struct

from fsmcron.base.home import Home
from fsmcron.core.state import Delivery, FlowState, Slot
from fsmcron.core.values import Leader
from fsmcron.flow.plan import StepKind
from fsmcron.flow.secrets import from_env_file
from fsmcron.flow.spec import Flow, Worktree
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
    flow_id: str = ""
    skips_backlog: bool = False


class WorktreeTask(Struct, frozen=True, omit_defaults=True):
    """If it `is_pushed`, it starts from a remote's branch. `step` is what is to run in it.

    It is named for the run `place`. If it `is_shared`, its item's other runs use it too. One that
    has to be made starts from the item's open `pull_request`, or else the tree of its `leader`.
    """

    options: Worktree
    is_pushed: bool = False
    step: Literal["setup", "run", "check"] | None = None
    place: str = ""
    is_shared: bool = False
    pull_request: str | None = None
    leader: Leader | None = None
    is_delivered: bool = False
    is_from_past: bool = False  # `place` is an earlier run of its item


def own_task(
    spec: StepSpec, home: Home, flow: FlowState, slot: Slot, own: dict[str, str]
) -> OwnTask:
    return OwnTask(
        kind=slot.step.kind,
        flow=slot.plan.spec,
        run=slot.id,
        folder=spec["folder"],
        journal=spec["journal"],
        state_folder=spec["state_folder"],
        worktree=home.worktree(flow.id, slot.place),
        delivery=slot.delivery,
        masked=tuple(from_env_file(slot.plan.spec, own)),
        open=_to_ask_after(flow, slot) if slot.step.kind == "access" else (),
        started=slot.started or 0.0,
        changes_since=slot.changes_since or 0.0,
        rounds=slot.round,
        cost_usd=slot.cost_usd,
        flow_id=flow.id,
        skips_backlog=slot.skips_backlog,
    )


def _to_ask_after(flow: FlowState, slot: Slot) -> tuple[str, ...]:
    """All of them if there seems to be no room, or else only that of its item."""
    from fsmcron.core.pull_requests import why_full  # or every step would load the core's tables

    past = slot.item and slot.item.past
    if why_full(flow, slot):
        return flow.pull_requests
    return tuple(url for url in flow.pull_requests if past and url == past.pull_request)


def worktree_task(flow: FlowState, slot: Slot) -> WorktreeTask:
    spec, step = slot.plan.spec, slot.step
    options = spec.worktree or Worktree()
    leaders = (each.leader for each in flow.payloads_of(slot) if options.inherit and each.leader)
    # Only after a snapshot can what a check writes be told from what the agent wrote.
    is_check = slot.delivery.change.id and step.command
    return WorktreeTask(
        options=options,
        is_pushed=spec.pull_request is not None,
        step=step.kind if step.kind in ("setup", "run") else "check" if is_check else None,
        place=slot.place,
        is_shared=slot.item is not None,
        pull_request=slot.past.pull_request if slot.past else None,
        leader=next(leaders, None),
        is_delivered=spec.deliver is not None,
        is_from_past=slot.past is not None,
    )
