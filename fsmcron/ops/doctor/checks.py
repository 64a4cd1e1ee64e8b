"""Check a home, from this process's environment. Each problem comes with its remedy."""

import os
import re
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property

from fsmcron.agents.readiness import Finding, output_of
from fsmcron.agents.vendor import agent_names
from fsmcron.base import platform
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import encodable, plural
from fsmcron.control.lookup import flow_files
from fsmcron.core.state import State
from fsmcron.flow.config import Config
from fsmcron.flow.load import FlowFile, load_config
from fsmcron.flow.machine import Machine
from fsmcron.flow.spec import Flow
from fsmcron.flow.validation import unknown_leaders
from fsmcron.flow.variables import own_variables
from fsmcron.flow.warnings import find_warnings
from fsmcron.log.reader import Log
from fsmcron.ops.directories import in_each_directory, missing_directories
from fsmcron.ops.doctor import alerting, delivery, installation, sandboxing
from fsmcron.ops.doctor.agent import check_agent
from fsmcron.ops.doctor.needs import unmet_needs
from fsmcron.ops.doctor.protected import protected_paths
from fsmcron.ops.doctor.results import Result, Rows, Status
from fsmcron.ops.missing_grants import job_warnings, missing_grants
from fsmcron.ops.service import installed_service
from fsmcron.runner import worktrees
from fsmcron.views.status import flow_faults

OLDEST_TMUX = (3, 2)
AGENTS_AT_ONCE = 4


def examine(home: Home, *, send_alert: bool = False) -> list[Result]:
    flow_checks = FlowChecks(home)
    checks: dict[str, Callable[[], Rows]] = {
        "home": lambda: installation.check_home(home),
        "disk": lambda: installation.check_disk(home),
        "log": lambda: installation.check_log(home),
        "keeper": installation.check_keeper,
        "config": flow_checks.settings,
        "flows": flow_checks.flows,
        "access": flow_checks.access,
        "agents": flow_checks.agents,
        "sandbox": flow_checks.sandbox,
        "tmux": flow_checks.tmux,
        "alerts": lambda: alerting.check(
            home, flow_checks.config, flow_checks.specs, send=send_alert
        ),
        "worktrees": flow_checks.worktrees,
        "delivery": flow_checks.delivery,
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


class FlowChecks:
    """The checks that depend on the flows and config.json, which are read once for them all."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self.config, self._config_error = Config(), None
        try:
            self.config = load_config(home.config)
        except UserError as error:
            self._config_error = str(error)

    @cached_property
    def _files(self) -> dict[str, tuple[FlowFile, list[str]]]:
        state = State()
        with suppress(UserError, OSError):  # the check of the log says what is wrong with it
            state = Log.open(self._home).state
        return flow_files(self._home, state)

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
    def _path_remedy(self) -> str:
        """How the daemon gets a new PATH. A service keeps its own through a restart."""
        command = "service install" if installed_service(self._home) else "restart"
        return f"then, from a shell that finds it, run fsmcron {command}"

    def settings(self) -> Rows:
        if self._config_error:
            yield "problem", self._config_error, "correct it; a daemon will not start until then"
        elif os.path.exists(self._home.config):
            yield "ok", "config.json is valid", ""

    def flows(self) -> Rows:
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
                faults += unmet_needs(each, file.env or {}, self._path_remedy)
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

    def access(self) -> Rows:
        """Notes, since there is no asking whether a person has allowed it already."""
        if platform.IS_MAC:
            yield from (("note", *each) for each in protected_paths(self._home, self.specs))

    def agents(self) -> Rows:
        """A sandbox that cannot start for anyone is told once, by its own check."""
        for each in (each for _, findings in self._checkups for each in findings):
            if not (self._sandbox_obstacle and sandboxing.is_refusal(each)):
                yield "ok" if each.ok else "problem", each.what, each.remedy
        if not self._checkups:
            there = [agent for agent in agent_names() if shutil.which(agent)]
            yield "ok", f"no flow uses one yet; on PATH: {', '.join(there) or 'none'}", ""

    def sandbox(self) -> Rows:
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
            cases.setdefault(repr((case, self._env_of(f))), []).append(f)
        with ThreadPoolExecutor(AGENTS_AT_ONCE) as pool:
            return list(pool.map(lambda flows: (flows, self._agent(flows[0])), cases.values()))

    def _agent(self, flow: Flow) -> list[Finding]:
        return check_agent(self._home, self.config, flow, self._env_of(flow))

    def _env_of(self, flow: Flow) -> dict[str, str]:
        """The values of its `context.env`, which the definition leaves out."""
        file = self._files.get(flow.id or "")
        return (file and file[0].env) or {}

    def delivery(self) -> Rows:
        """By the code that asks before each run, in the flow's directory and with its variables."""
        for file, _ in self._files.values():
            if not (file.flow and file.flow.pull_request):
                continue
            for flow in in_each_directory(file.flow):
                with suppress(UserError, OSError):  # the check of the flows names what is missing
                    yield delivery.access(flow, own_variables(flow, file.env or {}))

    def tmux(self) -> Rows:
        lack: Status = "problem" if any(flow.interactive for flow in self.specs) else "note"
        remedy = f"for interactive flows, install tmux 3.2 or later; {self._path_remedy}"
        version = (output_of(["tmux", "-V"], os.environ) or "").strip()
        numbers = re.search(r"(\d+)\.(\d+)", version)
        if not version:
            yield lack, "tmux is not on PATH", remedy
        elif numbers and tuple(map(int, numbers.groups())) < OLDEST_TMUX:
            yield lack, f"{version} is too old", remedy
        else:
            yield "ok", version, ""

    def worktrees(self) -> Rows:
        if kept := [t for _, t in worktrees.records(self._home, "kept") if os.path.exists(t.path)]:
            yield (
                "note",
                f"{plural(len(kept), 'worktree')} kept, with work",
                "see fsmcron worktrees",
            )


def _fault_remedy(id: str, fault: str) -> str:
    if fault.endswith("circuit breaker"):
        return f"mend what fsmcron why {id} shows, and then run fsmcron resume {id}"
    return f"see fsmcron why {id}"
