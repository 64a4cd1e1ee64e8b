"""The real daemon, with a fault at the Nth of its steps: `python faulty_daemon.py MODE N`.

`crash` is SIGKILL before or after any step between deciding and recording, or in mid-write.
`fail` makes one write or sync of the log fail, and `fail-on` all of them from there on, until
`mended` exists. The fault is announced by creating `faulted`, both in the user's home.
"""

import errno
import itertools
import os
import signal
import sys
from pathlib import Path

from fsmcron.cli.main import main
from fsmcron.keeper import channel, journal
from fsmcron.log import compression, snapshot, writer
from fsmcron.runner import exits

MODE, TARGET = sys.argv[1], int(sys.argv[2])
steps = itertools.count(1)


def step(name):
    number = next(steps)
    if number == TARGET:
        (Path.home() / "faulted").write_text(name)
        if MODE == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
    persists = MODE == "fail-on" and number > TARGET and not (Path.home() / "mended").exists()
    if number == TARGET or persists:
        raise OSError(errno.EIO, "Input/output error")


def surround(owner, name):
    real = getattr(owner, name)

    def faulty(*args, **options):
        step(f"before {name}")
        result = real(*args, **options)
        if MODE == "crash":
            step(f"after {name}")
        return result

    setattr(owner, name, faulty)


class LogOs:
    """Stands in for `os` in the log's writer alone. Every write is short, so that it can tear."""

    def __getattr__(self, name):
        return getattr(os, name)

    def write(self, fd, data):
        step("before write")
        if len(data) > 1:
            os.write(fd, data[: len(data) // 2])
            step("in mid-write")
            return len(data) // 2 + os.write(fd, data[len(data) // 2 :])
        return os.write(fd, data)


writer.os = LogOs()
surround(writer, "sync")
surround(writer, "sync_folder")
if MODE == "crash":
    writer.SEGMENT_BYTES = 1500  # so that files are closed and compressed
    surround(journal, "prepare")
    surround(journal, "take")
    surround(channel, "send")
    surround(exits, "file_away")
    surround(snapshot, "save")
    surround(compression, "write_durably")
    surround(compression, "sync_folder")
sys.argv = ["fsmcron", "daemon", "--background"]
main()
