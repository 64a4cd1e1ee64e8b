"""Hold a live run to the daily budgets. It reads the log itself, so no daemon need be up."""

import time
from contextlib import suppress

from fsmcron.agents.task import AgentTask
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.core.budgets import Budget, budgets_of
from fsmcron.keeper import journal
from fsmcron.log.reader import Log


class DailyBudgets:
    def __init__(self, task: AgentTask) -> None:
        self._task, self.log = task, Log.open(Home()) if task.is_budgeted else None

    def tightest(self, own_usd: float | None) -> Budget | None:
        """Counting what this attempt and all other live ones have spent."""
        if not (log := self.log):
            return None
        with suppress(UserError, OSError):  # a damaged log gives the last that was known
            log.catch_up()
        if not (flow := log.state.flows.get(self._task.flow.id or "")):
            return None
        live = {flow.id: own_usd or 0.0}
        for other, slot, process in log.state.live_slots():
            if slot.step.agent and (path := log.home.journal(process.id)) != self._task.journal:
                spent = journal.read_at(path).get("report", {}).get("cost_usd") or 0.0
                live[other.id] = live.get(other.id, 0.0) + spent
        budgets = budgets_of(log.state, flow, time.time(), live)
        return min(budgets, key=lambda budget: budget.left, default=None)

    def why_halt(self, own_usd: float | None) -> str | None:
        budget = self.tightest(own_usd)
        return budget.detail if budget and budget.left <= 0 else None
