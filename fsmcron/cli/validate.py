"""Check flow files and settings, and list every problem by file, place and cause.

With no FILE, it checks the home's flows and its config.json.

examples:
  fsmcron validate
  fsmcron validate --portable flows/*.json
"""

import argparse
import os

from fsmcron.agents.vendor import unsupported_settings
from fsmcron.base.home import Home
from fsmcron.base.text import encodable, plain, plural
from fsmcron.cli.options import add_json_option
from fsmcron.flow.config import Config
from fsmcron.flow.document import Invalid
from fsmcron.flow.folder import Folder, assign_ids
from fsmcron.flow.load import FlowFile, load_config, load_flow
from fsmcron.flow.machine import Machine
from fsmcron.flow.validation import unknown_leaders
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
    files = [file for path in paths if path not in configs for file in _flow_files(path)]
    if not paths:
        files = Folder(home.flows, unsupported_settings).scan()
        configs = [home.config] if os.path.lexists(home.config) else []
    found = {path: _read_config(path)[1] for path in configs}
    machine = Machine(_read_config(configs[0] if configs else home.config)[0])
    assigned = assign_ids(files, {})
    for file, problems in assigned.values():
        found[file.path] = problems + ([] if args.portable else machine.problems(file))
        if file.flow and not paths:
            found[file.path] += unknown_leaders(file.flow, assigned)
    broken = {path: problems for path, problems in sorted(found.items()) if problems}
    if args.json:
        terminal.print_json_lines(
            {"file": encodable(path), "problem": encodable(problem)}
            for path, problems in broken.items()
            for problem in problems
        )
    else:
        for path, problems in broken.items():
            print("\n".join(plain(f"{path}: {problem}") for problem in problems))
        print(f"{plural(len(found), 'file')} checked, {len(broken)} with problems.")
    return 1 if broken else 0


def _flow_files(path: str) -> list[FlowFile]:
    return (
        Folder(path, unsupported_settings).scan()
        if os.path.isdir(path)
        else [load_flow(path, unsupported_settings)]
    )


def _read_config(path: str) -> tuple[Config, list[str]]:
    try:
        return load_config(path), []
    except Invalid as error:
        return Config(), [problem.removeprefix(f"{path}: ") for problem in error.problems]
