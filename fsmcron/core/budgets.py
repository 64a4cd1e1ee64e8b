"""Daily budgets: what each has left. The core asks before a run, and its adapter during one."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from fsmcron.core.state import FlowState, Spend, State, spent_today
from fsmcron.schedule.zone import DAY

# The cause of an attempt that a daily budget has cut short.
HALTED = "daily_budget"
# What halted it may be another live run's spending, which the log does not have yet.
HALT_SECONDS = 60.0


class Budget(NamedTuple):
    who: str
    limit: float
    spent: float
    charges: Spend

    @property
    def left(self) -> float:
        return round(self.limit - self.spent, 6)

    @property
    def detail(self) -> str:
        spent = f"{self.who} spent ${self.spent:.2f} in 24 hours"
        return f"{spent}, against a budget of ${self.limit:.2f}"

    def next_refund(self, now: float) -> float:
        return min(at + DAY for at, _ in self.charges if at + DAY > now)


def budgets_of(
    state: State, flow: FlowState, now: float, live: Mapping[str, float] | None = None
) -> Iterator[Budget]:
    """Each that covers the flow. `live` has what flows' live runs have spent, not yet charged."""
    live = live or {}
    for each in filter(None, (flow, state.flows.get(payer_of(flow) or ""))):
        if limit := each.spec and each.spec.safety.daily_budget_usd:
            own = (usd for id, usd in live.items() if each.id in (id, payer_of(state.flows[id])))
            spent = spent_today(each.spend, now) + sum(own)
            yield Budget(f"the flow {each.id}", limit, spent, each.spend)
    if limit := state.config.daily_budget_usd:
        spent = spent_today(state.spend, now) + sum(live.values())
        yield Budget("all flows together", limit, spent, state.spend)


def payer_of(flow: FlowState) -> str | None:
    return flow.job.payer if flow.job else None
