"""The keeper's child for one of fsmcron's own steps: `python -m fsmcron.runner.own_step TASK`.

What it finds goes in the step's journal. Why it failed is its last line of output.
"""

import sys
from collections.abc import Callable

import msgspec

from fsmcron.base.errors import UserError
from fsmcron.base.text import plain
from fsmcron.core.verdicts import NOT_YET
from fsmcron.keeper import journal
from fsmcron.runner.delivery import access, ci, pull_request
from fsmcron.runner.delivery.remote import TryLater
from fsmcron.runner.listing import list_items
from fsmcron.runner.own_task import OwnTask
from fsmcron.runner.snapshot import snapshot

# From a gate, 1 would mean that there is nothing to do.
FAILED = 2
STEPS: dict[str, Callable[[OwnTask], dict[str, object]]] = {
    "list": lambda task: {"listing": list_items(task)},
    "access": lambda task: {"pull_requests": access.look(task)},
    "snapshot": lambda task: {"change": snapshot(task)},
    "push": lambda task: {"pull_requests": [pull_request.push(task)]},
    "follow": lambda task: {"pull_requests": [ci.follow(task)]},
    "merge": lambda task: {"pull_requests": [pull_request.merge(task)]},
}


def main(task_file: str) -> int:
    with open(task_file, "rb") as file:
        task = msgspec.json.decode(file.read(), type=OwnTask)
    try:
        findings, status = STEPS[task.kind](task), 0
    except (UserError, OSError) as error:
        print(plain(" ".join(str(error).split())))
        findings, status = {}, FAILED
        if isinstance(error, TryLater):
            findings, status = {"retry_at": error.retry_at}, NOT_YET
    journal.append_to(task.journal, findings=msgspec.to_builtins(findings))
    return status


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    sys.exit(main(sys.argv[1]))
