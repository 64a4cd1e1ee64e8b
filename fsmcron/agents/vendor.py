"""All that fsmcron knows about an agent is behind `Vendor`, and each folder here has one.

Loading a flow and reading a transcript use a vendor, so its `__init__` must be quick to import. It
leaves whatever starts a process to the modules that its methods import.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from fsmcron.base.errors import UserError, did_you_mean
from fsmcron.flow.spec import Flow

if TYPE_CHECKING:
    from fsmcron.agents.readiness import Finding
    from fsmcron.agents.records import Record
    from fsmcron.agents.run import Run
    from fsmcron.agents.task import AgentTask
    from fsmcron.agents.transcript import Piece
    from fsmcron.core.values import Report
    from fsmcron.sandbox.policy import Policy

# What agents call fsmcron's MCP server.
SERVER_NAME = "fsmcron"


class Invocation(NamedTuple):
    """`env` is added to the agent's environment, and `files` are put in the run's folder.

    `note` says what a real run would add.
    """

    argv: list[str]
    env: dict[str, str] = {}
    files: dict[str, str] = {}
    note: str = ""


class Vendor(ABC):
    """One agent's command-line program, which has the name of its folder."""

    title: str
    tested_version: str
    install: str
    # An inherited key silently moves a subscriber to metered billing, so a run must ask for these.
    key_variables: tuple[str, ...]
    # The agent sets these for its children. A run is not the child of whoever started the daemon.
    child_variables: tuple[str, ...]
    # These say where its settings and login are, so a service must keep them.
    folder_variables: tuple[str, ...]
    # Any others that choose which account is billed, or which service answers.
    login_variables: tuple[str, ...] = ()
    # This names the conversation that a child was started from.
    conversation_variable: str | None = None
    reports_dollars = False
    reports_quota = False
    # In a project, these hold hooks, MCP servers or rules. The variable names that project.
    project_settings: tuple[str, ...]
    project_variable: str | None = None
    # The files in a project that it takes as instructions.
    instructions: tuple[str, ...] = ()
    # Whether even `readonly` takes the operating system to enforce.
    needs_sandbox_to_read = True
    # What a sandbox needs on Linux besides bubblewrap, or None if the agent brings all of its own.
    sandbox_programs: tuple[str, ...] | None = ()
    filters_hosts = True
    efforts: tuple[str, ...] = ()

    @property
    def how_to_update(self) -> str:
        return f"install the tested version with {self.install}@{self.tested_version}"

    def unsupported(self, flow: Flow) -> Iterator[str]:
        """Each setting that it would ignore, as `field: cause`."""
        if flow.interactive:
            yield f"interactive: {flow.agent} runs headless only"
        if flow.safety.allowed_tools:
            yield f"safety.allowed_tools: {flow.agent} cannot add single tools to a tier"
        if flow.safety.denied_tools:
            yield f"safety.denied_tools: {flow.agent} cannot take single tools from a tier"

    @abstractmethod
    def user_settings(self, environment: Mapping[str, str]) -> list[str]:
        """The user's own files and folders of settings."""

    @abstractmethod
    def login_files(self, environment: Mapping[str, str]) -> list[str]:
        """Where it keeps its login, or other secrets."""

    def may_edit(self, flow: Flow) -> bool:
        """Whether the flow's `allowed_tools` let it edit files."""
        return False

    def allowed_pushes(self, flow: Flow) -> list[str]:
        """Patterns for the pushes that the flow's `allowed_tools` let out of the sandbox."""
        return []

    def outside_commands(self, flow: Flow) -> tuple[str, ...]:
        """Patterns for all that a sandboxed flow may run outside its sandbox."""
        return (*flow.safety.grants.outside, *self.allowed_pushes(flow))

    def mount_points(self, policy: "Policy", git_directory: str | None) -> list[str]:
        """Where its own sandbox puts an empty file or folder in the project, if there is none."""
        return []

    def literal(self, text: str) -> str:
        """Text for a prompt, from which it must take no orders of its own."""
        return text

    def keys_read(self, environment: Mapping[str, str]) -> tuple[str, ...]:
        """The variables that it would take a key from, as it is set up."""
        return self.key_variables

    @abstractmethod
    def perform(self, run: "Run", prompt: str) -> "tuple[int, Report]":
        """Run the agent to its end, and return its exit status and report.

        Raises Refusal, or CannotResume to be called again with no conversation.
        """

    def handshake(self, run: "Run", prompt: str) -> None:
        """Raise the Refusal that `perform` would, by the same code, and call no model."""
        self.preview(run.task, prompt, run.environment)

    @abstractmethod
    def preview(self, task: "AgentTask", prompt: str, environment: Mapping[str, str]) -> Invocation:
        """How it would be started, with no model called."""

    @abstractmethod
    def readiness(self, flow: Flow, environment: Mapping[str, str]) -> "Iterator[Finding]":
        """Its login, and whatever else would stop a run that the handshake does not show."""

    @abstractmethod
    def transcript(self, record: "Record") -> "Iterator[Piece]":
        """What a person should read of one record of its output."""

    @abstractmethod
    def reopen(self, run: "Run") -> "tuple[int, Report]":
        """As `perform`, with the same rights, but in the terminal and until a person exits it."""

    def calling_conversation(self, parents: Sequence[int]) -> str | None:
        """The conversation of this agent among these processes, if a job can start from a copy."""
        return None

    def register_server(self, command: Sequence[str]) -> None:
        """Give all of the user's sessions this MCP server, in place of any earlier one."""
        raise UserError(f"to register it with {self.title}, see fsmcron mcp install --print")

    def suggested_settings(self, inbox_command: str) -> tuple[str, dict[str, object]]:
        """A settings file of the user's, and what to merge into it to go with the MCP server."""
        return "", {}


