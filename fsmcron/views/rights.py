"""What a flow may do and spend, as data."""

import shlex
from collections.abc import Iterator

from msgspec import Struct, structs

from fsmcron.agents.vendor import vendor
from fsmcron.base.fields import Command
from fsmcron.core import quota
from fsmcron.flow.config import Config
from fsmcron.flow.spec import Flow, Tier
from fsmcron.runner.agent_task import TURNS_WITH_NO_COST
from fsmcron.sandbox.policy import Policy

EVERY_PATH, EVERY_HOST = ("/",), ("*",)


class CheckRights(Struct, frozen=True):
    command: str
    confined: bool
    network: bool


class FlowRights(Struct, frozen=True):
    """With no `tier`, it is a command. The last three lists are known only from a run's policy."""

    tier: Tier | None
    sandbox: bool
    write: tuple[str, ...]
    read: tuple[str, ...]
    network: tuple[str, ...]
    outside: tuple[str, ...]
    allowed_tools: tuple[str, ...]
    denied_tools: tuple[str, ...]
    checks: tuple[CheckRights, ...]
    protected: tuple[str, ...] | None = None
    hidden: tuple[str, ...] | None = None
    withheld_from_shell: tuple[str, ...] | None = None


class Limits(Struct, frozen=True):
    """None is no limit. `overall_daily_budget_usd` is shared with all other flows."""

    max_turns: int | None = None
    max_cost_usd: float | None = None
    daily_budget_usd: float | None = None
    overall_daily_budget_usd: float | None = None
    quota_percent: float | None = None


def flow_rights(flow: Flow, policy: Policy | None = None) -> FlowRights:
    safety, grants = flow.safety, flow.safety.grants
    tier = safety.tier if flow.is_agent else None
    write, network, outside = _writable(flow), EVERY_HOST if tier != "readonly" else (), ()
    rights = FlowRights(
        tier,
        flow.is_sandboxed,
        write,
        grants.read,
        network,
        outside,
        safety.allowed_tools,
        safety.denied_tools,
        tuple(check_rights(flow)),
    )
    if flow.is_sandboxed:
        rights = structs.replace(
            rights,
            network=EVERY_HOST
            if grants.network and not vendor(flow.agent).filters_hosts
            else grants.network,
            outside=vendor(flow.agent).outside_commands(flow),
        )
    if not policy:
        return rights
    return structs.replace(
        rights,
        write=write if write == EVERY_PATH else tuple(policy.having("write")),
        protected=tuple(policy.protected),
        hidden=tuple(policy.having("none")),
        withheld_from_shell=policy.withheld if flow.is_sandboxed else (),
    )


def flow_limits(flow: Flow, config: Config) -> Limits:
    safety = flow.safety
    if not flow.is_agent:
        return Limits()
    agent = vendor(flow.agent)
    percent = quota.limit_of(flow, config) if agent.reports_quota else None
    if not agent.reports_dollars:
        turns = TURNS_WITH_NO_COST if safety.max_turns is None else safety.max_turns or None
        return Limits(turns, quota_percent=percent)
    return Limits(
        safety.max_turns or None,
        safety.max_cost_usd or None,
        safety.daily_budget_usd or None,
        config.daily_budget_usd or None,
        percent,
    )


def _writable(flow: Flow) -> tuple[str, ...]:
    """Beside the run's own folders and its worktree, which only a policy can name."""
    if flow.is_sandboxed:
        directories = () if flow.context.worktree else flow.context.directories
        return (*directories, *flow.safety.grants.write)
    return () if flow.is_agent and flow.safety.tier == "readonly" else EVERY_PATH


def check_rights(flow: Flow) -> Iterator[CheckRights]:
    for check in flow.checks:
        if check.command is None:
            yield CheckRights(f"a readonly {check.agent or flow.agent} reviews it", True, False)
            continue
        command, is_confined = command_line(check.command), flow.confines(check)
        yield CheckRights(command, is_confined, check.network or not is_confined)


def command_line(command: Command) -> str:
    return command if isinstance(command, str) else shlex.join(command)
