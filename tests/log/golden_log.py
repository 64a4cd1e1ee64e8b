"""Write the golden log of the current rules: `python -m tests.log.golden_log`.

A folder in golden/ is never edited once its rules are released. Until then, delete it and run this.
"""

import shutil
import tempfile
from pathlib import Path

import msgspec

from fsmcron.core import inputs as i
from fsmcron.core.values import Origin, Payload, Progress
from fsmcron.flow.spec import Flow
from fsmcron.log.record import RULES
from fsmcron.testing import YOU, Simulation
from tests.core import test_items
from tests.core.busy_stories import play
from tests.core.test_delivery import BEYOND, MERGE, PENDING, RED, SEND
from tests.core.test_rounds import ASK, FAIL, add
from tests.support.jobs import create, inside, soon

GOLDEN = Path(__file__).parent / "golden"
CURRENT = GOLDEN / f"rules-{RULES}"


def tell(sim):
    """A story with every kind of input and event, short of damage."""
    play(sim, seed=3, actions=90)
    sim.configure({"health_check": "ping", "notify": {"on": ["broken"]}})
    sim.script_health({"exit": 1}, {})
    sim.add_flow({"id": "c", "command": "go", "schedule": {"cron": "*/20 * * * *"}})
    for id in "ab":
        sim.remove_flow(id)
    sim.script_runs("c", {"seconds": 60}, {})
    sim.run("c")
    sim.advance(40)
    sim.extend("c", 60)
    [(_, slot, process)] = [each for each in sim.state.live_slots() if each[0].id == "c"]
    sim.submit(i.Observe("c", process.id, Progress("working")))
    sim.submit(i.Note("c", YOU, "steered", slot.id))
    sim.submit(i.SetWakeup(inside(sim, "c"), 90))
    sim.submit(i.SetCursor("c", YOU, "7"))
    sim.submit(i.Complain("c", "its stream keeps failing"))
    for _ in range(3):
        sim.submit(i.ChangeFiles("c", Payload("files", "a.py"), sim.now))
    sim.script_runs("c", {"exit": 1})
    sim.advance("10m")
    sim.submit(i.RetryItem("c", YOU, key := sim.state.flows["c"].set_aside[0].id))
    sim.advance("10m")
    sim.submit(i.DropItem("c", YOU, key))
    sim.resume("c")
    sim.script_runs("c", {})
    sim.break_flow("c")
    sim.advance("20m")
    sim.add_flow({"id": "c", "command": "go", "schedule": {"cron": "*/20 * * * *"}})
    sim.submit(i.SeeFolder("it is gone"))
    sim.submit(i.SeeFolder())
    sim.sleep("2h")
    sim.submit(i.Doze())
    sim.set_clock(sim.now - 5000)
    sim.set_timezone("Asia/Kolkata")
    sim.submit(i.DeleteJob(create(sim), YOU))
    create(sim, soon(sim, 60))
    sim.advance("5m")
    sim.submit(i.ReadInbox((sim.state.inbox[0].run,)))
    sim.submit(i.CreateJob(YOU, Flow(prompt="hi"), "talk", reopens=Origin("c", slot.id, "c")))
    sim.advance("5m")
    deliver(sim)
    list_items(sim)
    fall_back(sim)
    sim.submit(i.Stop(YOU))


def deliver(sim):
    checks = [{"command": "test"}, {"prompt": "review"}]
    add(sim, setup="install", verify=checks, deliver=MERGE | SEND, notify={"on": []})
    sim.resume("a")
    sim.script_runs("a", {"never_started": True}, ASK, {}, BEYOND, {})
    sim.script_verify("a", FAIL, {})
    sim.script_deliver("a", {"exit": 1}, {"exit": 75}, {"exit": 1})
    sim.script_pr_checks("a", PENDING, RED, {})
    sim.run("a", force=True)
    for answer in ("reply", "approve", "approve", "reject"):
        sim.advance("5m")
        sim.answer(answer, "a")
    add(sim, deliver={"pull_request": True})
    sim.run("a", force=True)
    sim.advance("1m")
    sim.close_pull_request("a")


def list_items(sim):
    test_items.add(sim, "d", {"max_attempts": 2}, notify={"on": []})
    listed = test_items.listed
    sim.script_listings("d", listed(1), listed(1, 2, 3, 4, 5), listed(2, v=2) + listed(3))
    sim.script_runs("d", {"seconds": 30})
    sim.script_runs("d/3", {"exit": 1})
    sim.skip_backlog("d")
    sim.run("d", force=True)
    sim.drop_item("d", "4")
    sim.run("d", force=True)
    sim.advance("5m")
    for key in "13":
        sim.retry_item("d", key)
    sim.script_listings("d", listed(6))
    sim.run("d", trial=True)
    sim.advance(5)
    sim.submit(i.LeaveItems("d", YOU))


def fall_back(sim):
    safety = {"quota_percent": 50}
    sim.add_flow({"id": "e", "prompt": "go", "safety": safety, "fallback": {"agent": "codex"}})
    sim.script_runs("e", {"quota": {"percent": 60, "until": "2040-01-01"}}, {})
    for _ in range(2):
        sim.run("e")
        sim.advance("5m")


if __name__ == "__main__":
    CURRENT.mkdir()
    with tempfile.TemporaryDirectory() as folder, Simulation(keep=folder) as sim:
        tell(sim)
        shutil.copytree(sim.home.events, CURRENT / "events")
        rows = [row.to_json(sim.state.zone) for row in sim.rows()]
        (CURRENT / "history.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(rows))
