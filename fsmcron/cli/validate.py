"""Check flow files and settings, and list every problem by file, place and cause.

With no FILE, it checks the home's flows and its config.json. A warning is for what loads but
is most likely a mistake, and does not change the exit status.

examples:
  fsmcron validate
  fsmcron validate --portable flows/*.md
"""

import argparse
import os
from functools import partial

from fsmcron.agents.vendor import unsupported_settings
from fsmcron.base.home import Home
from fsmcron.base.text import encodable, plain, plural
from fsmcron.cli.options import add_json_option
from fsmcron.flow.config import Config
from fsmcron.flow.document import Invalid
from fsmcron.flow.folder import Folder, assign_ids
from fsmcron.flow.load import FlowFile, load_config, load_flow, only_flows
from fsmcron.flow.machine import Machine
from fsmcron.flow.markdown import near_miss
from fsmcron.flow.validation import unknown_leaders
from fsmcron.flow.warnings import find_warnings
from fsmcron.ops.directories import missing_directories
from fsmcron.ops.missing_grants import missing_grants
from fsmcron.views import terminal


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help="flow files, or folders of them")
    parser.add_argument(
        "--portable", action="store_true", help="leave out checks of this machine, for CI"
    )
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    paths = list(dict.fromkeys(args.files))
    configs = [path for path in paths if os.path.basename(path) == "config.json"]
    if not paths and os.path.lexists(home.config):
        configs = [home.config]
    config = _read_config(configs[0] if configs else home.config)[0]
    more = partial(_more_warnings, config=config, is_portable=args.portable)
    files: list[FlowFile] = []
    warnings: dict[str, list[str]] = {}
    for path in [each for each in paths if each not in configs] if paths else [home.flows]:
        if os.path.isdir(path) or not paths:
            loaded, folder = Folder(path, unsupported_settings).scan(), path
        else:
            loaded, folder = [load_flow(path, unsupported_settings)], None
        files += loaded
        warnings |= find_warnings(loaded, folder, more)
    # A shell's flows/* brings notes and prompts along. Named alone, they are told why not.
    if flows := only_flows(files):
        for path in {file.path for file in files} - {file.path for file in flows}:
            warnings[path] = [advice] if (advice := near_miss(path)) else []
        files = flows
    found = {path: _read_config(path)[1] for path in configs}
    machine = Machine(config)
    machine.look_ahead(() if args.portable else files)
    assigned = assign_ids(files, {})
    for file, problems in assigned.values():
        found[file.path] = problems + ([] if args.portable else machine.problems(file))
        if file.flow and not paths:
            found[file.path] += unknown_leaders(file.flow, assigned)
    _print(found, warnings, as_json=args.json)
    return 1 if any(found.values()) else 0


def _more_warnings(file: FlowFile, config: Config, *, is_portable: bool) -> list[str]:
    grants = missing_grants(file, config, is_portable=is_portable)
    return [*grants, *(() if is_portable else missing_directories(file.flow))]


def _print(found: dict[str, list[str]], warnings: dict[str, list[str]], *, as_json: bool) -> None:
    lines = [
        (path, text, is_warning)
        for is_warning, by_path in ((False, found), (True, warnings))
        for path, texts in sorted(by_path.items())
        for text in texts
    ]
    if as_json:
        terminal.print_json_lines(
            {"file": encodable(path), "problem": encodable(text), "warning": is_warning}
            for path, text, is_warning in lines
        )
        return
    for path, text, is_warning in lines:
        print(plain(f"{path}: warning: {text}" if is_warning else f"{path}: {text}"))
    broken, warned = sum(map(bool, found.values())), sum(map(len, warnings.values()))
    also = f"; {plural(warned, 'warning')}" if warned else ""
    print(f"{plural(len(found), 'file')} checked, {broken} with problems{also}.")


def _read_config(path: str) -> tuple[Config, list[str]]:
    if not os.path.lexists(path):
        return Config(), ["there is no such file"]
    try:
        return load_config(path), []
    except Invalid as error:
        return Config(), [problem.removeprefix(f"{path}: ") for problem in error.problems]
