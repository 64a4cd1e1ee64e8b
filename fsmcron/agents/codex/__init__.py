"""Codex, headless."""

import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from fsmcron.agents.vendor import Invocation, Vendor
from fsmcron.flow.spec import Flow
from fsmcron.sandbox.policy import Policy, is_inside

if TYPE_CHECKING:
    from fsmcron.agents.readiness import Finding
    from fsmcron.agents.records import Record
    from fsmcron.agents.run import Run
    from fsmcron.agents.task import AgentTask
    from fsmcron.agents.transcript import Piece
    from fsmcron.core.values import Report


class Codex(Vendor):
    title = "Codex"
    tested_version = "0.177.4"
    install = "npm install -g @openai/codex"
    key_variables = ("OPENAI_API_KEY", "CODEX_API_KEY")
    child_variables = (
        "CODEX_CI",
        "CODEX_SANDBOX",
        "CODEX_SANDBOX_NETWORK_DISABLED",
        "CODEX_SESSION_ID",
        "CODEX_THREAD_ID",
    )
    folder_variables = ("CODEX_HOME",)
    login_variables = (
        "CODEX_ACCESS_TOKEN",
        "CODEX_OSS_BASE_URL",
        "OPENAI_BASE_URL",
        "OPENAI_ORGANIZATION",
        "OPENAI_PROJECT",
        "AZURE_OPENAI_API_KEY",
    )
    project_settings = (".codex", ".agents")
    instructions = ("AGENTS.md", "AGENTS.override.md")
    sandbox_programs = None
    reports_quota = True
    efforts = ("minimal", "low", "medium", "high", "xhigh")

    def user_settings(self, environment: Mapping[str, str]) -> list[str]:
        return [config_folder(environment)]

    def login_files(self, environment: Mapping[str, str]) -> list[str]:
        folders = (config_folder(environment), f"{environment.get('HOME', '')}/.codex")
        names = ("auth.json", ".credentials.json", ".env", "shell_snapshots")
        return [f"{folder}/{name}" for folder in folders for name in names]

    def mount_points(self, policy: Policy, git_directory: str | None) -> list[str]:
        writable = filter(os.path.isdir, policy.having("write"))
        roots = (it for it in writable if is_inside(policy.directory, it) or "/.git/" in f"{it}/")
        return [
            f"{root}/{name}" for root in roots for name in (".aws", ".git", ".codex", ".agents")
        ]

    def keys_read(self, environment: Mapping[str, str]) -> tuple[str, ...]:
        from fsmcron.agents.codex.config import key_variable

        return tuple(filter(None, [key_variable(environment)]))

    def perform(self, run: "Run", prompt: str) -> "tuple[int, Report]":
        from fsmcron.agents.codex.headless import perform

        return perform(run, prompt)

    def handshake(self, run: "Run", prompt: str) -> None:
        from fsmcron.agents.codex.headless import handshake

        handshake(run, prompt)

    def preview(self, task: "AgentTask", prompt: str, environment: Mapping[str, str]) -> Invocation:
        from fsmcron.agents.codex.headless import preview

        return preview(task, prompt, environment)

    def readiness(self, flow: Flow, environment: Mapping[str, str]) -> "Iterator[Finding]":
        from fsmcron.agents.codex.config import readiness

        return readiness(flow, environment)

    def transcript(self, record: "Record") -> "Iterator[Piece]":
        from fsmcron.agents.codex.transcript import pieces

        return pieces(record)

    def reopen(self, run: "Run") -> "tuple[int, Report]":
        from fsmcron.agents.codex.reopened import reopen

        return reopen(run)


def config_folder(environment: Mapping[str, str]) -> str:
    return environment.get("CODEX_HOME") or f"{environment.get('HOME', '')}/.codex"


VENDOR = Codex()
