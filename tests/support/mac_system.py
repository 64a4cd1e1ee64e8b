"""What macOS is documented to do, made to happen on Linux. `use_mac` puts this beneath the seam.

It replaces the names through which `base/platform.py` reaches the system, and psutil's lowest
layer. Files in the folder `mac` of the World steer it while daemons and keepers are running.
"""

import builtins
import errno
import os
import time as real_time
from types import SimpleNamespace

import psutil

FOLDER = os.path.normpath(f"{__file__}/../../../../mac")
SYSTEM_PROGRAMS = ("sh", "dash", "bash", "sleep", "cat", "env", "tail", "true")


def setting(name):
    try:
        with builtins.open(f"{FOLDER}/{name}") as file:
            return float(file.read() or 0)
    except FileNotFoundError:
        return 0


def note(name, what):
    with builtins.open(f"{FOLDER}/{name}", "a") as file:
        print(what, file=file)


def open(path, *arguments):
    if path.startswith("/proc"):
        raise FileNotFoundError(path)
    return builtins.open(path, *arguments)


def _full_sync(fd, command):
    note("syncs", command)
    if number := int(setting("sync_errno")):
        raise OSError(number, os.strerror(number))
    os.fsync(fd)


def _clock(id):
    """The one that counts sleep is MONOTONIC. There is no BOOTTIME."""
    assert id == real_time.CLOCK_MONOTONIC
    return real_time.monotonic() + setting("slept")


def _environ(self):
    note("looks", self.pid)
    if setting("exiting"):
        raise SystemError("<built-in function proc_environ> returned a result with an error set")
    is_hidden = os.path.basename(self.exe()) in SYSTEM_PROGRAMS
    return {} if is_hidden else _real_environ(self)


def _create_time(self, monotonic=False):
    """A date, which psutil shifts once it sees that the clock has been set."""
    noted = setting("booted") + _real_create_time(self, monotonic=True)
    return noted if monotonic else noted + setting("clock_set")


def _pids():
    if setting("no_descriptors"):
        note("refusals", os.getpid())
        raise OSError(errno.EMFILE, "Too many open files")
    return _real_pids()


sys = SimpleNamespace(platform="darwin")
fcntl = SimpleNamespace(F_FULLFSYNC=51, fcntl=_full_sync)
time = SimpleNamespace(
    time=lambda: (
        setting("booted") + real_time.clock_gettime(real_time.CLOCK_BOOTTIME) // 0.01 / 100
    ),
    clock_gettime=_clock,
    CLOCK_MONOTONIC=real_time.CLOCK_MONOTONIC,
)

_linux = psutil._psplatform
_real_environ, _linux.Process.environ = _linux.Process.environ, _environ
_real_create_time, _linux.Process.create_time = _linux.Process.create_time, _create_time
_real_pids, _linux.pids = _linux.pids, _pids
