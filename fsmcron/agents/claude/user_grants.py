"""The user's own settings can open more paths to the sandbox, and no setting stops that.

On Linux, Claude Code is shown a copy of the file without them. On a Mac each is closed again.
"""

import json
import os
import re
from collections.abc import Iterator
from copy import deepcopy
from tempfile import NamedTemporaryFile

from fsmcron.agents.claude import config_folder, rules
from fsmcron.agents.records import Record
from fsmcron.agents.refusal import Refusal
from fsmcron.agents.run import Run
from fsmcron.base import platform
from fsmcron.base.home import Home
from fsmcron.sandbox.denials import how_to_grant
from fsmcron.sandbox.policy import Policy, is_inside, real_path


def undone(policy: Policy, answer: Record, folder: str) -> rules.UndoneGrants:
    """`answer` is that to get_settings, and `folder` holds the user's file."""
    sources = (each for each in answer["sources"] if each["source"] == "userSettings")
    settings: Record = next((deepcopy(each["settings"]) for each in sources), {})
    named = [real_path(path, policy.directory) for path in _take_grants(settings, folder)]
    wider = sorted({path for path in named if policy.access_to(path) != "write"})
    if not platform.IS_MAC:
        return rules.UndoneGrants(copy=json.dumps(settings) if wider else None)
    for path in wider:
        if any(is_inside(own, path) for own in policy.having("write")):
            raise Refusal(
                "incompatible",
                f"{folder}/settings.json opens all of {path} for writing; move that entry to the "
                f"projects that need it, or {how_to_grant('write', path)}",
            )
    return rules.UndoneGrants(closed=tuple(wider))


def with_copy(run: Run, grants: rules.UndoneGrants, argv: list[str]) -> list[str]:
    if not grants.copy:
        return argv
    # It may hold secrets, so it goes where the sandbox cannot look.
    os.makedirs(hidden := Home().cache, 0o700, exist_ok=True)
    copy = run.cleanup.enter_context(NamedTemporaryFile("w", dir=hidden))  # noqa: SIM115
    copy.write(grants.copy)
    copy.flush()
    real = real_path(f"{config_folder(run.environment)}/settings.json")
    return ["bwrap", "--dev-bind", "/", "/", "--ro-bind", copy.name, real, "--", *argv]


def _take_grants(settings: Record, folder: str) -> Iterator[str]:
    """Remove each from `settings`, and give the folder that it opens."""
    files = settings.get("sandbox", {}).get("filesystem", {})
    for entry in (*files.pop("allowWrite", ()), *files.pop("allow", ())):
        named = entry["path"] if isinstance(entry, dict) else entry
        for path in [named] if isinstance(named, str) else named:
            yield real_path(_fixed_part(path), folder)
    permissions = settings.get("permissions", {})
    yield from permissions.pop("additionalDirectories", ())
    for rule in permissions.pop("allow", ()):  # the tier has no use for any of them
        tool, path = rules.split(rules.anchored(rule, folder))
        if tool in rules.EDITS and path:
            yield _fixed_part(path)


def _fixed_part(pattern: str) -> str:
    return re.sub("^/+", "/", re.sub(r"[^/]*[*?[].*", "", pattern))
