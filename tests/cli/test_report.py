"""`report`, and how `status`, `history` and `top` show a night's work."""

import json
import re
import shlex
import time

import pytest

from fsmcron.log import segments
from fsmcron.testing import Simulation
from fsmcron.views.report import summarize
from tests.support.terminal import Terminal
from tests.support.world import wait_for

PULL_REQUEST = {"context": {"worktree": True}, "deliver": {"pull_request": {"until": "green"}}}


@pytest.fixture
def night(world):
    """A home in which six hours have just passed."""
    world.env["FSMCRON_HOME"] = str(world.root / "night")
    start = int(time.time()) - 6 * 3600
    with Simulation(start, keep=world.root / "night") as sim:

        def add(id, *runs, every=None, **fields):
            schedule = {"schedule": {"every": every}} if every else {}
            sim.add_flow({"id": id, "prompt": "go"} | schedule | fields)
            sim.script_runs(id, *runs or [{"cost_usd": 0.25}])

        gate = {"preflight": {"command": "check"}}
        add("alert-poller", every="1m", **gate)
        sim.script_gates("alert-poller", {"exit": 1})
        add("backup", {"exit": 2, "output": "the disk is full"}, every="10m", **gate)
        sim.script_gates("backup", {}, {"exit": 1})
        add("build-fixer", **PULL_REQUEST)
        sim.script_pr_checks("build-fixer", {"checks": "green"})
        add("dependency-update", **PULL_REQUEST)
        sim.script_pr_checks("dependency-update", {"checks": "pending"})
        add("flaky", {"exit": 1}, every="30m")
        add("question", {"output": "FSMCRON-ASK: which \x1b[2J one?"}, deliver={"command": "send"})
        add("release-notes", deliver={"command": "send", "approve": True})
        add("triage", every="1h", items={"command": "list", "key": "n"})
        sim.script_listings("triage", [{"n": "it's 1"}, {"n": 2}])
        sim.script_runs("triage/it's 1", {"exit": 1})
        add("unsent", deliver={"command": "send"})
        sim.script_deliver("unsent", {"exit": 2})
        add("was-edited")
        sim.break_flow("was-edited")
        for id in ("build-fixer", "dependency-update", "question", "release-notes", "unsent"):
            sim.run(id)
        sim.advance("6h")
    return world


def test_the_report_sorts_a_night_and_its_commands_can_be_pasted(night):
    [report] = night.lines("report")
    needs = [(need["flow"], need["kind"]) for need in report["needs_you"]]
    assert needs == [
        (None, "daemon"),
        ("dependency-update", "held"),
        ("flaky", "breaker"),
        ("question", "question"),
        ("release-notes", "approval"),
        ("triage", "set_aside"),
        ("unsent", "undelivered"),
        ("was-edited", "broken"),
    ]
    assert {each["flow"] for each in report["failed"]} == {"backup", "flaky", "triage", "unsent"}
    done = {each["flow"]: each for each in report["done"]}
    assert done["build-fixer"]["cost_usd"] == 0.25
    assert [each["flow"] for each in report["quiet"]] == ["alert-poller"]
    text = night.cli("report").stdout
    assert done["build-fixer"]["pull_requests"][0] in text and "\x1b" not in text
    for command in re.findall(r"See why: fsmcron (.*)", text):
        assert "failed" in night.cli(*shlex.split(command)).stdout

    [later] = night.lines("report", "--since", "now")
    *same, failing = later["needs_you"]
    assert (same, later["failed"], later["done"]) == (report["needs_you"], [], [])
    assert (failing["flow"], failing["kind"]) == ("backup", "failing")
    assert [each["flow"] for each in later["quiet"]] == ["alert-poller", "build-fixer"]
    assert "is not a time" in night.cli("report", "--since", "soon", status=1).stderr
    assert "future" in night.cli("report", "--since", "in 2h", status=1).stderr


def test_history_joins_like_skips_for_people_and_filters(night):
    [line] = night.cli("history", "alert-poller").stdout.splitlines()[1:]
    rows = night.lines("history", "alert-poller", "--all")
    assert f"skipped ×{sum(row['outcome'] == 'skipped' for row in rows)}" in line
    assert {row["count"] for row in rows} == {1} and len(night.lines("history")) == 20
    assert re.search(r"failed .*\n.* skipped ×3\d", night.cli("history", "backup").stdout)
    assert 25 < len(night.lines("history", "alert-poller", "--since", "30m")) <= 31
    assert [row["outcome"] for row in night.lines("history", "backup", "--failed")] == ["failed"]
    assert "No run has failed" in night.cli("history", "backup", "--failed", "--since", "1h").stdout


