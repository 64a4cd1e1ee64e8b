"""Tell the core what the home's files say, where that differs from what it already knows."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress

from fsmcron.agents.environment import login_of
from fsmcron.agents.vendor import unsupported_settings
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import encodable
from fsmcron.control.lookup import owners
from fsmcron.core.inputs import Configure, Define, Input, SeeZone, Undefine
from fsmcron.core.state import State
from fsmcron.flow.config import Config
from fsmcron.flow.folder import Folder, assign_ids
from fsmcron.flow.load import FlowFile, load_config
from fsmcron.flow.machine import Machine
from fsmcron.flow.spec import Flow
from fsmcron.flow.stored import version_of
from fsmcron.flow.variables import own_variables
from fsmcron.schedule.tzdb import load_zone, machine_zone_name

LONGEST_ERROR = 2000


class HomeFiles:
    """It also keeps, in memory only, the secrets that the log must not have."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._folder = Folder(home.flows, unsupported_settings)
        self.config = Config()
        self.env: dict[str, dict[str, str]] = {}
        self.linked: set[str] = set()
        self.needed: set[str] = set()  # other paths that flows depend on
        self.awaits_machine = False

    def read_config(self) -> Configure:
        """A broken file leaves the last good settings in force."""
        try:
            self.config = load_config(self._home.config)
        except UserError as error:
            return Configure(error=_loggable(str(error)))
        return Configure(self.config.without_secrets())

    def read_flows(
        self, state: State, only: Callable[[str, Flow | None], bool] = lambda *_: True
    ) -> Iterator[Input]:
        assigned = assign_ids(self._folder.scan(), owners(state))
        machine, own_folder = Machine(self.config), os.path.realpath(self._home.flows)
        self.linked, self.needed, self.awaits_machine = set(), set(), False
        zones = set()
        for id, (file, problems) in assigned.items():
            if not only(id, file.flow):
                continue
            if not problems and (problems := machine.problems(file)):
                self.awaits_machine = True
            if file.real_path != f"{own_folder}/{file.path.rpartition('/')[2]}":
                self.linked.add(file.real_path)
                self.needed.add(file.path)
            if spec := file.flow:
                paths = spec.context.working_directory, spec.context.env_file, spec.prompt_file
                self.needed.update(filter(None, paths))
            if file.env:
                self.env[id] = file.env
            schedule = file.flow.schedule if file.flow else None
            if schedule and schedule.timezone and schedule.timezone not in zones:
                zones.add(schedule.timezone)
                yield SeeZone(load_zone(schedule.timezone))
            if change := _change(state, id, file, problems):
                yield change
        for id, flow in state.flows.items():
            if id not in assigned and flow.exists and not flow.job and only(id, None):
                yield Undefine(id)


def see_machine_zone() -> SeeZone:
    return SeeZone(load_zone(machine_zone_name()), machine=True)


def _change(state: State, id: str, file: FlowFile, problems: list[str]) -> Define | None:
    source = _loggable(file.path.rpartition("/")[2])
    directory = sys.intern(_loggable(file.real_path.rpartition("/")[0]))
    error = _loggable(f"{source}: {'; '.join(problems)}") if problems else None
    known, login = state.flows.get(id), _login(file)
    if known and known.exists and not file.env:
        was = (known.spec, known.error, known.source, known.directory, known.login)
        if was == (file.flow, error, source, directory, login):
            file.flow = known.spec  # one copy in memory, not two
            return None
    version = version_of(file.flow, file.modified_ns if file.env else 0) if file.flow else ""
    return Define(id, file.flow, error, source, directory, version, login)


def _login(file: FlowFile) -> str:
    context = file.flow.context if file.flow and file.flow.is_agent else None
    if file.flow and context and (context.env or context.env_file or context.pass_env):
        with suppress(UserError):  # a bad env_file is among the file's problems
            return login_of(file.flow, own_variables(file.flow, file.env or {}))
    return ""


def _loggable(text: str) -> str:
    return encodable(text[:LONGEST_ERROR])
