import pytest

from fsmcron.core.state import FlowState
from fsmcron.views.advice import advice
from fsmcron.views.history import Row


@pytest.mark.parametrize(
    ("outcome", "reason", "said", "unsaid"),
    [
        ("failed", "budget", "max_cost_usd", "daily_budget_usd"),
        ("held", "budget", "goes on by itself", "max_cost_usd"),
        ("skipped", "budget", "daily_budget_usd", "goes on by itself"),
        ("failed", "daily_budget", "daily_budget_usd", "goes on by itself"),
        ("held", "sandbox", "tried again", "Read its output"),
        ("failed", "sandbox", "fsmcron doctor", "tried"),
    ],
)
def test_advice_names_the_limit_and_promises_only_what_will_happen(outcome, reason, said, unsaid):
    row = Row("a", "manual", 0, outcome, 1, 0, "r1", reason=reason, attempts=1)
    [step] = advice(row, FlowState("a"))
    assert said in step and unsaid not in step
