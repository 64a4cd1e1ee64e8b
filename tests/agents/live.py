"""Watch an agent's run in tmux from a test."""

import json
import subprocess

from fsmcron.keeper import journal
from tests.support.terminal import Terminal
from tests.support.world import wait_for


class Live:
    """A run of the flow `job`, started with `run --wait`."""

    def __init__(self, agents, prompt, **safety):
        self.world = agents.world
        agents.flow("job", prompt=prompt, interactive=True, safety=safety)
        self._waiter = self.world.spawn("run", "job", "--wait", "--json", stdout=subprocess.PIPE)

    def facts(self):
        paths = (self.world.home / "live").glob("r*")
        return next((journal.read_at(str(path)) for path in paths), {})

    def wait_until(self, **wanted):
        wait_for(lambda: wanted.items() <= self.facts().items(), f"the run to have {wanted}")
        return self.facts()

    def attach(self):
        person = Terminal(self.world, *self.world.command("attach", "job"))
        self.wait_until(attached=True)
        return person

    def row(self):
        """Its row, once it has ended and left nothing behind."""
        row = json.load(self._waiter.stdout)
        wait_for(lambda: not leftovers(self.world), "the run's processes to end")
        return row


def leftovers(world):
    def is_the_persons(process):
        return "person-" in " ".join(process.info["cmdline"])

    return [process for process in world.processes() if not is_the_persons(process)]
