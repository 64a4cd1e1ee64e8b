"""The keeper's child for an agent's run: `python -m fsmcron.agents.adapter RUN_FOLDER/agent.json`.

It needs no daemon, so every limit and verdict holds while that is down. With `--handshake` it
goes only as far as a run does before it calls a model, which is how `doctor` checks a flow.
"""

import os
import signal
import sys

import msgspec

from fsmcron.agents.answer import require_work
from fsmcron.agents.host_run import deliver_to_host
from fsmcron.agents.prompt import opening_message, prompt_of
from fsmcron.agents.refusal import CannotResume, Refusal
from fsmcron.agents.reopened import reopen
from fsmcron.agents.run import Run
from fsmcron.agents.task import AgentTask
from fsmcron.agents.transcript import AGENT_LINE
from fsmcron.agents.vendor import vendor
from fsmcron.core.budgets import HALTED
from fsmcron.core.values import Report


def main(task_file: str, *, only_handshake: bool) -> int:
    """Returns the agent's exit status, which is negative if a signal ended it."""
    with open(task_file, "rb") as file:
        run = Run(msgspec.json.decode(file.read(), type=AgentTask))
    try:
        if run.task.is_reopened:
            status, report = reopen(run)
        elif only_handshake:
            prompt = prompt_of(run.task)
            with run.confined():
                vendor(run.task.flow.agent).handshake(run, prompt)
            status, report = 0, Report()
        else:
            prompt = prompt_of(run.task)
            delivered = deliver_to_host(run, prompt) if run.task.into else None
            status, report = delivered or _perform(run, prompt)
    except Refusal as refusal:
        run.echo(f"fsmcron: {refusal.detail}".encode(errors="replace"))
        status, report = 1, Report(cause=refusal.cause, detail=refusal.detail)
    run.finish(report if status or run.task.is_reopened else require_work(report))
    return -run.loop.stop_signal if run.loop.stop_signal else status


def _perform(run: Run, prompt: str) -> tuple[int, Report]:
    task, agent = run.task, vendor(run.task.flow.agent)
    if why := run.budgets.why_halt(0.0):
        raise Refusal(HALTED, why)
    if task.flow.fallback and not task.terminal:
        run.echo(AGENT_LINE + task.flow.agent.encode())
    if task.round and not task.terminal:
        run.echo(f"fsmcron: round {task.round.number}: {task.round.feedback.detail}".encode())
    with run.confined():
        try:
            return agent.perform(run, opening_message(task, prompt))
        except CannotResume as why_not:
            run.start_afresh(str(why_not))
        status, report = agent.perform(run, opening_message(run.task, prompt))
    if task.resume and not report.turns:  # so the fault may not have been the conversation's
        report = msgspec.structs.replace(report, conversation=task.resume)
    return status, report


if __name__ == "__main__":
    status = main(sys.argv[1], only_handshake="--handshake" in sys.argv[2:])
    if status < 0:
        if status != -signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)  # all is written, and the run's row need not wait for Python to tidy up
