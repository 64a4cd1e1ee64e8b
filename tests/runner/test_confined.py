"""A confined check, on a machine where other things come and go."""

import shutil
import socket

from tests.support.agents import needs_namespaces


def test_a_socket_that_goes_while_the_sandbox_starts_does_not_fail_the_check(world, agents):
    needs_namespaces()
    path = world.root / "tmp/anothers.sock"
    remove = f'case "$*" in *{path}*) rm {path};; esac'
    world.script("bwrap", f'{remove}\nexec {shutil.which("bwrap")} "$@"')
    agents.flow("fix", prompt="hi", verify="echo >> checks", safety={"tier": "standard"})
    with socket.socket(socket.AF_UNIX) as anothers:
        anothers.bind(str(path))
        row = world.run("fix")
    assert row["outcome"] == "succeeded", row
    assert not path.exists() and (agents.project / "checks").read_text() == "\n"
