"""Which settings each agent can honour. A flow that asks for any other is refused on load."""

import re
from collections.abc import Iterator

from fsmcron.flow.spec import Flow

CLAUDE_RULE = re.compile(r"[A-Z]\w*(\(.+\))?|mcp__[\w-]+(__[\w*-]+)?", re.DOTALL)
# They would fire only while the session stayed open, and would keep it open to do so.
CLAUDE_SCHEDULING_TOOLS = ("CronCreate", "CronDelete", "CronList", "ScheduleWakeup")


def reports_dollars(agent: str) -> bool:
    return agent == "claude"


def unsupported_settings(flow: Flow) -> Iterator[str]:
    """Each setting that the flow's agent would ignore, as `field: cause`."""
    if flow.agent == "claude":
        yield from (f"safety.allowed_tools: {cause}" for cause in _bad_rules(flow))
        return
    if flow.interactive:
        yield f"interactive: {flow.agent} runs headless only"
    if flow.safety.allowed_tools:
        yield f"safety.allowed_tools: {flow.agent} cannot add single tools to a tier"
    for name in ("max_cost_usd", "daily_budget_usd"):
        if getattr(flow.safety, name):
            yield f"safety.{name}: {flow.agent} reports tokens and no cost"


def _bad_rules(flow: Flow) -> Iterator[str]:
    for rule in flow.safety.allowed_tools:
        if rule in CLAUDE_SCHEDULING_TOOLS:
            yield f"{rule} is off in scheduled runs; did you mean mcp__fsmcron__{rule}?"
        elif not CLAUDE_RULE.fullmatch(rule):
            yield f"{rule!r} is not one rule, such as WebSearch, Bash(gh run *) or mcp__slack__*"
