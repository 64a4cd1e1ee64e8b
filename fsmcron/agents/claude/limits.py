"""A run's limits, wherever Claude Code ignores them: in tmux, and in subagents."""

from fsmcron.agents.run import Run
from fsmcron.agents.stream import Stream
from fsmcron.core.budgets import HALTED
from fsmcron.core.quota import QUOTA

CAUSES = ("budget", "max_turns", HALTED, QUOTA)


def reached(run: Run, stream: Stream, turns: int, *, wants_more: bool) -> tuple[str, str] | None:
    """The cause and the detail. Only `max_cost_usd` can fail a run that has finished."""
    safety, spent_usd = run.task.flow.safety, stream.report.cost_usd or 0.0
    if safety.max_cost_usd and spent_usd >= safety.max_cost_usd:
        return "budget", f"it spent ${spent_usd:.2f}, and max_cost_usd is {safety.max_cost_usd:g}"
    if wants_more and safety.max_turns and turns >= safety.max_turns:
        return "max_turns", f"it used all of its {safety.max_turns} turns"
    if wants_more and (why := run.budgets.why_halt(spent_usd)):
        return HALTED, why
    return stream.reserve_reached() if wants_more else None