@cache
def agent_names() -> tuple[str, ...]:
    folder = os.path.dirname(__file__)
    names = (name for name in os.listdir(folder) if os.path.exists(f"{folder}/{name}/__init__.py"))
    return tuple(sorted(names))


@cache
def vendor(agent: str) -> Vendor:
    if agent not in (names := agent_names()):
        raise UserError(f"{agent!r} is not one of {', '.join(names)}{did_you_mean(agent, names)}")
    found: Vendor = import_module(f"{__package__}.{agent}").VENDOR
    return found


def vendors() -> list[Vendor]:
    return [vendor(name) for name in agent_names()]


def unsupported_settings(flow: Flow) -> Iterator[str]:
    """Each setting that the flow's agent would ignore, as `field: cause`. It is refused on load."""
    try:
        agent = vendor(flow.agent)
    except UserError as error:
        yield f"agent: {error}"
        return
    if flow.safety.quota_percent and not (
        flow.fallback or any(map(_reads_quota, flow.agent_flows))
    ):
        who = flow.agent if flow.is_agent else "a command"
        yield f"safety.quota_percent: {who} reports no use of a subscription"
    if flow.is_agent:
        yield from agent.unsupported(flow)
        if (effort := flow.context.effort) and effort not in agent.efforts:
            yield f"context.effort: {flow.agent} takes {', '.join(agent.efforts) or 'none'}"
        for name in ("max_cost_usd", "daily_budget_usd"):
            if getattr(flow.safety, name) and not agent.reports_dollars:
                yield f"safety.{name}: {flow.agent} reports tokens and no cost"
        if agent.filters_hosts and (hosts := flow.safety.grants.network) and "*" not in hosts:
            yield from _unfiltered_fallbacks(flow)


def _unfiltered_fallbacks(flow: Flow) -> Iterator[str]:
    for index, name in enumerate(each.agent for each in flow.fallbacks):
        if name and name in agent_names() and not vendor(name).filters_hosts:
            why = f"with {name}, any entry opens the whole network"
            yield f"fallback[{index}]: it cannot honour safety.sandbox.network: {why}"


def _reads_quota(flow: Flow) -> bool:
    return flow.agent in agent_names() and vendor(flow.agent).reports_quota
