"""A real terminal for a person to sit at: a tmux server of the test's own."""

import shutil
import subprocess

from tests.support.world import require, wait_for


class Terminal:
    def __init__(self, world, *command, columns=120, rows=40):
        require(shutil.which("tmux", path=world.env["PATH"]), "tmux")
        self._world = world
        self._socket = world.root / f"person-{id(self) % 10**6}.sock"
        size = ["-x", str(columns), "-y", str(rows)]
        self.tmux("new-session", "-d", *size, *command, ";", "set", "-g", "remain-on-exit", "on")

    def tmux(self, *args):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", str(self._socket), *args]
        env, cwd = self._world.env, self._world.user
        return subprocess.run(
            command, env=env, cwd=cwd, check=True, capture_output=True, text=True
        ).stdout

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def wait_for(self, text):
        wait_for(lambda: text in self.screen(), f"{text!r} on the screen")

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def has_ended(self):
        return self.tmux("display-message", "-p", "#{pane_dead}").strip() == "1"
