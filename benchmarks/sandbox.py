"""What the sandbox costs: `python -m benchmarks.sandbox`, with the real CLIs and the mock API."""

import statistics
import tempfile
import time
from pathlib import Path

from tests.sandbox.scene import AGENTS, shell
from tests.support.agents import Agents
from tests.support.mock_api import script
from tests.support.world import World

REPEATS, COMMANDS = 5, 10
CASES = [("elevated", 0), ("standard", 0), ("standard", 1000)]


def seconds(agent, tier, other_flows):
    """Of a whole `run --wait`, in which the agent runs ten commands and a check passes."""
    with tempfile.TemporaryDirectory(prefix="fsm-", dir="/tmp") as root:
        agents = Agents(world := World(Path(root)))
        agents.call("git", "init")
        for number in range(other_flows):
            world.flow(f"f{number}", command=f"sh /srv/jobs/{number}.sh")
        prompt = script(*(shell(agent, f"echo {number}") for number in range(COMMANDS)), "Done.")
        agents.flow("job", agent=agent, prompt=prompt, verify="true", safety={"tier": tier})
        times = []
        for _ in range(REPEATS):
            began = time.perf_counter()
            assert world.run("job")["outcome"] == "succeeded"
            times.append(time.perf_counter() - began)
        agents.api.close()
        world.close()
    return statistics.median(times)


if __name__ == "__main__":
    print("| Agent | `elevated` | `standard` | Beside 1,000 other flows |\n|---|---|---|---|")
    for agent in AGENTS:
        cells = (f"{seconds(agent, *case):.2f} s" for case in CASES)
        print(f"| {agent} | {' | '.join(cells)} |", flush=True)
