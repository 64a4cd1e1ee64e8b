"""A run's limits, wherever Claude Code ignores them: in tmux, and in subagents."""

from fsmcron.agents.run import Run
from fsmcron.core.budgets import HALTED

CAUSES = ("budget", "max_turns", HALTED)


def reached(run: Run, spent_usd: float, turns: int, *, wants_more: bool) -> tuple[str, str] | None:
    """The cause and the detail. Only `max_cost_usd` can fail a run that has finished."""
    safety = run.task.flow.safety
    if safety.max_cost_usd and spent_usd >= safety.max_cost_usd:
        return "budget", f"it spent ${spent_usd:.2f}, and max_cost_usd is {safety.max_cost_usd:g}"
    if wants_more and safety.max_turns and turns >= safety.max_turns:
        return "max_turns", f"it used all of its {safety.max_turns} turns"
    if wants_more and (why := run.budgets.why_halt(spent_usd)):
        return HALTED, why
    return None
