"""What Codex's own configuration says: where it is, its provider's key, and its MCP servers."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from fsmcron.agents.codex import config_folder
from fsmcron.agents.readiness import Finding, login, output_of
from fsmcron.agents.records import MISSHAPEN, Record
from fsmcron.flow.spec import Flow

SYSTEM_FOLDER = Path("/etc/codex")
# Its own provider ignores OPENAI_API_KEY.
OWN_KEY = "CODEX_API_KEY"


def config_folders(environment: Mapping[str, str]) -> list[Path]:
    here = Path.cwd()
    return [Path(config_folder(environment)), *(each / ".codex" for each in (here, *here.parents))]


def declared_servers(environment: Mapping[str, str]) -> set[str]:
    declared: set[str] = set()
    for folder in (SYSTEM_FOLDER, *config_folders(environment)):
        with suppress(*MISSHAPEN):
            declared.update(_config(folder)["mcp_servers"])
    return declared


def key_variable(environment: Mapping[str, str]) -> str | None:
    """None for a provider that needs no key from the environment, as a local one does not."""
    config = _config(SYSTEM_FOLDER) | _config(Path(config_folder(environment)))
    with suppress(*MISSHAPEN):
        if (name := config["model_provider"]) != "openai":
            provider = config.get("model_providers", {}).get(name, {})
            if "env_key" in provider:
                return str(provider["env_key"])
            return OWN_KEY if provider.get("requires_openai_auth") else None
    return OWN_KEY


def readiness(flow: Flow, environment: Mapping[str, str]) -> Iterator[Finding]:
    key = key_variable(environment)
    if not key or environment.get(key):
        yield login("codex", True)
    elif key == OWN_KEY:
        is_saved = output_of(["codex", "login", "status"], environment) is not None
        yield login("codex", is_saved, f"run codex login, or set {key} and name it in pass_env")
    else:
        yield login("codex", False, f"set {key}, which its provider reads, in the flow's env_file")


def _config(folder: Path) -> Record:
    """Codex itself says what is wrong with a file that cannot be read."""
    with suppress(OSError, ValueError), open(folder / "config.toml", "rb") as file:
        return tomllib.load(file)
    return {}
