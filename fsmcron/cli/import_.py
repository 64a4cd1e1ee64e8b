"""Turn a crontab into flow files that behave as cron did. They start paused, so nothing runs twice.

The crontab is not changed. Each line that cannot be carried over is listed, and if a job is among
them the exit status is 1. A line that was imported before is left as it is.

examples:
  fsmcron import crontab
  fsmcron import crontab saved.txt
  ssh old-box crontab -l | fsmcron import crontab -
"""

import argparse
import os
import subprocess
from itertools import count
from typing import Any

from fsmcron.agents.vendor import unsupported_settings
from fsmcron.base import limits
from fsmcron.base.disk import write_durably
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import plain, plural
from fsmcron.cli.options import add_json_option, program
from fsmcron.control.caller import current_caller
from fsmcron.control.requests import submit
from fsmcron.core.inputs import Pause
from fsmcron.flow import crontab
from fsmcron.flow.config import Config
from fsmcron.flow.crontab import Entry, Leftover
from fsmcron.flow.env_file import read_env_file
from fsmcron.flow.folder import Folder, assign_ids
from fsmcron.flow.load import FlowFile, stem
from fsmcron.flow.machine import Machine
from fsmcron.flow.new_file import checked, write_flow
from fsmcron.flow.spec import Flow
from fsmcron.flow.warnings import find_warnings
from fsmcron.log.reader import Log
from fsmcron.views import terminal


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", choices=["crontab"])
    parser.add_argument(
        "file", nargs="?", metavar="FILE", help="- is standard input; default: crontab -l"
    )
    parser.add_argument(
        "--system", action="store_true", help="its lines name a user; assumed under /etc"
    )
    add_json_option(parser)
    # Or argparse would settle for no FILE as soon as it met an option after `crontab`.
    parser.parse_args = parser.parse_intermixed_args  # type: ignore[method-assign]


def run(args: argparse.Namespace, home: Home) -> int:
    path = os.path.abspath(args.file or "-")
    is_system = args.system or path == "/etc/crontab" or path.startswith("/etc/cron.d/")
    user = current_caller(home).name if is_system else None
    lines = list(crontab.read_crontab(_read(args.file), user))
    home.create()
    importer = _Importer(home)
    results = [importer.take(line) if isinstance(line, Entry) else line for line in lines]
    importer.write()
    importer.review()
    left = [each for each in results if isinstance(each, Leftover)]
    if args.json:
        terminal.print_json_lines(
            {"line": each.line, "flow": None, "text": each.text, "reason": each.reason}
            if isinstance(each, Leftover)
            else each
            for each in results
        )
    else:
        jobs = [each for each in results if isinstance(each, dict)]
        _print(jobs, left, home)
        _print_next_step(jobs, args)
    return 1 if any(each.is_job for each in left) else 0


