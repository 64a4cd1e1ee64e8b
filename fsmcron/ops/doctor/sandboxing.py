"""Whether a sandbox can start here, and which flows cannot run without one."""

import os

from fsmcron.agents.readiness import Finding
from fsmcron.agents.rights import sandbox_obstacle
from fsmcron.agents.task import AgentTask
from fsmcron.agents.vendor import vendor
from fsmcron.flow.spec import DEFAULT_AGENT, Flow
from fsmcron.sandbox.wrapper import obstacle

MOST_NAMED = 3

# Flows that are alike, with what their agent's checkup found.
Checkups = list[tuple[list[Flow], list[Finding]]]


def obstacle_for(flows: list[Flow]) -> str | None:
    """With no flow that has a sandbox, it is what the first one would most likely meet."""
    agents = {it.agent for flow in flows for it in flow.agent_flows if _task(it).has_sandbox}
    needed = (vendor(agent).sandbox_programs or () for agent in agents or [DEFAULT_AGENT])
    return obstacle(os.environ, sorted({program for each in needed for program in each}))


def flows_stopped(checkups: Checkups) -> list[Flow]:
    """Only its handshake tells of an agent that brings a sandbox of its own."""
    return [
        flow
        for flows, findings in checkups
        if any(map(is_refusal, findings)) or sandbox_obstacle(_task(flows[0]), os.environ)
        for flow in flows
    ]


def is_refusal(finding: Finding) -> bool:
    return " would fail as sandbox: " in finding.what


def named(flows: list[Flow]) -> str:
    rest = len(flows) - MOST_NAMED
    ids = ", ".join(str(flow.id) for flow in flows[:MOST_NAMED])
    return f"{ids} and {rest} more" if rest > 0 else ids


def _task(flow: Flow) -> AgentTask:
    return AgentTask(flow, "", "", "")
