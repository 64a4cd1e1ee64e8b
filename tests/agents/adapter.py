"""Start the adapter from a test, with the task that a keeper would hand it."""

import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec

from fsmcron.agents.task import AgentTask, Terminal
from fsmcron.flow.spec import Context, Flow
from fsmcron.keeper import journal
from tests.support.agents import KEYS, MODELS


class Adapter:
    def __init__(self, agents, prompt, agent="claude", in_tmux=False, **fields):
        world = agents.world
        folder = Path(tempfile.mkdtemp(dir=world.root))
        self._journal = folder / "journal"
        self._journal.touch()
        if in_tmux:
            fields["terminal"] = Terminal(str(folder / "tmux"), "run")
        task = AgentTask(
            Flow(prompt=prompt, agent=agent, context=Context(model=MODELS.get(agent))),
            str(folder),
            str(self._journal),
            str(folder),
            **fields,
        )
        task = msgspec.structs.replace(task, pass_env=tuple(KEYS))
        (folder / "agent.json").write_bytes(msgspec.json.encode(task))
        command = [sys.executable, "-m", "fsmcron.agents.adapter", folder / "agent.json"]
        if in_tmux:
            tmux = ["tmux", "-f", "/dev/null", "-S", folder / "tmux"]
            pane = ["sh", "-c", '"$@"; tmux wait-for -S done', "-", *command]
            command = [*tmux, "new-session", "-d", "-s", "run", *pane, ";", "wait-for", "done"]
        self._process = subprocess.Popen(
            [*world.prefix, *command], env=world.env, cwd=agents.project, stdout=subprocess.DEVNULL
        )

    def facts(self):
        return journal.read_at(str(self._journal))

    def report(self):
        self._process.wait(90)
        return self.facts()["report"]
