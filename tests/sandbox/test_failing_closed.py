"""With no working sandbox nothing runs unconfined, and a killed one leaves nothing behind."""

import shutil

import pytest

from tests.sandbox.scene import shell
from tests.support.mock_api import bash, script
from tests.support.world import wait_for

BLOCKED = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1"


def without(world, program):
    """Put every system program on PATH but this one."""
    (others := world.root / "others").mkdir()
    for folder in ("/usr/bin", "/bin"):
        for path in (world.root / folder).iterdir():
            if path.name != program and not (others / path.name).is_symlink():
                (others / path.name).symlink_to(path)
    world.env["PATH"] = f"{world.bin}:{world.program.parent}:{others}"


@pytest.mark.parametrize(("program", "package"), [("bwrap", "bubblewrap"), ("socat", "socat")])
def test_a_missing_program_holds_the_slots_with_one_alert(world, agents, program, package):
    real = shutil.which(program)
    without(world, program)
    for id in ("a", "b"):
        agents.flow(id, prompt=script(bash("touch ran")), safety={"tier": "standard"})
    agents.flow("reader", prompt="hi")
    world.start()
    for id in ("a", "b"):
        world.cli("run", id, "--queue")
        world.wait_for_status(id, held_reason="sandbox", failure_count=0)
    assert not agents.api.requests
    assert world.run("reader")["outcome"] == "succeeded"
    [raised] = world.events("alert_raised")
    assert f"apt install {package}" in raised["alert"]["text"]
    assert f"apt install {package}" in world.cli("doctor", status=1).stdout
    (world.bin / program).symlink_to(real)
    assert world.run("a", "--force")["outcome"] == "succeeded"


@pytest.mark.parametrize(
    ("agent", "tier"), [("claude", "standard"), ("codex", "standard"), ("gemini", "readonly")]
)
def test_blocked_namespaces_are_found_before_any_model_is_called(world, agents, agent, tier):
    world.script("bwrap", BLOCKED)
    agents.flow("a", agent=agent, prompt="hi", verify="true", safety={"tier": tier})
    row = world.run("a")
    assert row["reason"] == "sandbox" and "uid map" in row["detail"]
    assert not agents.api.requests


def test_a_check_is_not_run_if_the_sandbox_has_stopped_working(world, agents):
    prompt = script({"text": "Done.", "after": "broken"})
    agents.flow("a", prompt=prompt, verify="touch ran", safety={"tier": "standard"})
    world.spawn("run", "a", "--wait")
    wait_for(lambda: agents.api.turns, "the model's call")
    world.script("bwrap", BLOCKED)
    agents.api.release("broken")
    assert "could not be confined" in world.wait_for_row("a", reason="verify")["detail"]
    assert not (agents.project / "ran").exists()


@pytest.mark.parametrize("victim", ["claude", "codex", "everything"])
def test_a_killed_run_leaves_no_mount_point_in_the_project(world, scene, victim):
    def names():
        return {path.name for path in scene.project.iterdir()} - {"waiting"}

    before, agent = names(), victim.replace("everything", "claude")
    scene.flow("a", agent=agent, prompt=script(shell(agent, "touch waiting; sleep 600")))
    waiter = world.spawn("run", "a", "--wait")
    wait_for((scene.project / "waiting").exists, "the command")
    assert names() > before
    if victim == "everything":
        world.close()
        scene.flow("a", prompt="hi")
        world.run("a")
    else:
        next(p for p in world.processes() if p.info["name"].startswith(agent)).kill()
        waiter.wait()
    assert names() == before
    scene.sh("git config user.name unlocked")
