"""A flow's list of directories, as this machine has them. One that is missing fails by itself."""

import os
from collections.abc import Iterator

from fsmcron.base.threads import ask_each
from fsmcron.flow.spec import Flow


def in_each_directory(flow: Flow | None) -> list[Flow]:
    """The flow as each of its runs would have it, but for the directories that are missing."""
    if not flow or not isinstance(flow.context.working_directory, tuple):
        return [flow] if flow else []
    found = ask_each(os.path.isdir, list(flow.context.directories))
    return [flow.in_directory(each) for each in flow.context.directories if found[each] is True]


def missing_directories(flow: Flow | None) -> Iterator[str]:
    """Warnings. If all are missing, that is a problem, and is told as one."""
    present = {each.context.directory for each in in_each_directory(flow)}
    for directory in flow.context.directories if flow and present else ():
        if directory not in present:
            yield f"context.working_directory: there is no directory {directory}, so its runs fail"
