"""Run a command under a policy: with bubblewrap on Linux, and Seatbelt on macOS.

Neither can filter by host, so a command has all of the network or none of it.
"""

import json
import os
import re
import stat
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from shutil import which

from fsmcron.base import platform
from fsmcron.sandbox.policy import Access, Policy, is_inside

NAMESPACES = ("--unshare-user", "--unshare-pid", "--unshare-ipc", "--die-with-parent")
PROBE_SECONDS = 30
APPARMOR_SWITCH = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
# Ubuntu ships this from 25.04 on.
APPARMOR_PROFILE = "/etc/apparmor.d/bwrap-userns-restrict"
APPARMOR_REMEDY = (
    "AppArmor keeps user namespaces from it, so run: printf 'abi <abi/4.0>,\\nprofile bwrap "
    "{bwrap} flags=(unconfined) {{\\n  userns,\\n}}\\n' | sudo tee /etc/apparmor.d/bwrap && "
    "sudo systemctl reload apparmor"
)
CONTAINER_REMEDY = (
    "give this container user namespaces with --security-opt seccomp=unconfined --security-opt "
    "apparmor=unconfined --security-opt systempaths=unconfined, or if the container is sandbox "
    'enough, set "sandbox": false in the flow\'s safety'
)
SYSCTL_REMEDY = (
    "allow user namespaces, as with sudo sysctl -w user.max_user_namespaces=15000, or on Debian "
    "kernel.unprivileged_userns_clone=1"
)
# These would open the keychain, or have another application act for the command.
MACH_SERVICES = (
    "com.apple.SecurityServer",
    "com.apple.securityd.xpc",
    "com.apple.coreservices.launchservicesd",
    "com.apple.lsd.open",
)


def wrapped(
    policy: Policy, argv: Sequence[str], environment: Mapping[str, str], *, is_closed: bool = True
) -> list[str]:
    """Unless it `is_closed`, only files are confined, as for a CLI that must reach its API."""
    has_network = bool(policy.hosts) or not is_closed
    if platform.IS_MAC:
        profile = "\n".join(_seatbelt(policy, has_network, is_closed))
        return ["/usr/bin/sandbox-exec", "-p", profile, *argv]
    mounts = _mounts(policy, (*argv, *environment.values()), is_closed)
    network = () if has_network else ("--unshare-net",)
    # A new session keeps it from typing into a terminal that it was started from.
    session = ("--new-session",) if is_closed else ()
    return ["bwrap", *NAMESPACES, *network, *session, *mounts, "--", *argv]


def obstacle(environment: Mapping[str, str], also_needs: Sequence[str] = ()) -> str | None:
    """Why no sandbox can start here, with the remedy. CLIs report success though none did."""
    if platform.IS_MAC:
        probe = ["/usr/bin/sandbox-exec", "-p", "(version 1)(allow default)", "/usr/bin/true"]
    else:
        path = environment.get("PATH", os.defpath)
        if missing := [name for name in ("bwrap", *also_needs) if not which(name, path=path)]:
            packages = " ".join(missing).replace("bwrap", "bubblewrap")
            return f"the sandbox needs {packages}; run sudo apt install {packages}, or the like"
        root = ("--ro-bind", "/", "/", "--proc", "/proc")
        probe = ["bwrap", *NAMESPACES, "--unshare-net", *root, "/bin/sh", "-c", ":"]
    try:
        subprocess.run(
            probe, env=environment, capture_output=True, timeout=PROBE_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError) as error:
        said = (getattr(error, "stderr", None) or b"").decode(errors="replace") or str(error)
        return f"the sandbox cannot start ({said.strip()[:120].replace(';', ',')}); {remedy()}"
    return None


def remedy() -> str:
    if platform.IS_MAC:
        return "start the daemon from outside any other sandbox"
    if os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv"):
        return CONTAINER_REMEDY
    with suppress(OSError), open(APPARMOR_SWITCH) as switch:
        if switch.read().strip() == "1":
            if os.path.exists(APPARMOR_PROFILE):
                return f"load AppArmor's profile for it: sudo apparmor_parser -r {APPARMOR_PROFILE}"
            return APPARMOR_REMEDY.format(bwrap=os.path.realpath(which("bwrap") or "/bin/bwrap"))
    return SYSCTL_REMEDY


def _mounts(policy: Policy, words: Iterable[str], is_closed: bool) -> Iterator[str]:
    yield from ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
    # Its /tmp is its own, but for the folders there that it has been told about.
    mentions = " ".join((*words, *policy.paths, policy.directory, sys.prefix, __file__))
    shown = filter(os.path.isdir, re.findall(r"/tmp/[\w@+-][\w.@+-]*", mentions))
    paths: dict[str, Access] = dict.fromkeys(shown, "read")
    paths = {path: policy.access_to(path) for path in paths} | policy.paths
    if "/tmp" not in paths:
        yield from ("--tmpfs", "/tmp")
    for socket in _sockets() if is_closed else ():
        is_shown = not is_inside(socket, "/tmp") or any(is_inside(socket, it) for it in paths)
        if is_shown and policy.access_to(socket) == "read":
            paths[socket] = "none"
    emptied = []
    for path, access in sorted(paths.items()):
        if access != "none":
            yield from ("--bind-try" if access == "write" else "--ro-bind-try", path, path)
        elif os.path.isdir(path):
            emptied += ["--remount-ro", path]
            yield from ("--tmpfs", path)
        elif os.path.exists(path):
            yield from ("--dev-bind", os.devnull, path)
    yield from emptied


def _sockets() -> Iterator[str]:
    """A read-only mount does not keep anyone from a socket, such as Docker's or ssh-agent's."""
    with open("/proc/net/unix", errors="surrogateescape") as listing:
        listed = set(re.findall(r" (/.*)", listing.read()))
    for path in (*listed, "/run/docker.sock"):
        with suppress(OSError):
            if stat.S_ISSOCK(os.stat(path).st_mode):
                yield os.path.realpath(path)


def _seatbelt(policy: Policy, has_network: bool, is_closed: bool) -> Iterator[str]:
    """The last rule that matches decides."""
    yield '(version 1) (allow default) (deny file-write*) (allow file-write* (subpath "/dev"))'
    for path, access in sorted(policy.paths.items()):
        where = f"(subpath {_string(path)})"
        yield f"({'deny' if access == 'none' else 'allow'} file-read-data {where})"
        yield f"({'allow' if access == 'write' else 'deny'} file-write* {where})"
    if not is_closed:
        return
    services = " ".join(f"(global-name {_string(name)})" for name in MACH_SERVICES)
    yield f"(deny appleevent-send) (deny lsopen) (deny mach-lookup {services})"
    yield "(deny signal) (allow signal (target same-sandbox))"
    yield "(deny network-outbound)"
    hosts = "*:*" if has_network else "localhost:*"
    yield f'(allow network-outbound (remote ip "{hosts}"))'
    if has_network:
        yield '(allow network-outbound (literal "/private/var/run/mDNSResponder"))'
    yield from (f"(allow network-outbound (subpath {_string(p)}))" for p in policy.having("write"))


def _string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
