"""What would keep work from running for good is told, and one bad event stops no other."""

import json
import shutil

import pytest

from tests.project.pages import blocks
from tests.support.world import require, wait_for


def test_a_health_check_that_names_no_program_is_told_at_once(world):
    world.config(health_check="no-such-program")
    world.flow("job", command="true")
    world.start()
    world.cli("run", "job", "--queue")
    wait_for(lambda: (world.root / "banners").exists(), "the alert")
    assert "job is held for unhealthy" in (world.root / "banners").read_text()
    world.cli("status", "--check", status=1)
    assert "health_check" in world.cli("doctor", status=1).stdout
    world.config()
    world.wait_for_row("job", outcome="succeeded")
    world.cli("status", "--check")


def test_an_event_whose_payload_is_gone_can_be_listed_and_dropped(world):
    world.flow("job", command='cat "$FSMCRON_PAYLOAD" >> ~/heard')
    for text in ("lost" * 2000, "kept"):
        world.cli("run", "job", "--queue", "--payload", "-", input=text)
    min((world.home / "payloads").iterdir(), key=lambda path: -path.stat().st_size).unlink()
    world.start()
    world.wait_for_row("job", reason="spawn")
    lost, kept = world.lines("items", "job")
    assert (lost["state"], lost["attempts"], kept["state"]) == ("queued", 1, "queued")
    assert "No such file" in world.cli("items", "job").stdout
    assert "has no item" in world.cli("items", "job", "--drop", "e0", status=1).stderr
    world.cli("items", "job", "--drop", lost["key"])
    world.cli("items", "job", "--retry", kept["key"])
    world.wait_for_row("job", outcome="succeeded")
    assert (world.user / "heard").read_text() == "kept"
    assert world.lines("items", "job") == []


@pytest.mark.parametrize(
    ("runs", "outcome"),
    [
        ([{"conclusion": "failure"}], "succeeded"),
        ([{"conclusion": "success"}], "skipped"),
        ([{"conclusion": ""}], "skipped"),
        ([], "skipped"),
    ],
)
def test_the_manuals_gate_passes_only_when_ci_is_red(world, runs, outcome):
    require(shutil.which("jq", path=world.env["PATH"]), "jq")
    [example] = blocks("docs/flows.md", "json")
    query = 'for query; do :; done; echo "$RUNS" | jq -r "$query"'
    world.script("gh", f"RUNS='{json.dumps(runs)}'; {query}")
    world.flow("fixer", command="true", preflight=json.loads(example.text)["preflight"])
    assert world.run("fixer")["outcome"] == outcome
