"""Equip a World with the real, pinned agent CLIs, which talk to the mock API with made-up keys.

def test_answer(world, agents):
    agents.flow("ask", prompt=script(bash("ls"), "All there."))
    assert world.run("ask")["answer"] == "All there."
"""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.mock_api import MockApi
from tests.support.world import ROOT, require

TOOLS = ROOT / ".tools/node_modules/.bin"
KEY = "sk-ant-made-up-key-0000000000000000000000"
KEYS = {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": "made-up-1", "GEMINI_API_KEY": "made-up-2"}
MODELS = {"codex": "mock-model", "gemini": "gemini-2.5-pro"}
NOBODY = 65534
QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
    "DISABLE_TELEMETRY",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
)
CODEX_CONFIG = """\
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {{ plugins = false, apps = false }}

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""
GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}


def needs_namespaces():
    if sys.platform != "linux":
        pytest.skip("only Linux has private namespaces")


def hook(event, command):
    """One hook, as all three agents' settings spell it."""
    return {event: [{"hooks": [{"type": "command", "command": command}]}]}


@pytest.fixture
def agents(world):
    equipped = Agents(world)
    yield equipped
    equipped.api.close()


class Agents:
    """`api` is the mock, and `project` a folder that Claude Code trusts.

    config.json passes the keys on. A test that writes its own adds `pass_env=list(KEYS)`.
    """

    def __init__(self, world):
        for name in ("claude", "codex", "gemini"):
            require((TOOLS / name).exists(), f"{name} (make test installs it with npm)")
            (world.bin / name).symlink_to((TOOLS / name).resolve())
        (world.bin / "node").symlink_to(require(shutil.which("node"), "node"))
        self.world, self.api, self.project = world, MockApi(), world.root / "project"
        self.project.mkdir()
        world.env |= KEYS | dict.fromkeys(QUIET, "1")
        world.env |= {
            "ANTHROPIC_BASE_URL": self.api.url,
            "GOOGLE_GEMINI_BASE_URL": self.api.url,
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "CLAUDE_CODE_TMPDIR": world.env["TMPDIR"],
            "SHELL": "/bin/bash",
        }
        world.config(pass_env=list(KEYS))
        if os.getuid() == 0:  # Claude Code refuses its bypass mode to root
            world.prefix = ["unshare", "--user", f"--map-user={NOBODY}", f"--map-group={NOBODY}"]
        self.write(".codex/config.toml", CODEX_CONFIG.format(url=self.api.url))
        self.write(".gemini/settings.json", GEMINI_SETTINGS)
        self.claude_state(
            hasCompletedOnboarding=True,
            customApiKeyResponses={"approved": [KEY[-20:]], "rejected": []},
            projects={str(self.project): {"hasTrustDialogAccepted": True}},
        )
        self.claude_settings(skipDangerousModePermissionPrompt=True)

    def write(self, name, content):
        """A file under the user's home, or anywhere if `name` is absolute. A dict becomes JSON."""
        path = self.world.user / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def claude_state(self, **fields):
        self._update(".claude.json", fields)

    def claude_settings(self, **fields):
        self._update(".claude/settings.json", fields)

    def gemini_settings(self, **fields):
        self._update(".gemini/settings.json", fields)

    def wrap(self, name, body):
        """Put a script in front of the real CLI, which it knows as $real."""
        real = (self.world.bin / name).resolve()
        (self.world.bin / name).unlink()
        self.world.script(name, f"real={real}\n{body}")

    def company_policy(self, name, path, content):
        """Have one CLI find this file under /etc, which only its own mount namespace shows."""
        needs_namespaces()
        etc = self.world.root / "etc"
        self.write(etc / path, content)
        for each in ("passwd", "group", "hosts"):
            shutil.copy(f"/etc/{each}", etc)
        as_user = f"unshare --user --map-user={NOBODY} --map-group={NOBODY}"
        inside = f'mount --bind {etc} /etc && exec {as_user} "$@"'
        self.wrap(name, f"""exec unshare -Urm sh -c '{inside}' - $real "$@" """)

    def subscribe(self):
        """Swap Claude's API key for a subscription login."""
        del self.world.env["ANTHROPIC_API_KEY"]
        self.world.env["CLAUDE_CODE_OAUTH_TOKEN"] = "sk-ant-oat01-made-up-000000000000"

    def flow(self, id, *, context=None, **fields):
        """An agent's flow that works in `project`."""
        defaults = {"working_directory": str(self.project)}
        if model := MODELS.get(fields.get("agent")):
            defaults["model"] = model
        return self.world.flow(id, context=defaults | (context or {}), **fields)

    def call(self, *command, input=""):
        """Run a program, such as `claude` or `git`, as the user and in `project`."""
        return subprocess.run(
            [*self.world.prefix, *map(str, command)],
            env=self.world.env,
            cwd=self.project,
            input=input,
            capture_output=True,
            text=True,
            timeout=120,
        )

    def _update(self, name, fields):
        path = self.world.user / name
        self.write(name, (json.loads(path.read_text()) if path.exists() else {}) | fields)
