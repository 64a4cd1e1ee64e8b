"""The keeper's child for an agent's run: `python -m fsmcron.agents.adapter RUN_FOLDER/agent.json`.

It needs no daemon, so every limit and verdict holds while that is down.
"""

import os
import signal
import sys

import msgspec

from fsmcron.agents.host_run import deliver_to_host
from fsmcron.agents.prompt import prompt_of
from fsmcron.agents.run import Run
from fsmcron.agents.stream import Refusal
from fsmcron.agents.task import AgentTask
from fsmcron.agents.vendor import vendor
from fsmcron.core.values import Report


def main(task_file: str) -> int:
    """Returns the agent's exit status, which is negative if a signal ended it."""
    with open(task_file, "rb") as file:
        run = Run(msgspec.json.decode(file.read(), type=AgentTask))
    try:
        prompt = prompt_of(run.task)
        delivered = deliver_to_host(run, prompt) if run.task.into else None
        status, report = delivered or vendor(run.task.flow.agent).perform(run, prompt)
    except Refusal as refusal:
        run.echo(f"fsmcron: {refusal.detail}".encode(errors="replace"))
        status, report = 1, Report(cause=refusal.cause, detail=refusal.detail)
    run.finish(report)
    return -run.loop.stop_signal if run.loop.stop_signal else status


if __name__ == "__main__":
    status = main(sys.argv[1])
    if status < 0:
        if status != -signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status)
