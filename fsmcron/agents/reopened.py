"""A conversation that a person has reopened. It has no prompt, and lasts until they exit."""

from collections.abc import Mapping

from msgspec.structs import replace

from fsmcron.agents.channel import Channel
from fsmcron.agents.process import Process
from fsmcron.agents.records import one_line
from fsmcron.agents.refusal import CannotResume, Refusal
from fsmcron.agents.run import Run
from fsmcron.agents.vendor import vendor
from fsmcron.core.values import Report

# It is shown as waiting, since one that seemed at work would keep the machine awake for days.
OPEN = "it is open for a person"


def reopen(run: Run) -> tuple[int, Report]:
    """What was said and refused in it is the person's to judge, so none of that fails it."""
    try:
        with run.confined():
            status, report = vendor(run.task.flow.agent).reopen(run)
    except CannotResume as why:
        detail = f"the conversation {run.task.resume} could not be resumed: {one_line(str(why))}"
        raise Refusal("spawn", detail) from None
    report = replace(report, finished=True, cause=None, detail="", denied=None, gave_up=None)
    return status, replace(report, marker=None, conversation=report.conversation or run.task.resume)


def until_exit(run: Run, argv: list[str], env: Mapping[str, str]) -> tuple[int, Report]:
    """Give the terminal to an agent that tells nothing of what it does there."""
    refusal = {"error": f"{run.task.flow.agent} takes messages only from its keyboard"}
    with Channel(run.loop, run.task.folder, lambda _, peer: peer.close(refusal)):
        agent = Process(run, argv, env)
        run.show("waiting", OPEN)
        run.loop.wait_until(lambda: not agent.is_live)
    return agent.stop(), Report()
