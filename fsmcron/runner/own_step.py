"""The keeper's child for one of fsmcron's own steps: `python -m fsmcron.runner.own_step TASK`.

What it finds goes in the step's journal. Why it failed is its last line of output.
"""

import sys

import msgspec

from fsmcron.base.errors import UserError
from fsmcron.base.text import plain
from fsmcron.core.verdicts import NOT_YET
from fsmcron.keeper import journal
from fsmcron.runner.delivery.remote import TryLater
from fsmcron.runner.own_task import OwnTask

# From a gate, 1 would mean that there is nothing to do.
FAILED = 2


def main(task_file: str) -> int:
    with open(task_file, "rb") as file:
        task = msgspec.json.decode(file.read(), type=OwnTask)
    try:
        findings, status = _findings_of(task), 0
    except (UserError, OSError) as error:
        print(plain(" ".join(str(error).split())))
        findings, status = {}, FAILED
        if isinstance(error, TryLater):
            findings, status = {"retry_at": error.retry_at}, NOT_YET
    journal.append_to(task.journal, findings=msgspec.to_builtins(findings))
    return status


def _findings_of(task: OwnTask) -> dict[str, object]:
    """Each step is a new process, and loads only its own code."""
    if task.kind == "list":
        from fsmcron.runner.listing import list_items

        return {"listing": list_items(task)}
    if task.kind == "snapshot":
        from fsmcron.runner.snapshot import snapshot

        return {"change": snapshot(task)}
    from fsmcron.runner.delivery import access, ci, pull_request

    if task.kind == "access":
        return {"pull_requests": access.look(task)}
    steps = {"push": pull_request.push, "follow": ci.follow, "merge": pull_request.merge}
    return {"pull_requests": [steps[task.kind](task)]}


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    sys.exit(main(sys.argv[1]))
