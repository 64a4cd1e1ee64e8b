"""Make a run's session on the home's private tmux server.

libtmux blocks with no timeout and is slow to import, so this runs as a process of its own:
`python -m fsmcron.runner.tmux SOCKET SESSION SCREEN_PIPE COMMAND...`
"""

import shlex
import sys

import libtmux

TRIES = 5
OPTIONS = {
    "history-limit": "10000",
    "status-left": " #S ",
    "status-left-length": "60",
    "status-right": " Ctrl-b d detaches ",
    "window-status-current-format": "",
}


def start_session(socket: str, session: str, screen_pipe: str, command: list[str]) -> str | None:
    """What tmux complained of, if it failed."""
    # The user's own configuration could end a session that nobody is attached to.
    server = libtmux.Server(socket_path=socket, config_file="/dev/null")
    copy = f"cat > {shlex.quote(screen_pipe)}".replace("#", "##").replace("%", "%%")
    options = [word for option in OPTIONS.items() for word in ("set-option", "-g", *option, ";")]
    new = ["new-session", "-d", "-s", session, "-x", "120", "-y", "40", "-c", "/", *command]
    complaint = None
    for _ in range(TRIES):
        # One call, because a separate pipe-pane would miss the first lines.
        done = server.cmd("-u", *options, *new, ";", "pipe-pane", "-t", f"={session}:", copy)
        if done.returncode == 0:
            return None
        complaint = " ".join(done.stderr) or f"it exited with status {done.returncode}"
        # A server leaves with its last session, and may do so just as this one arrives.
        if "server exited" not in complaint and "lost server" not in complaint:
            break
    return complaint


if __name__ == "__main__":
    sys.exit(start_session(sys.argv[1], sys.argv[2], sys.argv[3], sys.argv[4:]))
