"""`diff`, in a pipe and on a real terminal."""

import shutil
import subprocess

from tests.support.terminal import Terminal
from tests.support.waiting import flow_to_approve
from tests.support.world import wait_for

ODD_CHANGES = r"""
    mv src/app.txt 'src/é moved.txt'; printf 'a\0b\377' > logo.bin; printf 'dos\r\n\351' > old.txt
    printf '#!/bin/sh\n' > tool; chmod +x tool; ln -s tool link; : > empty
    printf 'safe\033[2K\033]2;forged\007\rhidden\n' > tricks
"""


def test_a_pipe_gets_an_exact_patch_and_a_terminal_a_harmless_one_through_the_pager(world, github):
    github.git("config", "--global", "diff.noprefix", "true")
    github.git("config", "--global", "color.ui", "always")
    flow_to_approve(world, github, command=ODD_CHANGES, verify=None)
    world.cli("run", "fix", "--wait", status=4)
    change = world.lines("diff", "r1")[0]["change"]
    script = "fsmcron diff fix | git apply --index --whitespace=nowarn"
    subprocess.run(script, shell=True, env=world.env, cwd=github.checkout, check=True)
    assert github.git("write-tree") == github.git("rev-parse", f"{change}^{{tree}}")
    assert "7 files changed" in world.cli("diff", "r1", "--stat").stdout

    world.script("my-pager", "echo paged; cat")
    for pager in ("my-pager", "no-such-pager"):
        github.git("config", "--global", "core.pager", pager)
        terminal = Terminal(world, "sh", "-c", "fsmcron diff r1; read line", rows=80)
        terminal.wait_for(f"fsmcron approve r1 --change {change[:8]}")
        screen = terminal.screen()
        assert "+safe\ufffd[2K\ufffd]2;forged\ufffd\ufffdhidden" in screen
        assert "rename to src/é moved.txt" in screen
        assert ("paged" in screen) == (pager == "my-pager")
        assert "forged" not in terminal.tmux("display-message", "-p", "#{pane_title}")
        terminal.press("Enter")
        wait_for(terminal.has_ended)
        terminal.tmux("kill-server")


def test_a_run_with_no_patch_shows_its_answer_and_a_lost_worktree_is_an_error(world, github):
    flow_to_approve(world, github, command=r"printf 'Dear all\033[8m'", verify=None)
    world.cli("run", "fix", "--wait", status=4)
    done = world.cli("diff", "fix")
    assert done.stdout == "" and "\x1b" not in done.stderr
    assert "has changed no file" in done.stderr and "Its answer:\nDear all" in done.stderr
    shutil.rmtree(world.lines("worktrees")[0]["path"])
    assert "no worktree" in world.cli("diff", "r1", status=1).stderr
