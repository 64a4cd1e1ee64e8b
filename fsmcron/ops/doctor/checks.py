"""Check a home, from this process's environment. Each problem comes with its remedy."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cache, cached_property
from tempfile import TemporaryDirectory
from typing import Literal

from msgspec import Struct

from fsmcron.agents.readiness import Finding, output_of
from fsmcron.agents.vendor import agent_names, unsupported_settings
from fsmcron.base import platform
from fsmcron.base.children import argv_of
from fsmcron.base.errors import UserError
from fsmcron.base.git import git
from fsmcron.base.home import Home
from fsmcron.base.text import encodable, plural
from fsmcron.core import health
from fsmcron.core.verdicts import process_failure
from fsmcron.flow.config import Config
from fsmcron.flow.folder import Folder, assign_ids
from fsmcron.flow.load import FlowFile, load_config
from fsmcron.flow.machine import Machine
from fsmcron.flow.spec import Flow
from fsmcron.flow.validation import unknown_leaders
from fsmcron.flow.variables import own_variables
from fsmcron.flow.warnings import find_warnings
from fsmcron.log.reader import Log
from fsmcron.ops.directories import in_each_directory, missing_directories
from fsmcron.ops.doctor import alerting, delivery, sandboxing
from fsmcron.ops.doctor.agent import check_agent
from fsmcron.ops.doctor.protected import protected_paths
from fsmcron.ops.missing_grants import job_warnings, missing_grants
from fsmcron.ops.service import installed_service
from fsmcron.runner import worktrees
from fsmcron.runner.exits import wait_for_exit
from fsmcron.runner.keepers import Keepers
from fsmcron.runner.launch import health_spec
from fsmcron.views.proof import verify
from fsmcron.views.status import flow_faults

LOW_DISK_BYTES = 500 * 2**20
PROOF_BYTES = 32 * 2**20
OLDEST_TMUX = (3, 2)
AGENTS_AT_ONCE = 4
ANOTHER_DIRECTORY = "set context.working_directory to a folder of yours"

# A note is worth knowing, and breaks no flow that exists.
Status = Literal["ok", "note", "problem"]
Found = Iterator[tuple[Status, str, str]]


class Result(Struct):
    check: str
    status: Status
    detail: str
    remedy: str | None = None


def examine(home: Home, *, send_alert: bool = False) -> list[Result]:
    exam = Exam(home)
    checks: dict[str, Callable[[], Found]] = {
        "home": exam.home,
        "disk": exam.disk,
        "log": exam.log,
        "keeper": exam.keeper,
        "config": exam.settings,
        "flows": exam.flows,
        "access": exam.access,
        "agents": exam.agents,
        "sandbox": exam.sandbox,
        "tmux": exam.tmux,
        "alerts": lambda: alerting.check(home, exam.config, exam.specs, send=send_alert),
        "worktrees": exam.worktrees,
        "delivery": exam.delivery,
    }
    results = []
    for name, check in checks.items():
        try:
            found = list(dict.fromkeys(check()))
        except (UserError, OSError) as error:
            found = [("problem", f"it cannot be checked: {error}", "mend that, and ask again")]
        results += [
            Result(name, status, encodable(what), encodable(fix) or None)
            for status, what, fix in found
        ]
    return results


class Exam:
    def __init__(self, home: Home) -> None:
        self._home = home
        self.config, self._config_error = Config(), None
        try:
            self.config = load_config(home.config)
        except UserError as error:
            self._config_error = str(error)

    @cached_property
    def _files(self) -> dict[str, tuple[FlowFile, list[str]]]:
        return assign_ids(Folder(self._home.flows, unsupported_settings).scan(), {})

    @cached_property
    def specs(self) -> list[Flow]:
        """The flows in files, and the jobs in the log if it can be read."""
        found = [file.flow for file, _ in self._files.values()]
        try:
            state = Log.open(self._home).state
        except (UserError, OSError):
            return list(filter(None, found))
        return list(filter(None, found + [state.flows[id].spec for id in sorted(state.jobs)]))

    @cached_property
    def _new_path(self) -> str:
        """How the daemon gets a new PATH. A service keeps its own through a restart."""
        command = "service install" if installed_service(self._home) else "restart"
        return f"then, from a shell that finds it, run fsmcron {command}"

    def home(self) -> Found:
        path = self._home.path
        if not os.path.lexists(path):
            yield "problem", f"there is no home at {path}", "run fsmcron init"
        elif not os.path.isdir(path):
            remedy = f"run mv -i {shlex.quote(path)} {shlex.quote(f'{path}.old')} && fsmcron init"
            yield "problem", f"{path} is not a folder, or leads to none", remedy
        elif shut := _shut_parts(path):
            yield "problem", f"parts of {path} cannot be written", _how_to_open(shut)
        elif os.stat(path).st_mode & 0o077:
            yield "problem", f"other users can enter {path}", f"run chmod 700 {shlex.quote(path)}"
        else:
            yield "ok", f"{path} is private", ""

    def disk(self) -> Found:
        if os.path.isdir(self._home.path):
            free = shutil.disk_usage(self._home.path).free
            if free < LOW_DISK_BYTES:
                remedy = "free some space, or lower retention.total_mb in config.json"
                yield "problem", f"only {free >> 20} MB are free", remedy
            else:
                yield "ok", f"{free / 2**30:.1f} GB are free", ""

    def log(self) -> Found:
        try:
            log = Log.open(self._home)
            records = plural(log.state.seq, "record")
            if sum(segment.size for segment in log.segments) > PROOF_BYTES:
                yield "ok", f"its {records} can be read; fsmcron replay --verify proves them", ""
            else:
                yield "ok", f"{records}, {verify(self._home).conclusion()}", ""
        except UserError as error:
            yield "problem", str(error), _log_remedy(str(error))

    def keeper(self) -> Found:
        """In a scratch home, so that no daemon takes the step's journal for a leftover."""
        with TemporaryDirectory(prefix="fsmcron-") as folder:
            (scratch := Home(folder)).create()
            with closing(Keepers(scratch, {})) as keepers:
                keepers.start(health_spec(scratch, "true", "doctor"))
                exit = wait_for_exit(scratch, "doctor", None)
        if failure := process_failure(exit, health.TIMEOUT_SECONDS):
            remedy = f"install fsmcron on a Python other than {sys.executable}, and report this"
            yield "problem", f"a keeper cannot run the command true: {failure.detail}", remedy
        else:
            yield "ok", "a keeper ran the command true", ""

    def settings(self) -> Found:
        if self._config_error:
            yield "problem", self._config_error, "correct it; a daemon will not start until then"
        elif os.path.exists(self._home.config):
            yield "ok", "config.json is valid", ""

    def flows(self) -> Found:
        machine, faults = Machine(self.config), []
        machine.look_ahead(file for file, _ in self._files.values())
        for id, (file, problems) in self._files.items():
            found = [*problems, *machine.problems(file)]
            found += unknown_leaders(file.flow, self._files) if file.flow else ()
            remedy = f"put that right, or edit {file.path}"
            # A missing agent or tmux is told once, by its own check.
            faults += [
                (f"{id}: {p}", remedy)
                for p in found
                if not re.match(r"(agent|interactive): \w+ is not on PATH", p)
            ]
            for each in () if found else in_each_directory(file.flow):
                faults += _unmet_needs(each, file.env or {}, self._new_path)
        try:
            state = Log.open(self._home).state
        except UserError:
            state = None
        for flow in state.flows.values() if state else ():
            if state and flow.exists and not flow.error:
                faults += [(f, _fault_remedy(flow.id, f)) for f in flow_faults(state, flow)]
        yield from (("problem", what, remedy) for what, remedy in dict.fromkeys(faults))
        files = [file for file, _ in self._files.values()]
        noted = find_warnings(files, self._home.flows, self._more_warnings)
        noted |= {str(f.id): job_warnings(f) for f in self.specs if f.id not in self._files}
        for where, warnings in noted.items():
            yield from (("note", f"{where}: {warning}", "") for warning in warnings)
        if not self._files:
            yield "note", "there are no flow files", "for an example, run fsmcron init"
        elif not faults:
            yield "ok", f"{plural(len(self._files), 'flow')}, with working directories in place", ""

    def _more_warnings(self, file: FlowFile) -> list[str]:
        return [*missing_grants(file, self.config), *missing_directories(file.flow)]

    def access(self) -> Found:
        """Notes, since there is no asking whether a person has allowed it already."""
        if platform.IS_MAC:
            yield from (("note", *each) for each in protected_paths(self._home, self.specs))

    def agents(self) -> Found:
        """A sandbox that cannot start for anyone is told once, by its own check."""
        for each in (each for _, findings in self._checkups for each in findings):
            if not (self._sandbox_obstacle and sandboxing.is_refusal(each)):
                yield "ok" if each.ok else "problem", each.what, each.remedy
        if not self._checkups:
            there = [agent for agent in agent_names() if shutil.which(agent)]
            yield "ok", f"no flow uses one yet; on PATH: {', '.join(there) or 'none'}", ""

    def sandbox(self) -> Found:
        if not (why := self._sandbox_obstacle):
            yield "ok", "it starts here", ""
            return
        what, _, remedy = why.partition("; ")
        if held := sandboxing.flows_stopped(self._checkups):
            yield "problem", f"{what}, so {sandboxing.named(held)} cannot run", remedy
        else:
            yield "note", f"{what}, but no flow needs it yet", remedy

    @cached_property
    def _sandbox_obstacle(self) -> str | None:
        return sandboxing.obstacle_for(self.specs)

    @cached_property
    def _checkups(self) -> sandboxing.Checkups:
        """Flows that would get the same answer are asked for once."""
        cases: dict[str, list[Flow]] = {}
        for f in (it for flow in self.specs for it in flow.agent_flows):
            case = (f.agent, f.interactive, f.safety, f.context, f.prompt, f.prompt_file, f.verify)
            cases.setdefault(repr(case), []).append(f)
        with ThreadPoolExecutor(AGENTS_AT_ONCE) as pool:
            return list(pool.map(lambda flows: (flows, self._agent(flows[0])), cases.values()))

    def _agent(self, flow: Flow) -> list[Finding]:
        file = self._files.get(flow.id or "")
        return check_agent(self._home, self.config, flow, (file and file[0].env) or {})

    def delivery(self) -> Found:
        """By the code that asks before each run, in the flow's directory and with its variables."""
        for file, _ in self._files.values():
            for flow in (
                in_each_directory(file.flow) if file.flow and file.flow.pull_request else ()
            ):
                with suppress(UserError, OSError):  # the check of the flows names what is missing
                    yield delivery.access(flow, own_variables(flow, file.env or {}))

    def tmux(self) -> Found:
        lack: Status = "problem" if any(flow.interactive for flow in self.specs) else "note"
        remedy = f"for interactive flows, install tmux 3.2 or later; {self._new_path}"
        version = (output_of(["tmux", "-V"], os.environ) or "").strip()
        numbers = re.search(r"(\d+)\.(\d+)", version)
        if not version:
            yield lack, "tmux is not on PATH", remedy
        elif numbers and tuple(map(int, numbers.groups())) < OLDEST_TMUX:
            yield lack, f"{version} is too old", remedy
        else:
            yield "ok", version, ""

    def worktrees(self) -> Found:
        if kept := [t for _, t in worktrees.records(self._home, "kept") if os.path.exists(t.path)]:
            yield (
                "note",
                f"{plural(len(kept), 'worktree')} kept, with work",
                "see fsmcron worktrees",
            )


