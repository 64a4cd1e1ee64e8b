"""Which settings each agent can honour. A flow that asks for any other is refused on load."""

from collections.abc import Iterator

from fsmcron.flow.spec import Flow


def unsupported_settings(flow: Flow) -> Iterator[str]:
    """Each setting that the flow's agent would ignore, as `field: cause`."""
    if flow.agent == "claude":
        return
    if flow.interactive:
        yield f"interactive: {flow.agent} runs headless only"
    for name in ("max_cost_usd", "daily_budget_usd"):
        if getattr(flow.safety, name):
            yield f"safety.{name}: {flow.agent} reports tokens and no cost"
