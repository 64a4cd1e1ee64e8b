"""What fsmcron adds to an agent's run, with the real CLIs and the mock API.

Ours and the bare CLI take turns in one git repository, with a daemon up, and each figure is a
median. The first pair is left out, since it fills the caches of both.
"""

import json
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.schedulers import wait_until
from benchmarks.table import note, row
from tests.sandbox.scene import shell
from tests.support.agents import MODELS, Agents
from tests.support.mock_api import script
from tests.support.world import World, wait_for

REPEATS, CALLS = 9, 20
# Most flows have a cron expression, which the adapter must load croniter to read.
YEARLY = {"cron": "0 0 1 1 *"}
CLAUDE_SANDBOX = {"sandbox": {"enabled": True, "failIfUnavailable": True}}
# Each in its own sandbox, but for Gemini, whose own needs a container.
BARE = {
    "claude": ["-p", "--allowedTools", "Bash", "--settings", json.dumps(CLAUDE_SANDBOX), "--"],
    "codex": ["exec", "--sandbox", "workspace-write", f"--model={MODELS['codex']}"],
    "gemini": ["--skip-trust", "--approval-mode", "yolo", f"--model={MODELS['gemini']}", "-p"],
}


def tool_calls(agent, repeats=REPEATS):
    """Seconds for a run of 20 shell commands: ours from its slot to its row, and the bare CLI's."""
    prompt = script(*(shell(agent, f"echo {number} >> calls") for number in range(CALLS)), "Done.")
    with _user() as agents:
        agents.flow("job", agent=agent, prompt=prompt, safety={"tier": "standard"}, schedule=YEARLY)
        agents.world.start()

        def ours():
            began, ended = _run(agents.world)
            return ended - began

        def bare():
            began = time.time()
            done = agents.call(agent, *BARE[agent], prompt)
            assert done.returncode == 0, done.stderr
            return time.time() - began

        figures = _in_turn(ours, bare, repeats=repeats)
        assert len((agents.project / "calls").read_text().split()) == 2 * CALLS * (repeats + 1)
    return figures


def first_request(tier, repeats=REPEATS):
    """Seconds until the model is first asked, in tmux: from our slot, and from `tmux new`."""
    prompt, asked = script("Done."), []
    with _user() as agents:
        world, api, model = agents.world, agents.api, agents.api.model
        agents.flow("job", prompt=prompt, interactive=True, safety={"tier": tier}, schedule=YEARLY)
        tmux = ("tmux", "-f", "/dev/null", "-S", world.root / "bare")
        world.start()

        def timed(messages):
            if len(api.turns) > len(asked):
                asked.append(time.time())
            return model(messages)

        def ours():
            count, (began, _) = len(asked), _run(world)
            return asked[count] - began

        def bare():
            count, began = len(asked), time.time()
            agents.call(*tmux, "new-session", "-d", "-x", "120", "-y", "40", "claude", prompt)
            wait_for(lambda: len(asked) > count, "the first request")
            before = [each for each in world.processes() if "TMUX_PANE" in each.info["environ"]]
            agents.call(*tmux, "kill-server")
            wait_for(lambda: not any(each.is_running() for each in before), "claude to end")
            return asked[count] - began

        api.model = timed
        return _in_turn(ours, bare, repeats=repeats)


def agents():
    for agent, against in (("claude", "`claude -p`"), ("codex", "`codex exec`")):
        ours, bare = tool_calls(agent)
        row(f"20 tool calls at `standard`, {agent}", ours, bare, "s", against, 1.15)
    ours, bare = tool_calls("gemini", 3)
    note(f"20 tool calls, gemini: {ours:.2f} s at standard, {bare:.2f} s bare with no sandbox")
    for tier in ("readonly", "standard"):
        ours, bare = first_request(tier)
        row(f"A slot to the first request in tmux, `{tier}`", ours, bare, "s", "`claude`", 1.3)


@contextmanager
def _user() -> Iterator[Agents]:
    with tempfile.TemporaryDirectory(prefix="fsm-", dir="/tmp") as root:
        agents = Agents(world := World(Path(root)))
        try:
            agents.call("git", "init")
            yield agents
        finally:
            agents.api.close()
            world.close()


def _run(world):
    """When its slot began and when its row was written, going by the log."""
    count = len(_log(world))
    world.cli("run", "job")
    wait_until(lambda: "ended" in _types(_log(world)[count:]), 180, 0.3)
    lines = _log(world)[count:]
    rows = [event for line in lines for event in line["events"] if event["type"] == "ended"]
    assert rows[0]["verdict"]["outcome"] == "succeeded", rows
    return lines[0]["at"], next(line["at"] for line in lines if "ended" in _types([line]))


def _log(world):
    paths = sorted((world.home / "events").glob("*.jsonl"))
    return [json.loads(line) for path in paths for line in path.read_bytes().split(b"\n")[:-1]]


def _types(lines):
    return {event["type"] for line in lines for event in line["events"]}


def _in_turn(*measures, repeats):
    rounds = [[measure() for measure in measures] for _ in range(repeats + 1)][1:]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]
