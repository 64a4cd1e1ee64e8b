"""The paths that macOS keeps from a launchd agent until a person allows it.

They are known by name alone: opening one is what can block, on a prompt that nobody sees.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

import fsmcron
from fsmcron.base import platform
from fsmcron.base.home import Home
from fsmcron.flow.spec import Flow


def protected_paths(home: Home, flows: Iterable[Flow]) -> Iterator[tuple[str, str]]:
    """A sentence for each, with its remedy."""
    if not platform.PROTECTED_FOLDERS:
        return
    remedy = (
        f"move it elsewhere; or add {os.path.realpath(sys.executable)} to Full Disk Access, in "
        "System Settings > Privacy & Security, and run fsmcron restart"
    )
    for what, path in _paths_used(home, flows):
        if place := _place_of(path) or _place_of(os.path.realpath(path)):
            yield f"{what} {path} needs access to {place}, which a launchd agent may lack", remedy


def _paths_used(home: Home, flows: Iterable[Flow]) -> Iterator[tuple[str, str]]:
    yield "fsmcron's Python", sys.prefix
    yield "fsmcron's code", os.path.dirname(fsmcron.__file__)
    yield "the home", home.path
    if os.path.islink(home.flows):
        yield "the flows folder", home.flows
    paths = (f"{home.flows}/{name}" for name in home.flow_files())
    yield from (("the flow file", path) for path in paths if os.path.islink(path))
    for flow in flows:
        used = [
            *(("working directory", each) for each in flow.context.directories),
            ("env file", flow.context.env_file),
            ("prompt file", flow.prompt_file),
            *(("watched path", glob) for each in flow.on for glob in each.files or ()),
        ]
        yield from ((f"{flow.id}: its {what}", path) for what, path in used if path)


def _place_of(glob: str) -> str | None:
    """A Mac's disk ignores case, and a wildcard can lead into a folder that it does not name."""
    parts = glob.lower().split("/")
    for folder, place in platform.PROTECTED_FOLDERS.items():
        folder = os.path.expanduser(folder)
        if any(_leads_into(parts, each) for each in (folder, os.path.realpath(folder))):
            return place
    return None


def _leads_into(parts: list[str], folder: str) -> bool:
    names = folder.lower().split("/")
    for name, part in zip(names, parts, strict=False):
        if part == "**":
            return True
        if name != part and not fnmatchcase(name, part):
            return False
    return len(parts) >= len(names)
