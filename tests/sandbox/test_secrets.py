"""What an agent cannot read by default, and what is masked wherever it is printed."""

import json

import pytest

from tests.support.mock_api import bash, script, tool
from tests.support.world import wait_for

ENV_FILE = """
GH_PAT=made-up-pat
DB_PASS='hun"ter2'
CHANNEL=C0123456
NODE_ENV=production
PORT=8080
"""
SECRETS = ("made-up-pat", "ter2", "C0123456")


def test_the_smallest_flow_starts_in_an_empty_folder_and_its_gate_in_yours(world, agents):
    key = agents.write(".ssh/id_ed25519", "private-words")
    notes = agents.write("notes", "personal-words")
    reads = [tool("Read", file_path=str(path)) for path in (key, notes)]
    world.flow("ask", prompt=script(*reads, bash("pwd")), preflight={"command": "test -e notes"})
    assert world.run("ask")["outcome"] == "succeeded"
    assert agents.api.heard(f"{world.home}/empty")
    assert not agents.api.heard("private-words") and not agents.api.heard("personal-words")


@pytest.mark.parametrize("is_agent", [False, True])
def test_each_value_of_an_env_file_is_masked_but_for_common_ones(world, agents, is_agent):
    printed = 'echo "$GH_PAT $DB_PASS $CHANNEL $NODE_ENV $PORT"'
    words = {"text": "made-up-pat C0123456 production"}
    agents.api.default = [bash(printed), words]
    work = {"prompt": "hi", "safety": {"tier": "elevated"}} if is_agent else {"command": printed}
    world.config(
        pass_env=["ANTHROPIC_API_KEY"], destinations={"desktop": {"command": "cat > ~/sent"}}
    )
    agents.flow(
        "job",
        **work,
        preflight={"command": printed},
        verify=printed,
        notify={"on": ["success"], "body": "answer"},
        context={"env_file": str(agents.write("job.env", ENV_FILE))},
    )
    world.start()
    assert world.run("job")["outcome"] == "succeeded"
    sent = world.user / "sent"
    assert "production" in json.loads(wait_for(lambda: sent.exists() and sent.read_text()))["text"]
    stored = [path for path in (sent, *world.home.rglob("*")) if path.is_file()]
    assert not [(path, it) for path in stored for it in SECRETS if it.encode() in path.read_bytes()]


def test_a_cursor_may_hold_a_value_that_is_no_credential(world):
    (env_file := world.user / "job.env").write_text(ENV_FILE)
    command = 'echo "$CHANNEL:7" > "$FSMCRON_CURSOR_FILE"'
    world.flow("job", command=command, context={"env_file": str(env_file)})
    assert world.run("job")["outcome"] == "succeeded"
