"""Put a recipe into the home: its flow file, and its scripts in a folder named for the flow."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from msgspec.structs import replace

from fsmcron.agents.vendor import unsupported_settings
from fsmcron.base.errors import UserError
from fsmcron.base.git import git
from fsmcron.base.home import Home
from fsmcron.base.text import abridged, encodable
from fsmcron.control.caller import current_caller
from fsmcron.control.requests import submit
from fsmcron.core.inputs import Pause
from fsmcron.flow.config import Config
from fsmcron.flow.document import Invalid
from fsmcron.flow.load import FlowFile, load_flow
from fsmcron.flow.machine import Machine
from fsmcron.flow.new_file import write_new
from fsmcron.ops.doctor.agent import check_agent
from fsmcron.ops.doctor.delivery import access
from fsmcron.ops.doctor.sandboxing import obstacle_for
from fsmcron.ops.recipes.catalog import FLOWS, Recipe
from fsmcron.ops.recipes.fit import Fitting
from fsmcron.runner.delivery.remote import TryLater

SLACK_SETTINGS = ("SLACK_TOKEN", "SLACK_CHANNEL")


class Installed(NamedTuple):
    """It is paused if anything is `missing`."""

    file: FlowFile
    missing: list[str]
    warnings: list[str]


def install(
    home: Home, recipe: Recipe, id: str, chosen: dict[str, Any], config: Config
) -> Installed:
    """`chosen` has the fields that the person gave. No file is ever replaced."""
    fitting, path = Fitting(recipe, id, chosen), f"{home.flows}/{id}.md"
    file = _checked(fitting.text, path)
    warnings = _copy_files(recipe, Path(home.flows, id))
    missing = [*fitting.missing, *_missing_here(home, recipe, file, config)]
    try:
        missing += _missing_access(fitting, file)
    except TryLater as error:  # a laptop is often offline, and that passes by itself
        warnings.append(f"your login could not be checked: {error}")
    missing = [abridged(encodable(" ".join(each.split()))) for each in missing]
    if missing:  # before the file exists, so that a running daemon cannot fire it
        submit(home, Pause(current_caller(home), id, ahead=True, missing=tuple(missing)))
    write_new(path, fitting.text.encode())
    return Installed(file, missing, warnings)


def _checked(text: str, path: str) -> FlowFile:
    with TemporaryDirectory() as scratch:
        draft = Path(scratch, os.path.basename(path))
        draft.write_text(text, encoding="utf-8")
        file = load_flow(str(draft), unsupported_settings, os.path.realpath(path))
    if file.problems:
        raise Invalid(file.problems)
    if os.path.lexists(path):
        raise UserError(f"{path} exists already; edit it, or choose another id")
    return replace(file, path=path)


def _copy_files(recipe: Recipe, folder: Path) -> list[str]:
    """Returns a warning for each that is there already and differs, as after `rm` and `add`."""
    kept = []
    for name in recipe.files:
        folder.mkdir(0o700, exist_ok=True)
        shipped, copy = FLOWS / recipe.folder / name, folder / name
        if not os.path.lexists(copy):
            write_new(str(copy), shipped.read_bytes())
        elif copy.read_bytes() != shipped.read_bytes():
            kept.append(f"{copy} was kept as it is; the recipe's own is {shipped}")
    return kept


def _missing_here(home: Home, recipe: Recipe, file: FlowFile, config: Config) -> Iterator[str]:
    assert file.flow
    machine = Machine(config)
    problems = machine.problems(file)
    if recipe.needs == "Slack":
        settings: dict[str, str] = {}
        with suppress(UserError):
            settings = machine.variables(file.flow, {})
        if unset := [name for name in SLACK_SETTINGS if not settings.get(name)]:
            problems = [each for each in problems if "context.env_file: " not in each]
            lines = " and ".join(f"{name}=..." for name in unset)
            yield f"Slack is not set up; put {lines} in {file.flow.context.env_file}, one a line"
    yield from problems
    if file.flow.is_sandboxed and (obstacle := obstacle_for([file.flow])):
        yield f"the sandbox cannot start: {obstacle}; fsmcron doctor gives the remedy"
    if not any(f"agent: {file.flow.agent} is not on PATH" in each for each in problems):
        # A stranger's branch may be checked out, with hooks that a run on the base never meets.
        findings = check_agent(home, config, file.flow, file.env or {}, starts_it=False)
        yield from (f"{each.what}; {each.remedy}" for each in findings if not each.ok)


def _missing_access(fitting: Fitting, file: FlowFile) -> list[str]:
    """Raises TryLater if GitHub cannot be reached."""
    assert file.flow
    try:
        if fitting.repository:
            fitting.repository.call("GET", "")
        elif fitting.remote and not fitting.missing:
            git(str(file.flow.context.directory), "ls-remote", "--", fitting.remote, "HEAD")
    except TryLater:
        raise
    except UserError as error:
        return [str(error)]
    if not (fitting.repository and file.flow.pull_request):
        return []
    kind, what, remedy = access(file.flow, file.env or {})
    return [f"{what}; {remedy}"] if kind == "problem" else []
