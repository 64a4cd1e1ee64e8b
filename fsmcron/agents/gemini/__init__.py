"""Gemini CLI, headless."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from fsmcron.agents.vendor import Invocation, Vendor
from fsmcron.flow.spec import Flow

if TYPE_CHECKING:
    from fsmcron.agents.readiness import Finding
    from fsmcron.agents.records import Record
    from fsmcron.agents.run import Run
    from fsmcron.agents.task import AgentTask
    from fsmcron.agents.transcript import Piece
    from fsmcron.core.values import Report

LOGIN_FILES = ("oauth_creds.json", "gemini-credentials.json", "mcp-oauth-tokens.json", ".env")


class Gemini(Vendor):
    title = "Gemini CLI"
    tested_version = "0.72.0"
    install = "npm install -g @google/gemini-cli"
    key_variables = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
    child_variables = ("GEMINI_CLI",)
    folder_variables = ("GEMINI_CLI_HOME",)
    login_variables = (
        "GOOGLE_APPLICATION_CREDENTIALS",
        "GOOGLE_CLOUD_ACCESS_TOKEN",
        "GOOGLE_CLOUD_LOCATION",
        "GOOGLE_CLOUD_PROJECT",
        "GOOGLE_CLOUD_PROJECT_ID",
        "GOOGLE_GEMINI_BASE_URL",
        "GOOGLE_GENAI_USE_GCA",
        "GOOGLE_GENAI_USE_VERTEXAI",
        "GOOGLE_VERTEX_BASE_URL",
    )
    project_settings = (".gemini",)
    instructions = ("GEMINI.md",)
    filters_hosts = False
    project_variable = "GEMINI_PROJECT_DIR"

    def user_settings(self, environment: Mapping[str, str]) -> list[str]:
        return [config_folder(environment)]

    def login_files(self, environment: Mapping[str, str]) -> list[str]:
        folders = (config_folder(environment), f"{environment.get('HOME', '')}/.gemini")
        return [f"{folder}/{name}" for folder in folders for name in LOGIN_FILES]

    def literal(self, text: str) -> str:
        """It takes any @word for an agent to call, or a file to attach whatever its policy says."""
        escaped, count = re.subn(r"(?<!\\)@", r"\\@", text)
        return f"{escaped}\n\n(Above, \\@ stands for a plain at sign.)" if count else text

    def perform(self, run: "Run", prompt: str) -> "tuple[int, Report]":
        from fsmcron.agents.gemini.headless import perform

        return perform(run, prompt)

    def handshake(self, run: "Run", prompt: str) -> None:
        from fsmcron.agents.gemini.headless import handshake

        handshake(run, prompt)

    def preview(self, task: "AgentTask", prompt: str, environment: Mapping[str, str]) -> Invocation:
        from fsmcron.agents.gemini.headless import preview

        return preview(task, prompt, environment)

    def readiness(self, flow: Flow, environment: Mapping[str, str]) -> "Iterator[Finding]":
        return iter(())  # it checks its own login in the handshake

    def transcript(self, record: "Record") -> "Iterator[Piece]":
        from fsmcron.agents.gemini.transcript import pieces

        return pieces(record)

    def reopen(self, run: "Run") -> "tuple[int, Report]":
        from fsmcron.agents.gemini.reopened import reopen

        return reopen(run)


def config_folder(environment: Mapping[str, str]) -> str:
    return f"{environment.get('GEMINI_CLI_HOME') or environment.get('HOME', '')}/.gemini"


VENDOR = Gemini()
