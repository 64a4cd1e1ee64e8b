"""Draw docs/top.svg: the real view, on a simulated day."""

import asyncio
import json
import re
import tempfile
from pathlib import Path
from unittest.mock import patch

import msgspec

from fsmcron.agents.task import TASK_FILE, AgentTask
from fsmcron.base.home import Home
from fsmcron.flow.spec import Flow
from fsmcron.testing import Simulation
from fsmcron.top.app import Top

GATED = {"preflight": {"command": "gate"}}
FLOWS = {
    "backup": {"schedule": {"every": "2h"}, "command": "restic backup"},
    "build-fixer": {"schedule": {"cron": "*/10 * * * *"}, "prompt": "/fix-build", **GATED},
    "digest": {"schedule": {"cron": "0 9 * * *"}, "prompt": "Sum up the commits"},
    "link-check": {"schedule": {"cron": "@hourly"}, "command": "lychee docs"},
    "on-call": {"schedule": {"every": "5m"}, "prompt": "Triage the alert", **GATED},
}
CONVERSATION = [
    ("gh run view --log-failed", "FAILED tests/test_dates.py::test_leap_day - ValueError"),
    "The parser assumes 28 days in February. I'll fix that and run the tests.",
    ("pytest -q", "214 passed in 6.1s"),
    "They pass. Opening a pull request.",
]


def simulate(home):
    with Simulation("2027-01-01T08:00:00Z", keep=home) as sim:
        for id, fields in FLOWS.items():
            sim.add_flow({"id": id, **fields})
        sim.script_runs("digest", {"cost_usd": 0.31})
        sim.script_runs("on-call", {"cost_usd": 0.004})
        sim.script_runs("build-fixer", {"cost_usd": 1.42}, {"seconds": 900})
        sim.script_gates("build-fixer", {"exit": 1})
        sim.script_gates("on-call", *[{"exit": 1}, {"exit": 1}, {}, {"exit": 1}, {"exit": 1}] * 300)
        sim.advance("3d")
        sim.script_runs("link-check", {"exit": 2})
        sim.advance("260m")
        sim.script_gates("build-fixer", {}, *[{"exit": 1}] * 4, {})
        sim.advance("63m")
        return sim.now, sim.state.flows["build-fixer"].last_run_id


def records():
    def record(role, **block):
        return json.dumps({"type": role, "message": {"content": [block]}}) + "\n"

    for turn in CONVERSATION:
        if isinstance(turn, str):
            yield record("assistant", type="text", text=turn)
        else:
            yield record("assistant", type="tool_use", name="Bash", input={"command": turn[0]})
            yield record("user", type="tool_result", content=turn[1])


async def photograph(home, size):
    app = Top(Home(home))
    async with app.run_test(size=size) as pilot:
        await pilot.pause(0.5)
        await pilot.press("slash", *"build-fixer", "enter")
        await pilot.press("escape")
        await pilot.pause(1.5)
        return app.export_screenshot(title="fsmcron top")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "home")
        now, run = simulate(home)
        (folder := home / "runs" / run).mkdir(parents=True, exist_ok=True)
        (folder / "output").write_text("".join(records()))
        task = AgentTask(Flow(prompt="/fix-build"), str(folder), "", "")
        (folder / TASK_FILE).write_bytes(msgspec.json.encode(task))
        well = patch("fsmcron.top.app.daemon_status", return_value={"problems": []})
        with patch("time.time", return_value=now), well:
            picture = asyncio.run(photograph(home, (100, 16)))
    without_web_fonts = re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL)
    spaced = without_web_fonts.replace("<svg ", '<svg xml:space="preserve" ', 1)
    Path(__file__).with_name("top.svg").write_text(spaced)


if __name__ == "__main__":
    main()
