"""Have a command run by the broker, from inside a sandbox: `python -I -S client.py ARGS...`.

A sandbox may have no sockets, so the two talk through named pipes in a folder that both can write.
The arguments are that folder, the program to fall back on, and the command. This file is started by
itself, and imports only the standard library.
"""

import json
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

# Only a sandboxed shell has this variable. It names the folder.
BROKER_VARIABLE = "FSMCRON_BROKER"
DOORBELL = "requests"
PIPES = ("status", "in", "out", "err")


def forward(folder: str, argv: Sequence[str]) -> int | None:
    """The command's exit status, or None if the broker does not take such a command."""
    stem = f"{folder}/{os.urandom(8).hex()}"
    try:
        with open(f"{stem}.request", "w") as file:
            json.dump({"argv": argv, "directory": os.getcwd()}, file)
        for name in PIPES:
            os.mkfifo(f"{stem}.{name}", 0o600)
        doorbell = os.open(f"{folder}/{DOORBELL}", os.O_WRONLY | os.O_NONBLOCK)
        os.write(doorbell, f"{os.path.basename(stem)}\n".encode())
        with open(f"{stem}.status", "rb") as status:
            if not status.readline():
                return None
            threading.Thread(target=_copy, args=(0, f"{stem}.in"), daemon=True).start()
            errors = threading.Thread(target=_copy, args=(f"{stem}.err", 2))
            errors.start()
            _copy(f"{stem}.out", 1)
            errors.join()
            return int(status.readline() or 1)
    finally:
        for name in ("request", *PIPES):
            with suppress(OSError):
                os.unlink(f"{stem}.{name}")


def _copy(source: int | str, target: int | str) -> None:
    with suppress(OSError), open(source, "rb", 0) as reader, open(target, "wb") as writer:
        while data := reader.read(65536):
            writer.write(data)
            writer.flush()


if __name__ == "__main__":
    folder, fallback, *argv = sys.argv[1:]
    try:
        status = forward(folder, argv)
    except OSError as error:
        sys.exit(f"fsmcron: {argv[0]} cannot be run outside the sandbox: {error.strerror}")
    if status is None:
        os.execv(fallback, argv)
    os._exit(status)
