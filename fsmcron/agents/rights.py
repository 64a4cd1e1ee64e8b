"""Work out a run's policy, from its flow, the other flows and what is on the machine."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property

import fsmcron
from fsmcron.agents.settings_commands import commands_in
from fsmcron.agents.task import AgentTask
from fsmcron.agents.vendor import unsupported_settings, vendor, vendors
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.flow.config import Config, Hook
from fsmcron.flow.folder import Folder
from fsmcron.flow.load import load_config
from fsmcron.flow.spec import Flow
from fsmcron.log.reader import Log
from fsmcron.sandbox import places
from fsmcron.sandbox.policy import Access, Policy, access_in, ancestry, real_path, real_paths
from fsmcron.sandbox.repository import Repository, repository_at
from fsmcron.sandbox.scripts import named_scripts
from fsmcron.sandbox.session import Folders, Sandbox
from fsmcron.sandbox.wrapper import obstacle


class Rights:
    """Those of a run that is in `directory`, and has `scratch` for its temporary files."""

    def __init__(
        self,
        task: AgentTask,
        environment: Mapping[str, str],
        directory: str,
        scratch: str,
        log: Log | None = None,
    ) -> None:
        self._task, self._environment, self._log = task, environment, log
        self._directory, safety = real_path(directory), task.flow.safety
        self._may_edit = safety.tier == "standard" or vendor(task.flow.agent).may_edit(task.flow)
        self._home = Home(environment.get("FSMCRON_HOME"))
        self.folders = Folders(
            task.folder, scratch, f"{self._home.caches}/{places.cache_name(task.flow.id)}"
        )

    def sandbox(self, policy: Policy | None = None) -> Sandbox:
        return Sandbox(policy or self.policy, self._repository, self.folders, self._environment)

    @cached_property
    def policy(self) -> Policy:
        """Each step narrows the last, but for what the flow itself grants."""
        task, flow, grants = self._task, self._task.flow, self._task.flow.safety.grants
        granted = real_paths(grants.write if flow.is_sandboxed else ())
        read = real_paths(grants.read)
        paths: dict[str, Access] = dict.fromkeys(real_paths(self._readable()), "read")
        paths |= dict.fromkeys((*real_paths(self._writable()), *granted), "write")
        for path in real_paths(self._hidden()):
            is_revealed = path in granted or any(each in read for each in ancestry(path))
            if os.path.exists(path) and not is_revealed:
                paths[path] = "none"
        paths[real_path(self._home.path)] = "none"
        paths |= {path: "read" for path in read if access_in(paths, path) == "none"}
        protected = sorted({*real_paths(self._protected(paths))} - {*granted})
        never_granted = real_paths((self._home.flows, self._home.config, *self._files))
        for path in (*protected, *never_granted):
            if access_in(paths, path) == "write":
                paths[path] = "read"
        if not flow.is_sandboxed:
            return Policy(self._directory, paths, withheld=task.withheld)
        outside = vendor(flow.agent).outside_commands(flow)
        return Policy(self._directory, paths, grants.network, outside, task.withheld)

    def _readable(self) -> Iterator[str | None]:
        yield from (self._directory, self._task.run_folder, self.folders.shell)
        yield from map(self._environment.get, ("FSMCRON_FLOW_DIR", "FSMCRON_WORKTREE"))

    def _writable(self) -> Iterator[str | None]:
        yield from (self._task.state_folder, self.folders.outbox, self.folders.scratch)
        if not self._task.has_sandbox:
            yield self._task.cursor_file
        if self._may_edit:
            yield from (self._directory, self.folders.cache)
            yield self._environment.get("FSMCRON_WORKTREE")
            yield from (self._repository.common, self._repository.own) if self._repository else ()

    def _hidden(self) -> Iterator[str | None]:
        yield from places.credential_stores(self._environment)
        yield from (path for each in vendors() for path in each.login_files(self._environment))
        yield from (flow.context.env_file for flow, _ in self._flows)

    def _protected(self, paths: dict[str, Access]) -> Iterator[str | None]:
        """Whatever fsmcron, git or an agent would later run or obey, outside any sandbox."""
        if not self._may_edit:
            return
        environment = self._environment
        settings = [path for each in vendors() for path in each.user_settings(environment)]
        own = (*places.in_user_home(places.STARTUP_FILES, environment), *settings)
        yield from filter(os.path.exists, own)
        yield from (sys.prefix, os.path.dirname(fsmcron.__file__))
        yield from self._repository.protected() if self._repository else ()
        for directory in self._projects(paths):
            found = [f"{directory}/{n}" for each in vendors() for n in each.project_settings]
            yield from found
            for command in commands_in((*found, *settings)):
                folders = (each.project_variable for each in vendors() if each.project_variable)
                variables = {**environment, **dict.fromkeys(folders, directory)}
                yield from named_scripts(command, directory, variables)
        yield from self._named_by_flows()

    def _projects(self, paths: dict[str, Access]) -> set[str]:
        """The folders, of those that it can write, in which some agent looks for settings."""
        starts = (
            self._directory,
            *(it for flow, _ in self._flows for it in flow.context.directories),
        )
        folders = {each for start in real_paths(starts) for each in ancestry(start)}
        return {each for each in folders if access_in(paths, each) == "write"}

    def _named_by_flows(self) -> Iterator[str | None]:
        user, config = os.path.expanduser("~"), self._config
        hooks = (each.command for each in config.destinations.values() if isinstance(each, Hook))
        for command in filter(None, (config.health_check, *hooks)):
            yield from named_scripts(command, user, self._environment)
        seen = set()
        for flow, folder in self._flows:
            directories = {*(flow.context.directories or [user])}
            directories |= {self._directory} if flow is self._task.flow else set()
            variables = {**self._environment, "FSMCRON_FLOW_DIR": folder}
            outside = [pattern.partition("*")[0] for pattern in flow.safety.grants.outside]
            for command in (*flow.commands, *outside):
                if (key := (str(command), *directories, folder)) not in seen:
                    seen.add(key)
                    for each in directories:
                        yield from named_scripts(command, each, variables | {"PWD": each})
            yield flow.prompt_file

    @cached_property
    def _repository(self) -> Repository | None:
        return repository_at(self._directory) if self._may_edit else None

    @cached_property
    def _config(self) -> Config:
        with suppress(UserError):
            return load_config(self._home.config)
        return Config()

    @cached_property
    def _files(self) -> dict[str, Flow | None]:
        folder = Folder(self._home.flows, unsupported_settings)
        files = {file.real_path: file.flow for file in folder.scan()}
        # Front matter would make a flow of any Markdown file that is linked in.
        return {file.real_path: None for file in folder.others} | files

    @cached_property
    def _flows(self) -> list[tuple[Flow, str]]:
        """Each with its file's folder. The log also has jobs, and flows whose files are broken."""
        logged = (self._log or Log.open(self._home)).state.flows.values()
        return [
            (self._task.flow, self._environment.get("FSMCRON_FLOW_DIR", "")),
            *((flow, os.path.dirname(path)) for path, flow in self._files.items() if flow),
            *((flow.spec, flow.directory) for flow in logged if flow.spec),
        ]


def all_mount_points(policy: Policy, git_directory: str | None) -> list[str]:
    return [path for each in vendors() for path in each.mount_points(policy, git_directory)]


def sandbox_obstacle(task: AgentTask, environment: Mapping[str, str]) -> str | None:
    """Why the run or its checks could not be confined here, with the remedy."""
    flow, programs = task.flow, vendor(task.flow.agent).sandbox_programs
    has_confined_check = any(map(flow.confines, flow.checks))
    is_needed = has_confined_check or (task.has_sandbox and programs is not None)
    return obstacle(environment, programs or ()) if is_needed else None
