"""The limit on open files, which is raised for the daemon and put back for its steps."""

import resource
from contextlib import suppress

# What the user's shell allowed. Steps get this back, since some cannot cope with more.
USERS_FILE_LIMIT = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
MACOS_MOST_FILES = 10240


def allow_many_files() -> None:
    """Each live run costs the daemon a descriptor, and macOS starts it with 256."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    for wanted in (most, max(MACOS_MOST_FILES, USERS_FILE_LIMIT)):
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
            break
