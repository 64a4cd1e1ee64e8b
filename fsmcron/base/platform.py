"""Everything that differs between Linux and macOS. No other module asks which one it is on.

Keepers and `status` both import this, so whatever is large is imported where it is used.
"""

import errno
import fcntl
import os
import sys
import time
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from psutil import Process

IS_MAC = sys.platform == "darwin"
SERVICE_MANAGER = "launchd" if IS_MAC else "systemd"
# What a launchd agent may not open until a person allows it, though Terminal may.
_PROTECTED_ON_MAC = {
    "~/Documents": "Documents",
    "~/Desktop": "Desktop",
    "~/Downloads": "Downloads",
    "~/Library/Mobile Documents": "iCloud Drive",
    "~/Library/CloudStorage": "a cloud drive",
    "/Volumes": "an external or network disk",
}
PROTECTED_FOLDERS = _PROTECTED_ON_MAC if IS_MAC else {}
# How a file system, such as SMB, says that it has no such way to sync.
CANNOT_SYNC = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY)
PR_SET_CHILD_SUBREAPER = 36


def seconds_with_sleep() -> float:
    """A clock that goes on while the machine sleeps, as `time.monotonic` does on neither system."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def sync(fd: int) -> None:
    if sys.platform == "darwin":
        try:
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)  # plain fsync stops short of the drive
        except OSError as error:
            if error.errno not in CANNOT_SYNC:
                raise  # a second try could succeed, with the data lost
            os.fsync(fd)
    else:
        os.fdatasync(fd)


def prepare_to_fork() -> None:
    """Load what every keeper needs, so that they share it and none has to wait for it."""
    if sys.platform == "linux":
        _prctl()
        boot_id()
    else:
        import psutil  # noqa: F401


def adopt_orphans() -> bool:
    """Become the parent of any descendant that loses its own. False where that cannot be."""
    return sys.platform == "linux" and not _prctl()(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def birth_of(pid: int) -> str | None:
    """What tells this process from any other that has or will have its pid. None once it has ended.

    It is never psutil's `create_time`, which moves when the clock is set.
    """
    if sys.platform == "linux":
        try:
            with open(f"/proc/{pid}/stat", "rb", 0) as stat:
                fields = stat.read().rpartition(b")")[2].split()
        except OSError:
            return None
        return f"{boot_id()}:{int(fields[19])}" if len(fields) > 19 and fields[0] != b"Z" else None
    import psutil

    with suppress(psutil.Error, OSError, SystemError):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            # The time that the kernel noted at the fork, which psutil offers no other way.
            return repr(process._ident[1])  # type: ignore[attr-defined, unused-ignore]
    return None


def birth_now() -> str:
    """The birth that a process would have if it started now."""
    if sys.platform == "linux":
        return f"{boot_id()}:{int(seconds_with_sleep() * os.sysconf('SC_CLK_TCK'))}"
    return repr(time.time())


def was_born_between(pid: int, first: str, last: str) -> bool:
    if not (birth := birth_of(pid)):
        return False
    boots, _, times = zip(*(each.rpartition(":") for each in (first, birth, last)), strict=True)
    return len(set(boots)) == 1 and float(times[0]) <= float(times[1]) <= float(times[2])


def environment_of(process: "Process") -> dict[str, str]:
    """Empty if it cannot be read. macOS hides it for its own programs, such as `sleep`."""
    try:
        return process.environ()
    except Exception:  # on macOS, even a SystemError, if the process is just exiting
        return {}


def keep_awake_command() -> list[str]:
    """It prevents idle sleep, and ends with this process if its standard input is our pipe."""
    if IS_MAC:
        return ["caffeinate", "-i", "-w", str(os.getpid())]
    # Not `sleep`, which would also refuse a person who asks for it.
    return ["systemd-inhibit", "--what=idle", "--who=fsmcron", "--why=A run is live", "cat"]


@cache
def _prctl() -> Any:
    import ctypes

    return ctypes.CDLL(None).prctl


@cache
def boot_id() -> str:
    """It differs after each restart of the machine, or else is empty."""
    if IS_MAC:
        import psutil

        return repr(psutil.boot_time())
    with (
        suppress(FileNotFoundError, PermissionError),
        open("/proc/sys/kernel/random/boot_id") as file,
    ):
        return file.read().strip()
    return ""
