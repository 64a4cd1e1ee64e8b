"""No way up: an agent can schedule only prompts, and never with more rights than it has."""

from collections.abc import Iterator
from math import inf

from msgspec import structs

from fsmcron.base.errors import UserError
from fsmcron.core.state import FlowState, Slot, State
from fsmcron.core.values import Caller
from fsmcron.flow.spec import TIERS, Flow, Safety, Sandbox

OWN_TOOLS = "mcp__fsmcron__"


def calling_run(state: State, by: Caller) -> tuple[FlowState, Slot] | None:
    """The live run that a request came from. One that names a run that is over is refused."""
    if by.run is None:
        return None
    if (live := state.live_slot(by.run)) and live[0].id == by.flow:
        return live[:2]
    raise UserError(f"the run {by.run} that this came from is over")


def check_control(
    state: State, by: Caller | None, flow: FlowState | None, *, to_end: bool = False
) -> None:
    """An agent may control only jobs that agents made, and that can do no more than it can."""
    if not by or not by.agent:
        return
    if not flow or not flow.job or not flow.job.by.agent:
        raise UserError("an agent can change only jobs that agents made, not the user's own flows")
    # A job lasts while it has a slot, so one that could queue itself an event would never end.
    if state.at >= flow.job.expires and not to_end:
        raise UserError(f"the job {flow.id} has expired")
    run = calling_run(state, by)
    if run and flow.spec and not is_within(flow.spec.safety, run[1].plan.spec.safety):
        raise UserError(f"the job {flow.id} has more rights than this run")


def check_person(by: Caller, doing: str) -> None:
    """Typing into a conversation, or opening one, would give an agent that run's rights."""
    if by.agent:
        raise UserError(f"an agent cannot {doing}")


def check_steer(by: Caller, flow: FlowState, slot: Slot | None) -> None:
    check_person(by, "steer a run")
    if slot and slot.in_tmux and not slot.step.agent:
        attach = f"join it with fsmcron attach {flow.id}"
        raise UserError(f"{flow.id} runs a command, which would take text as input; {attach}")


def is_within(inner: Safety, outer: Safety) -> bool:
    return not any(_more_rights(inner, outer))


def limited_to(wanted: Safety, held: Safety) -> Safety:
    """`wanted` already has the sandbox and the denied tools of `held`."""
    if held.tier == "elevated":
        return wanted
    tier, tools = min(wanted.tier, held.tier, key=TIERS.index), set(held.allowed_tools)
    # At `readonly` there is no sandbox, so a command keeps its rule only if it had none before.
    if (tier, held.tier) == ("readonly", "standard") and held.sandbox is not False:
        tools = {tool for tool in tools if not tool.startswith("Bash")}
        tools |= {f"Bash({pattern})" for pattern in held.grants.outside}
    kept = tuple(tool for tool in wanted.allowed_tools if tool in tools)
    return structs.replace(wanted, tier=tier, allowed_tools=kept)


def widenings(old: Flow, new: Flow) -> list[str]:
    """Each way in which an agent's flow may now do or spend more."""
    if not (old.is_agent and new.is_agent):
        return []
    found = [*_more_rights(new.safety, old.safety)]
    for name in ("max_cost_usd", "daily_budget_usd"):
        found += raised_budget(name, getattr(old.safety, name), getattr(new.safety, name))
    for was, check in zip(old.checks, new.checks, strict=False):
        if new.is_sandboxed and (check.outside, check.network) > (was.outside, was.network):
            found.append(f"verify has {'no sandbox' if check.outside else 'the network'}")
    setups = old.setup_options, new.setup_options
    if new.is_sandboxed and setups[0] and setups[1] and setups[1].outside > setups[0].outside:
        found.append("setup has no sandbox")
    return found


def raised_budget(name: str, old: float | None, new: float | None) -> list[str]:
    if (new or inf) <= (old or inf):
        return []
    return [f"{name} was {old:g}, and is {f'{new:g}' if new else 'off'}"]


def _more_rights(inner: Safety, outer: Safety) -> Iterator[str]:
    denials = (tool for tool in outer.denied_tools if tool not in inner.denied_tools)
    yield from (f"denied_tools has lost {tool}" for tool in denials)
    if outer.tier == "elevated":
        return
    if TIERS.index(inner.tier) > TIERS.index(outer.tier):
        yield f"the tier was {outer.tier}, and is {inner.tier}"
    tools = (tool for tool in inner.allowed_tools if tool not in outer.allowed_tools)
    yield from (f"allowed_tools has gained {tool}" for tool in tools)
    if outer.tier == "standard" and outer.sandbox is False:
        return
    if inner.tier == "standard" and inner.sandbox is False:
        yield "the sandbox is off"
    for name in Sandbox.__struct_fields__ if inner.tier == "standard" else ("read",):
        more = (it for it in getattr(inner.grants, name) if it not in getattr(outer.grants, name))
        yield from (f"sandbox.{name} has gained {each}" for each in more)


def conversation_to_join(state: State, flow: FlowState) -> str | None:
    """The live tmux step that made this job, if a prompt gains no rights by landing there."""
    if not flow.job or not flow.spec or not flow.job.by.agent:
        return None
    if not (maker := state.live_slot(flow.job.by.run or "")):
        return None
    _, slot, process = maker
    is_open = slot.in_tmux and not process.stopping
    # The run needed these tools to make the job, and they make nothing stronger than the job.
    held = slot.plan.spec.safety
    others = tuple(tool for tool in held.allowed_tools if not f"{tool}__".startswith(OWN_TOOLS))
    is_safe = is_within(structs.replace(held, allowed_tools=others), flow.spec.safety)
    return process.id if is_open and is_safe else None
