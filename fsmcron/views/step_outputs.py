"""Where to find what the steps around a run's own work printed."""

import os
from collections.abc import Iterator

from fsmcron.agents.run_files import (
    ANSWER_FILE,
    DELIVERY_OUTPUT,
    SETUP_OUTPUT,
    output_file,
    review_folder,
)
from fsmcron.base.home import Home
from fsmcron.flow.plan import Step
from fsmcron.views.history import Row

STEPS = ("setup", "checks", "delivery")


def step_outputs(home: Home, row: Row, step: str) -> list[tuple[str, str]]:
    """A title and a name for each file in the run's folder that has something of that step's."""
    folder = home.run_folder(row.slot or "")
    return [
        (title, name)
        for title, name in _candidates(step, row.rounds)
        if os.path.isfile(path := f"{folder}/{name}") and os.path.getsize(path)
    ]


def _candidates(step: str, rounds: int) -> Iterator[tuple[str, str]]:
    if step != "checks":
        yield step, SETUP_OUTPUT if step == "setup" else DELIVERY_OUTPUT
        return
    for round in range(1, rounds + 1):
        yield f"round {round}, verify", output_file(Step("verify", None, None), round)
        yield f"round {round}, the reviewer", f"{review_folder(round)}/{ANSWER_FILE}"
        yield f"round {round}, CI", output_file(Step("follow", None, None), round)
