"""Tell the core what the home's files say, where that differs from what it already knows."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from msgspec import Struct

from fsmcron.agents.environment import logins_of
from fsmcron.agents.vendor import unsupported_settings
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import encodable
from fsmcron.base.threads import ask
from fsmcron.control.lookup import owners
from fsmcron.core.inputs import Configure, Define, Input, SeeFolder, SeeZone, Undefine
from fsmcron.core.state import State
from fsmcron.core.values import Logins
from fsmcron.flow.config import Config
from fsmcron.flow.folder import Folder, assign_ids
from fsmcron.flow.load import FlowFile, load_config, problem_of
from fsmcron.flow.machine import Machine
from fsmcron.flow.spec import Flow
from fsmcron.flow.stored import version_of
from fsmcron.schedule.tzdb import load_zone, machine_zone_name
from fsmcron.schedule.zone import Zone

LONGEST_ERROR = 2000


Filter = Callable[[str, Flow | None], bool]


class Survey(Struct):
    """The flows folder as it was found. `flows` has each id's file, problems and logins.

    `needed` and `directories` are the other paths that the flows depend on. If it
    `awaits_machine`, something may come right with no change to a file.
    """

    folder_error: str | None = None
    flows: dict[str, tuple[FlowFile, list[str], Logins]] = {}
    zones: dict[str, Zone] = {}
    linked: set[str] = set()
    needed: set[str] = set()
    directories: set[str] = set()
    awaits_machine: bool = False

    def refuse(self, id: str, problem: str) -> None:
        """The flow's file counts as broken until it is edited."""
        file = self.flows[id][0]
        file.flow, file.problems = None, [problem]
        self.flows[id] = file, file.problems, ()


def _all(id: str, spec: Flow | None) -> bool:
    return True


class HomeFiles:
    """It also keeps, in memory only, the secrets that the log must not have.

    `load_config` and `survey` touch the disk and not the state, so any thread may call them.
    """

    def __init__(self, home: Home) -> None:
        self._home = home
        self._folder = Folder(home.flows, unsupported_settings)
        self.config = Config()
        self.env: dict[str, dict[str, str]] = {}

    def read_config(self) -> Configure:
        return self.take_config(self.load_config())

    def read_flows(self, state: State, only: Filter = _all) -> Iterator[Input]:
        return self.changes(state, self.survey(owners(state), self.config, only), only)

    def load_config(self) -> Config | UserError:
        try:
            return ask(load_config, self._home.config)
        except UserError as error:
            return error
        except Exception as error:
            return UserError(f"{self._home.config}: {problem_of(error)}")

    def take_config(self, loaded: Config | UserError) -> Configure:
        """A broken file leaves the last good settings in force."""
        if isinstance(loaded, UserError):
            return Configure(error=_loggable(str(loaded)))
        self.config = loaded
        return Configure(loaded.without_secrets())

    def survey(self, owners: Mapping[str, str], config: Config, only: Filter = _all) -> Survey:
        try:
            assigned = assign_ids(self._folder.scan(owners, must_exist=bool(owners)), owners)
        except Exception as error:
            return Survey(_loggable(problem_of(error)), awaits_machine=True)
        wanted = {id: each for id, each in assigned.items() if only(id, each[0].flow)}
        survey, machine = Survey(awaits_machine=self._folder.has_unread), Machine(config)
        machine.look_ahead(file for file, _ in wanted.values())
        for id, (file, problems) in wanted.items():
            try:
                self._note_needs(survey, file)
                if not problems and (problems := machine.problems(file)):
                    survey.awaits_machine = True
                survey.flows[id] = file, problems, _logins(file, machine)
            except Exception as error:
                unread = FlowFile(file.path, real_path=file.real_path)
                survey.flows[id] = unread, [problem_of(error)], ()
        return survey

    def changes(self, state: State, survey: Survey, only: Filter = _all) -> Iterator[Input]:
        """While the folder cannot be read, its flows stay as they were, and the core holds them."""
        if survey.folder_error:
            yield SeeFolder(survey.folder_error)
            return
        yield from map(SeeZone, survey.zones.values())
        for id, (file, problems, logins) in survey.flows.items():
            if file.env:
                self.env[id] = file.env
            if change := _change(state, id, file, problems, logins):
                yield change
        for id, flow in state.flows.items():
            if id not in survey.flows and flow.exists and not flow.job and only(id, None):
                yield Undefine(id)
        if state.folder_error:  # last, so that no held slot starts on an outdated definition
            yield SeeFolder()

    def _note_needs(self, survey: Survey, file: FlowFile) -> None:
        if file.is_hard_linked:  # no watch on flows/ hears an edit through the other link
            survey.needed.add(file.path)
        if file.real_path != f"{self._folder.real_path}/{file.path.rpartition('/')[2]}":
            survey.linked.add(file.real_path)
            survey.needed.add(file.path)
        if spec := file.flow:
            if spec.context.env_file or spec.prompt_file:
                survey.needed.update(filter(None, (spec.context.env_file, spec.prompt_file)))
            if spec.context.working_directory:
                survey.directories.update(spec.context.directories)
            if (zone := spec.schedule and spec.schedule.timezone) and zone not in survey.zones:
                survey.zones[zone] = load_zone(zone)


def see_machine_zone() -> SeeZone:
    return SeeZone(load_zone(machine_zone_name()), machine=True)


def _change(
    state: State, id: str, file: FlowFile, problems: list[str], logins: Logins
) -> Define | None:
    source = _loggable(file.path.rpartition("/")[2])
    directory = sys.intern(_loggable(file.real_path.rpartition("/")[0]))
    error = _loggable(f"{source}: {'; '.join(problems)}") if problems else None
    known = state.flows.get(id)
    if known and known.exists and not file.env:
        was = (known.spec, known.error, known.source, known.directory, known.logins)
        if was == (file.flow, error, source, directory, logins):
            file.flow = known.spec  # one copy in memory, not two
            return None
    version = version_of(file.flow, file.modified_ns if file.env else 0) if file.flow else ""
    return Define(id, file.flow, error, source, directory, version, logins)


def _logins(file: FlowFile, machine: Machine) -> Logins:
    context = file.flow.context if file.flow else None
    if file.flow and context and (context.env or context.env_file or context.pass_env):
        with suppress(UserError):  # a bad env_file is among the file's problems
            return logins_of(file.flow, machine.variables(file.flow, file.env or {}))
    return ()


def _loggable(text: str) -> str:
    return encodable(text[:LONGEST_ERROR])
