"""A policy, as the settings of Claude Code's own sandbox. That binds only the shell."""

import os
from typing import Any

from fsmcron.agents.claude import rules
from fsmcron.base import platform
from fsmcron.flow.spec import Sandbox
from fsmcron.sandbox.denials import LOOPBACK
from fsmcron.sandbox.policy import Policy, real_paths

MOUNT_POINTS = """
    .bash_profile .bashrc .gitconfig .gitmodules .idea .mcp.json .profile .ripgreprc .vscode
    .zprofile .zshrc .claude/.cc-writes .claude/agents .claude/commands .claude/hooks
    .claude/launch.json .claude/loop.md .claude/output-styles .claude/routines .claude/skills
    .claude/scheduled_tasks.json .claude/settings.json .claude/settings.local.json .claude/workflows
""".split()  # noqa: SIM905


def mount_points(directory: str, git_directory: str | None) -> list[str]:
    found = [f"{directory}/{name}" for name in MOUNT_POINTS]
    if git_directory:
        own = f"{os.path.dirname(git_directory)}/.claude"  # in the main checkout, from anywhere
        found += [f"{git_directory}/config.lock", f"{own}/.cc-writes"]
    return found


def made_for_each_command(points: list[str]) -> list[str]:
    """The others are in `.claude`, all of which is read-only. A Mac's sandbox mounts nothing."""
    if platform.IS_MAC:
        return []
    return [path for path in points if os.path.basename(os.path.dirname(path)) != ".claude"]


def settings(policy: Policy, grants: Sandbox, found: rules.UserSettings) -> dict[str, Any]:
    """They go in twice. Managed settings lock out others, but cannot open a path for writing."""
    loopback = [host for host in policy.hosts if host.startswith(LOOPBACK)]
    # A name that leads to this machine is refused unless its address is allowed too.
    addresses = [host.replace("localhost", "127.0.0.1") for host in loopback]
    return {
        "enabled": True,
        "failIfUnavailable": True,
        "allowUnsandboxedCommands": False,
        "autoAllowBashIfSandboxed": False,
        "allowManagedExcludedCommandsOnly": True,
        "enableWeakerNestedSandbox": False,
        "enableWeakerNetworkIsolation": False,
        "allowNestedUserNamespaces": False,
        "allowAppleEvents": False,
        "limits": "all",
        "credentials": {"envVars": [{"name": name, "mode": "deny"} for name in policy.withheld]},
        "filesystem": {
            "disabled": False,
            "allowWrite": policy.having("write"),
            "denyWrite": [*policy.protected, *found.grants.closed],
            "denyRead": policy.having("none"),
            "allowRead": [*policy.revealed, *real_paths(grants.read)],  # it hides some itself
            "allowManagedReadPathsOnly": True,
        },
        "network": {
            "allowedDomains": list(dict.fromkeys((*policy.hosts, *addresses))),
            "deniedDomains": [] if loopback else LOOPBACK,
            "allowManagedDomainsOnly": True,
            "strictAllowlist": True,
            "allowAllUnixSockets": False,
            "allowLocalBinding": platform.IS_MAC,  # for tests' servers; Linux gives them a loopback
        },
    }
