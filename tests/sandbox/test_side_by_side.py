"""Claude runs in one folder share the mount points of its sandbox."""

import pytest

from tests.support.agents import needs_namespaces
from tests.support.mock_api import bash, script
from tests.support.world import wait_for


@pytest.mark.parametrize("in_background", [False, True])
def test_mount_points_last_until_the_last_command_ends_and_no_longer(scene, in_background):
    needs_namespaces()
    world, project, api = scene.world, scene.project, scene.agents.api
    work = "touch $1.on; until [ -e $1.go ]; do sleep 0.05; done; echo x > .mcp.json"
    (project / "work.sh").write_text(work)
    world.start()
    for id in ("one", "two"):
        command = bash(f"sh work.sh {id}", run_in_background=in_background and id == "two")
        scene.flow(id, prompt=script(command, {"text": "Done.", "after": id}))
        world.cli("run", id)
        wait_for((project / f"{id}.on").exists, "the command to start")
    (project / "one.go").touch()
    api.release("one")
    world.wait_for_row("one", outcome="succeeded")
    assert (project / ".git/config.lock").exists()
    (project / "two.go").touch()
    wait_for(lambda: not (project / ".git/config.lock").exists(), "git's settings to be free")
    api.release("two")
    world.wait_for_row("two", outcome="succeeded")
    assert not (project / ".mcp.json").exists()