def _shut_parts(home: str) -> list[str]:
    def is_open(path: str) -> bool:
        return os.access(path, os.R_OK | os.W_OK | os.X_OK)

    if not is_open(home):
        return [home]
    folders = (entry.path for entry in os.scandir(home) if entry.is_dir(follow_symlinks=False))
    # That one is for agents with no directory of their own, and is meant to be shut.
    return sorted(path for path in folders if not is_open(path) and path != Home(home).empty)


def _how_to_open(folders: list[str]) -> str:
    """Only root can take back a folder that is another user's, as after one call under sudo."""
    words = shlex.join(f"{path}/" for path in folders)  # the slash follows a link
    is_ours = all(os.stat(path).st_uid == os.getuid() for path in folders)
    take = "" if is_ours else f"sudo chown -R {os.getuid()} {words} && "
    return f"run {take}chmod -R u+rwX {words}"


def _log_remedy(error: str) -> str:
    """`repair` mends damage. It leaves alone a whole record that is too new, or wrong."""
    if "fsmcron repair" in error:
        return "run fsmcron stop && fsmcron repair && fsmcron start"
    if "upgrade fsmcron" in error:
        return "upgrade fsmcron, and then run fsmcron restart"
    return "run fsmcron stop, restore events/ from a backup, and run fsmcron start"


