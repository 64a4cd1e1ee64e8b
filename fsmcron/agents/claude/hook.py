"""In tmux, Claude Code's hooks and status line call this: `python -I -S hook.py SOCKET`.

It hands the event to the run's adapter, which does all the deciding, and prints the reply. It runs
twice for each tool call, and importing `os` and `socket` would double its time.
"""

import _socket
import posix
import sys

if __name__ == "__main__":
    folder, _, name = sys.argv[1].rpartition("/")
    posix.chdir(folder)  # the whole path may be too long for a socket
    connection = _socket.socket(_socket.AF_UNIX)
    connection.connect(name)
    connection.sendall(sys.stdin.buffer.read().replace(b"\n", b" ") + b"\n")
    with open(connection.detach(), "rb") as replies:
        reply = replies.readline()
    sys.stdout.buffer.write(reply)
    sys.exit(0 if reply else 1)