class _Importer:
    def __init__(self, home: Home) -> None:
        self._home = home
        files = Folder(home.flows, unsupported_settings).scan()
        ids = (*assign_ids(files, {}), *(stem(file.path) for file in files))
        # Lower case, because a Mac's disk takes Backup.json for backup.json.
        self._taken = {id.lower() for id in (*ids, *Log.open(home).state.jobs)}
        self._earlier: dict[str, list[str]] = {}
        for file in files:
            if file.id and file.flow and file.flow.schedule and not file.flow.is_agent:
                key = _likeness(file.flow, _variables_of(file.flow))
                self._earlier.setdefault(key, []).append(file.id)
        self._env_files: dict[str, str] = {}
        self._new: list[dict[str, Any]] = []
        self._rows: list[tuple[Entry, FlowFile, dict[str, Any]]] = []

    def take(self, entry: Entry) -> dict[str, Any] | Leftover:
        wanted = crontab.suggested_id(entry)
        ids = (f"{wanted}-{n}" if n > 1 else wanted for n in count(1))
        id = next(id for id in ids if id not in self._taken)
        text = crontab.env_file_text(entry.variables)
        env_file = self._env_files.get(text) or self._free_env_file(id)
        values = crontab.flow_values(entry, id, env_file)
        try:
            file = checked(self._home.flows, values, unsupported_settings)
        except UserError as error:
            return Leftover(entry.line, entry.text, str(error))
        assert file.flow is not None
        if same := self._earlier.get(_likeness(file.flow, entry.variables)):
            id, is_new = same.pop(0), False
        else:
            self._taken.add(id)
            self._env_files[text], is_new = env_file, True
            self._new.append(values)
        row: dict[str, Any] = {"line": entry.line, "flow": id, "cron": entry.times, "new": is_new}
        row |= {"problems": [], "warnings": []}
        if is_new:
            self._rows.append((entry, file, row))
        return row

    def write(self) -> None:
        by = current_caller(self._home)
        for values in self._new:
            submit(self._home, Pause(by, values["id"], ahead=True))
        for text, path in self._env_files.items():
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            write_durably(path, text.encode())
        for values in self._new:
            write_flow(self._home.flows, values)

    def review(self) -> None:
        """Note in each new flow's row what stands in its way. Its env file must be written."""
        machine = Machine(Config())
        for entry, file, row in self._rows:
            missing = crontab.entry_problem(entry)
            row["problems"] += filter(None, [*machine.problems(file), missing])
            row["warnings"] += find_warnings([file]).get(file.path, [])
            row["warnings"] += crontab.entry_warnings(entry)

    def _free_env_file(self, id: str) -> str:
        paths = (f"{self._home.path}/env/{id}{f'.{n}' if n > 1 else ''}.env" for n in count(1))
        return next(path for path in paths if not os.path.lexists(path))


def _likeness(flow: Flow, variables: dict[str, str]) -> str:
    """What is the same for a line and for the flow that was made of it."""
    when = flow.schedule and (flow.schedule.cron, flow.schedule.timezone)
    return repr((when, flow.command, sorted(variables.items())))


def _variables_of(flow: Flow) -> dict[str, str]:
    try:
        return read_env_file(flow.context.env_file) if flow.context.env_file else {}
    except UserError:
        return {}


def _read(path: str | None) -> str:
    if path is None:
        try:
            done = subprocess.run(["crontab", "-l"], stdin=subprocess.DEVNULL, capture_output=True)
        except FileNotFoundError:
            raise UserError("crontab is not on PATH; name a file to import") from None
        if done.returncode:
            raise UserError(f"crontab -l: {done.stderr.decode(errors='replace').strip()}")
        data = done.stdout
    else:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            data = file.read(limits.FILE_BYTES + 1)
    if len(data) > limits.FILE_BYTES or data.count(b"\n") > limits.LINES:
        raise UserError(
            f"a crontab is limited to {limits.FILE_BYTES >> 20} MiB and {limits.LINES} lines"
        )
    return data.decode("utf-8-sig", errors="replace")


def _print(jobs: list[dict[str, Any]], left: list[Leftover], home: Home) -> None:
    if jobs:
        rows = (
            (str(job["line"]), job["flow"], job["cron"], "" if job["new"] else "imported before")
            for job in jobs
        )
        terminal.print_table(("LINE", "FLOW", "SCHEDULE", ""), rows)
        print()
    for each in left:
        print(
            terminal.paint(
                plain(f"Line {each.line} is not carried over: {each.reason}"), terminal.YELLOW
            )
        )
        print(f"  {plain(each.text)}")
    for job in jobs:
        notes = [f"cannot work here yet: {each}" for each in job["problems"]]
        for note in notes + [f"needs a look: {each}" for each in job["warnings"]]:
            sentence = f"Line {job['line']} ({job['flow']}) {note}"
            print(terminal.paint(plain(sentence), terminal.YELLOW))
    written = plural(sum(job["new"] for job in jobs), "paused flow")
    print(plain(f"Wrote {written} in {home.flows}."))


def _print_next_step(jobs: list[dict[str, Any]], args: argparse.Namespace) -> None:
    """Only for a job that can work, since whoever follows it loses the line in cron."""
    if job := next((job for job in jobs if job["new"] and not job["problems"]), None):
        print(plain(f"To move one, such as {job['flow']}, try it:"))
        print(plain(f"  {program(args)} run {job['flow']} --force --wait"))
        print(plain(f"Only if that works, remove its line ({job['line']}) from cron, and run:"))
        print(plain(f"  {program(args)} resume {job['flow']}"))
