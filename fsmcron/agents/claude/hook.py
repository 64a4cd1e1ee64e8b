"""Claude Code's hooks and status line call this: `python -I -S hook.py SOCKET`.

It hands the event to the run's adapter, which does all the deciding, and prints the reply.
"""

import os
import socket
import sys

if __name__ == "__main__":
    folder, name = os.path.split(sys.argv[1])
    os.chdir(folder)  # the whole path may be too long for a socket
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(name)
        connection.sendall(sys.stdin.buffer.read().replace(b"\n", b" ") + b"\n")
        reply = connection.makefile("rb").readline()
    sys.stdout.buffer.write(reply)
    sys.exit(0 if reply else 1)
