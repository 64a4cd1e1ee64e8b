"""Gemini's interactive program, under the policies and the wrapper of a headless run."""

from fsmcron.agents.gemini.headless import HEADLESS, handshake, prepare
from fsmcron.agents.reopened import until_exit
from fsmcron.agents.run import Run
from fsmcron.core.values import Report


def reopen(run: Run) -> tuple[int, Report]:
    handshake(run, "")  # on a screen, a policy that it rejects would be a mere warning
    argv, env, *_ = prepare(run, "")
    return until_exit(run, [word for word in argv if word not in HEADLESS], env)
