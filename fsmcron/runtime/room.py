"""The room that the daemon needs: on the disk, and in its table of open files."""

import errno
import os
import resource
from contextlib import suppress

from fsmcron.home import Home

# Enough for a run's folder and journal.
FREE_BYTES, FREE_FILES = 64 * 1024, 16
# What the user's shell allowed. Jobs get this back, since some cannot cope with more.
USERS_FILE_LIMIT = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
MACOS_MOST_FILES = 10240


def check_disk(home: Home) -> None:
    """A launch onto a full disk would fail, and five such would trip the flow's breaker."""
    disk = os.statvfs(home.events)
    if disk.f_bavail * disk.f_frsize < FREE_BYTES or (disk.f_files and disk.f_favail < FREE_FILES):
        raise OSError(errno.ENOSPC, "the disk is full")


def allow_many_files() -> None:
    """Each live run costs the daemon a descriptor, and macOS starts it with 256."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    for wanted in (most, MACOS_MOST_FILES):
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
            break
