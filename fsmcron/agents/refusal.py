"""Why an adapter does not give its agent the prompt."""


class Refusal(Exception):
    """The run must not go ahead. `cause` becomes its reason."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(detail)
        self.cause, self.detail = cause, detail


class CannotResume(Exception):
    """The run's conversation is gone, or the API will not take it. No model has been called."""


def not_in_force(tier: str, why: str) -> Refusal:
    return Refusal("incompatible", f"the tier {tier} is not in force: {why}")
