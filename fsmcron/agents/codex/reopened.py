"""Codex's interactive program, with the settings of a headless run.

It has no --ignore-rules. Codex lets no rule lift a sandbox that hides a path, as ours all do.
"""

from itertools import pairwise

from fsmcron.agents.codex.headless import prepare
from fsmcron.agents.reopened import until_exit
from fsmcron.agents.run import Run
from fsmcron.core.values import Report


def reopen(run: Run) -> tuple[int, Report]:
    argv, env, *_ = prepare(run, "")
    options = [
        word
        for option, value in pairwise(argv)
        # Those instructions say that nobody is there.
        if option in ("-c", "--sandbox") and not value.startswith("developer_instructions=")
        for word in (option, value)
    ]
    options += [f"--model={model}"] if (model := run.task.flow.context.model) else []
    # A shared server has neither this environment nor this lifetime. With no directory named,
    # Codex would offer the conversation's own, which the policy may not be for.
    options += ["--no-daemon", "--cd", "."]
    return until_exit(run, ["codex", "resume", *options, run.task.resume or ""], env)