def _fault_remedy(id: str, fault: str) -> str:
    if fault.endswith("circuit breaker"):
        return f"mend what fsmcron why {id} shows, and then run fsmcron resume {id}"
    return f"see fsmcron why {id}"


def _unmet_needs(flow: Flow, env: dict[str, str], new_path: str) -> Iterator[tuple[str, str]]:
    directory = flow.context.directory or os.path.expanduser("~")
    path = own_variables(flow, env).get("PATH")
    if not os.access(directory, os.R_OK | os.X_OK):
        is_ours = os.path.isdir(directory) and os.stat(directory).st_uid == os.getuid()
        remedy = f"run chmod u+rx {shlex.quote(directory)}" if is_ours else ANOTHER_DIRECTORY
        yield f"{flow.id}: {directory} cannot be entered", remedy
    elif flow.context.worktree:
        try:
            git(directory, "rev-parse", "--git-dir")
        except UserError as error:
            yield f"{flow.id}: {error}", f"{ANOTHER_DIRECTORY}, inside a git repository"
    for command in flow.commands:
        program = _program_of(command) if isinstance(command, str) else argv_of(command)[0]
        if program and "/" not in program and not _can_run(program, path):
            then = "then add its folder to the PATH that the flow sets" if path else new_path
            yield f"{flow.id}: {program} is not on PATH", f"install it; {then}"


def _program_of(script: str) -> str | None:
    """The first word, where that can only be a command's name."""
    found = re.match(r"\s*(\w[\w.+-]*)(?:\s+[^\s(]|\s*$)", script)
    return found[1] if found else None


@cache
def _can_run(program: str, path: str | None) -> bool:
    """The shell is asked, since it also knows its own words."""
    environment = {**os.environ, "PATH": path} if path else os.environ
    return output_of(["/bin/sh", "-c", 'command -v "$0"', program], environment) is not None
