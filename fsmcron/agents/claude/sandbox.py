"""A policy, as the settings of Claude Code's own sandbox. That binds only the shell."""

from typing import Any

from fsmcron.agents.claude import rules
from fsmcron.base import platform
from fsmcron.sandbox.denials import LOOPBACK
from fsmcron.sandbox.policy import Policy

MOUNT_POINTS = """
    .bash_profile .bashrc .gitconfig .gitmodules .idea .mcp.json .profile .ripgreprc .vscode
    .zprofile .zshrc .git/config.lock .claude/.cc-writes
""".split()  # noqa: SIM905


def mount_points(policy: Policy) -> list[str]:
    return [f"{policy.directory}/{name}" for name in MOUNT_POINTS]


def settings(policy: Policy, found: rules.UserSettings) -> dict[str, Any]:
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
        "credentials": {
            "preset": "none",  # the policy hides all of those, but for what the flow reveals
            "envVars": [{"name": name, "mode": "deny"} for name in policy.withheld],
        },
        "filesystem": {
            "disabled": False,
            "allowWrite": policy.having("write"),
            "denyWrite": [*policy.protected, *found.grants.closed],
            "denyRead": policy.having("none"),
            "allowRead": policy.revealed,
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
