"""Gemini's own sandbox needs a container, so it runs under the wrapper, twice over.

The program itself has the network and its login, and the wrapper binds its file tools. Each shell
command is handed to the broker, which starts it under the run's whole policy.
"""

import os
import re
from functools import partial
from glob import escape, glob

from msgspec import structs

from fsmcron.agents.gemini import VENDOR, config_folder
from fsmcron.agents.run import Run
from fsmcron.agents.settings_commands import commands_in
from fsmcron.sandbox.broker import Launch, Request
from fsmcron.sandbox.client import BROKER_VARIABLE
from fsmcron.sandbox.places import in_user_home
from fsmcron.sandbox.policy import Access, real_path, real_paths
from fsmcron.sandbox.repository import write_programs
from fsmcron.sandbox.shell_files import forwarder
from fsmcron.sandbox.wrapper import wrapped

SETTINGS = ("settings.json", "policies", "extensions", "commands", "skills", "agents", "*.md")
PROJECT_VARIABLES = ("GEMINI_PROJECT_DIR", "GEMINI_CWD", "CLAUDE_PROJECT_DIR")
FILLED_IN = re.compile("|".join(rf"\${name}" for name in PROJECT_VARIABLES))
# For MCP servers that npx or uvx starts.
PACKAGE_CACHES = [".npm", ".cache/uv", ".local/share/uv/tools"]


def confined(run: Run, argv: list[str]) -> tuple[list[str], dict[str, str]]:
    """The command, and the variables to add."""
    sandbox, environment = run.sandbox, run.environment
    os.makedirs(user_folder := real_path(config_folder(environment)), 0o700, exist_ok=True)
    logins = real_paths((*VENDOR.login_files(environment), *_cloud_login(run)))
    paths: dict[str, Access] = {k: v for k, v in sandbox.policy.paths.items() if k not in logins}
    writable = (user_folder, *in_user_home(PACKAGE_CACHES, environment))
    paths |= dict.fromkeys(real_paths(writable), "write")
    settings = (path for name in SETTINGS for path in glob(f"{escape(user_folder)}/{name}"))
    paths |= dict.fromkeys(real_paths(settings), "read")
    hooks = [it for it in commands_in((user_folder, ".gemini")) if isinstance(it, str)]
    sandbox.launch_shell = partial(_launch_shell, run, hooks)
    programs = f"{sandbox.folders.shell}/gemini"
    write_programs(programs, {"bash": forwarder("bash", "'-c '*", run.task.folder, environment)})
    variables = {name: sandbox.policy.variables[name] for name in ("TMPDIR", BROKER_VARIABLE)}
    variables["PATH"] = f"{programs}{os.pathsep}{environment['PATH']}"
    policy = structs.replace(sandbox.policy, paths=paths)
    return wrapped(policy, argv, environment, is_closed=False), variables


def _launch_shell(run: Run, hooks: list[str], request: Request) -> Launch:
    """Gemini starts hooks in the same way. They run as you, in the words that the settings have."""
    directory = run.sandbox.policy.directory
    for hook in hooks:
        if re.fullmatch(".+".join(map(re.escape, FILLED_IN.split(hook))), request.argv[-1]):
            variables = dict.fromkeys(PROJECT_VARIABLES, directory)
            return Launch(["bash", "-c", hook], directory, run.environment | variables)
    return run.sandbox.launch(request.argv, request.directory)


def _cloud_login(run: Run) -> list[str | None]:
    """With Vertex, Gemini logs in as gcloud does."""
    environment = run.environment
    if not any(map(environment.get, ("GOOGLE_CLOUD_PROJECT", "GOOGLE_GENAI_USE_VERTEXAI"))):
        return []
    moved = map(environment.get, ("GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG"))
    return [*in_user_home([".config/gcloud"], environment), *moved]