def test_status_and_top_put_trouble_first_and_fit_a_phone(night):
    table = night.cli("status").stdout.partition("FLOW")[2].splitlines()[1:]
    assert [line.split()[:2] for line in table[:7]] == [
        ["question", "waiting"],
        ["release-notes", "waiting"],
        ["unsent", "failing"],
        ["dependency-update", "CI"],
        ["flaky", "tripped"],
        ["was-edited", "broken"],
        ["backup", "failing"],
    ]
    assert re.search(r"dependency-update +CI wait .* waits for CI on http", table[3])
    assert "history backup --failed" in night.cli("why", "backup").stdout
    flows = night.lines("status")[0]["flows"]
    assert [(flow["id"], flow["state"]) for flow in flows][1] == ("backup", "idle")

    commands = ("report", "status", "history", "why backup", "items triage", "cost")
    script = "".join(f"fsmcron {command}; " for command in commands) + "echo over; read line"
    phone = Terminal(night, "sh", "-c", script, columns=48, rows=400)
    phone.wait_for("\nover")
    lines = phone.tmux("capture-pane", "-p", "-J").splitlines()
    too_long = [line.strip() for line in lines if len(line.rstrip()) > 48]
    assert [line for line in too_long if not line.startswith(("fsmcron ", "http"))] == []
    history = "\n".join(lines).partition("DUE")[2]
    assert re.search(r"triage +failed\n  run \w+, item it's 1; exited with status 1\n", history)
    top = Terminal(night, *night.command("top"), columns=48, rows=30)
    wait_for(lambda: re.search(r"▌question +waiting(?s:.*)dependency-update +CI", top.screen()))
    top.wait_for("q Quit")


def test_a_thousand_items_make_a_short_report(world):
    with Simulation(int(time.time()) - 7200, keep=world.root / "large") as sim:
        items = {"command": "list", "key": "n", "limit": 1000, "parallel": 4}
        safety = {"max_failures": 100}
        sim.add_flow({"id": "a", "command": "x", "items": items, "safety": safety})
        sim.script_listings("a", [{"n": n} for n in range(1000)])
        sim.script_runs("a", {"seconds": 1})
        for n in range(0, 1000, 50):
            sim.script_runs(f"a/{n}", {"exit": 1, "seconds": 1})
        sim.run("a")
        sim.advance("2h")
    text = world.cli("report", "--home", world.root / "large").stdout
    assert "980 runs" in text and "And 17 more: fsmcron items a" in text
    assert len(text.splitlines()) < 35


def test_the_report_opens_only_recent_files(sim, monkeypatch):
    sim.add_flow({"id": "a", "command": "x", "schedule": {"every": "1m"}})
    sim.script_runs("a", {"seconds": 1})
    while len(sim.log.segments) < 3:
        sim.advance("12h")
    opened, read = [], segments.read_from
    monkeypatch.setattr(segments, "read_from", lambda it, *a: opened.append(it) or read(it, *a))
    [done] = summarize(sim.log, [], [], sim.now - 3600, sim.now).done
    assert done.count == 60
    assert opened and not any(sim.log.segments[0].name in path for path in opened)


def test_send_needs_no_daemon_works_from_a_flow_and_tells_of_a_dead_destination(world, receiver):
    sent = world.user / "sent"
    destinations = {"file": {"command": "cat >> sent"}, "web": f"json://{receiver.address}/s3cret"}
    world.config(destinations=destinations, notify={"to": ["file"], "on": []})
    world.flow("backup", command="echo private words; exit 2")
    world.run("backup")
    assert "> private words" in world.cli("report", "--send").stdout
    alert = json.loads(sent.read_text())
    assert (alert["kind"], alert["title"]) == ("report", "fsmcron: 1 needs you, 1 failed")
    assert "fsmcron why r1" in alert["text"] and "private words" not in alert["text"]

    notify = {"to": ["web"], "body": "answer"}
    world.flow("morning", command="fsmcron report --send", schedule={"every": "2s"}, notify=notify)
    world.start()
    world.wait_for_row("morning", outcome="succeeded")
    body = receiver.requests[0][1]
    assert body["title"] == "fsmcron: nothing needs you, 1 failed"
    assert "private words" in body["message"] and sent.read_text().count("\n") == 1
    world.cli("stop")

    receiver.status = 500
    world.config(destinations=destinations, notify={"to": ["web", "file"]})
    refused = world.cli("report", "--send", "--json", status=1)
    assert "web: it answered 500" in refused.stderr and "s3cret" not in refused.stderr
    assert json.loads(refused.stdout)["failed"] and sent.read_text().count("\n") == 2
