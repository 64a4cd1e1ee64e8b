"""What each vendor's module offers. It is imported only when that agent is used."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from fsmcron.agents.checkup import Finding
    from fsmcron.agents.run import Run
    from fsmcron.agents.task import AgentTask
    from fsmcron.core.values import Report
    from fsmcron.flow.spec import Flow

MODULES = {"claude": "claude.vendor", "codex": "codex", "gemini": "gemini"}


class Invocation(NamedTuple):
    """`env` is added to the agent's environment, and `files` are put in the run's folder.

    `note` says what a real run would add.
    """

    argv: list[str]
    env: dict[str, str] = {}
    files: dict[str, str] = {}
    note: str = ""


class Vendor(Protocol):
    TESTED_VERSION: str
    INSTALL: str

    def perform(self, run: "Run", prompt: str) -> "tuple[int, Report]":
        """Run the agent to its end, and return its exit status and report. Raises Refusal."""

    def preview(self, task: "AgentTask", prompt: str, environment: Mapping[str, str]) -> Invocation:
        """How it would be started, with no model called."""

    def reopen_argv(self, conversation: str, model: str | None) -> list[str]:
        """The command with which a person continues a conversation."""

    def readiness(self, flow: "Flow", environment: Mapping[str, str]) -> "Iterator[Finding]":
        """Its login, and whatever else would stop a run of this flow."""


def vendor(agent: str) -> Vendor:
    module: Vendor = import_module(f"fsmcron.agents.{MODULES[agent]}")
    return module
